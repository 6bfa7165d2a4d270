"""`wordfleet pretrain`: trains a base model on a mixture of public sources."""
