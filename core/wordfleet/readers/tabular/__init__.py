"""Extraction of messages from table rows and JSON records."""
