"""Workers that train simulated clients, in local processes or on a Ray cluster."""
