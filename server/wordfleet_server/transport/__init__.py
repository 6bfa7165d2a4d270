"""The aggregator's server for Flower's Fleet API, over mutual TLS."""
