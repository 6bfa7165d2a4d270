"""Language models (neural and n-gram), their stored form and their metrics."""
