"""A run from initialization to its result: the round, early stopping and checkpoints."""
