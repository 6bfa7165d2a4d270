"""Training on one machine that holds the whole corpus: simulation, emulation and baselines."""
