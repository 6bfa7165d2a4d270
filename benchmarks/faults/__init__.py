"""Fault injection, poisoning, scalability and soak benchmarks. See `docs/faults.md`."""
