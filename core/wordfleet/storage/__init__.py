"""On-disk formats: atomic file writes, tensor files and run directories."""
