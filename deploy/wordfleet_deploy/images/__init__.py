"""Building images on the operator's machine, and sending them to hosts without a registry."""
