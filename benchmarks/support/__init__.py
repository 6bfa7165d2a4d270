"""Measurement, isolation and sample data that several benchmarks share."""
