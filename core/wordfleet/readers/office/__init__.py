"""Extraction of text from DOCX and ODT documents."""
