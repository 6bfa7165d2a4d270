"""The files that a deploy exchanges with a running aggregator."""
