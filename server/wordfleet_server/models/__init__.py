"""Model definitions, their compilation to LiteRT graphs, and warm starts."""
