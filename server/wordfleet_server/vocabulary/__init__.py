"""Vocabulary selection from public word lists and aggregated word counts."""
