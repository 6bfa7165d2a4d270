"""Greedy load balancing, for authors across devices and for texts across batch rows."""

import heapq

import numpy as np

from wordfleet.array_types import Array


def assign_to_bins(sizes: Array, bin_count: int) -> Array:
    """Return a bin index per size, assigning the largest first, each to the least loaded bin."""
    loads = [(0.0, bin_index) for bin_index in range(bin_count)]
    bin_indices = np.zeros(len(sizes), np.int64)
    for item_index in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist():
        load, bin_indices[item_index] = loads[0]
        heapq.heapreplace(loads, (load + float(sizes[item_index]), loads[0][1]))
    return bin_indices
