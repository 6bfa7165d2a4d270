"""Extraction of the sender's own text from email."""
