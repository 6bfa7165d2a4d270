"""The device's local HTTP service for suggestions."""
