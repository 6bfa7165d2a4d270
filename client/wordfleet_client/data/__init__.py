"""The device's local dataset: its source files, messages, tokens and splits."""
