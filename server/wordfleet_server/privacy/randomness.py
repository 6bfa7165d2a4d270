"""Noise and sampling from the system's randomness. A run's seed is public, and never used here."""

import os

import numpy as np

from wordfleet.array_types import Array


def sample_gaussian(count: int) -> Array:
    """Standard normal float64 values, by the Box-Muller transform."""
    pair_count = (count + 1) // 2
    radius, angle = (
        np.sqrt(-2 * np.log(_sample_uniform(pair_count))),
        2 * np.pi * _sample_uniform(pair_count),
    )
    return np.concatenate([radius * np.cos(angle), radius * np.sin(angle)])[:count]


def sample_poisson_subset(population_size: int, probability: float) -> list[int]:
    """Sample each index independently, as the accountant assumes. The result may be empty."""
    return np.flatnonzero(_sample_uniform(population_size) <= probability).tolist()


def _sample_uniform(count: int) -> Array:
    """Return values in (0, 1], with all 53 bits random."""
    return ((np.frombuffer(os.urandom(8 * count), np.uint64) >> 11) + 1) / 2.0**53
