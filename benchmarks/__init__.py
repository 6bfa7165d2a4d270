"""Benchmarks of wordfleet, most of them beside Flower with Keras in the same run."""

import os
from pathlib import Path

DATA_DIRECTORY = Path(
    os.environ.get("WORDFLEET_DATA", Path(__file__).parents[2] / "shared" / "data")
)
