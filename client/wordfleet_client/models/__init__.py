"""The model that a device suggests from: its storage and its selection."""
