"""Text processing: tokenization, vocabulary, deduplication, splits and partitions."""
