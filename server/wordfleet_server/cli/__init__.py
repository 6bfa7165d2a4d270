"""The server's command-line interface."""
