"""Measures suggestions in a small fleet of real authors, beside the Onboard keyboard."""
