"""The fleet that `docker compose up` emulates."""
