"""Reads the arrays that `benchmarks.comparison.prepare_dataset` wrote."""

import time
from pathlib import Path

import numpy as np

from wordfleet.array_types import Array


def load_array(directory: Path, name: str) -> Array:
    """Load the array `name`, first waiting until `arrays.npz` exists."""
    while not (directory / "arrays.npz").exists():
        time.sleep(0.05)
    with np.load(directory / "arrays.npz") as arrays:
        return np.asarray(arrays[name])


def load_pooled_split(directory: Path, split: str) -> Array:
    with np.load(directory / "arrays.npz") as arrays:
        return np.concatenate([arrays[name] for name in arrays if name.startswith(split)])
