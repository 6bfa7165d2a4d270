"""Parsers for markup, JSON and chat text that several formats share."""
