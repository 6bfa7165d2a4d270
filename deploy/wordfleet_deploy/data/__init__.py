"""Training text that a deploy sends to the Pis."""
