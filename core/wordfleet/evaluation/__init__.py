"""Evaluation of a stored model: accuracy, perplexity and keystroke savings."""
