"""A fleet's resident aggregator, with its metrics and Prometheus targets."""
