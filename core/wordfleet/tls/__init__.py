"""Mutual TLS within a fleet: identities and their certificate authority."""
