"""The coordinate-wise mean, trimmed by `faulty_share` at each end (Yin et al. 2018)."""

from collections.abc import Sequence

import numpy as np

from wordfleet.array_types import FloatArray
from wordfleet.model.weights import WeightLayout, count_parameters, split_tensors
from wordfleet.recipe import Recipe
from wordfleet_server.aggregation import WeightedUpdate
from wordfleet_server.aggregation._stacks import iter_stacked_updates


def aggregate_updates(
    updates: Sequence[WeightedUpdate], layout: WeightLayout, recipe: Recipe
) -> FloatArray:
    return compute_trimmed_mean(updates, layout, int(recipe.faulty_share * len(updates)))


def compute_trimmed_mean(
    updates: Sequence[WeightedUpdate], layout: WeightLayout, trim_count: int
) -> FloatArray:
    """Trim `trim_count` values at each end. A row in at most that many updates gets zero."""
    update = np.zeros(count_parameters(layout), np.float32)
    tensors = split_tensors(layout, update)
    for name, rows, stack in iter_stacked_updates(updates, layout, trim_count + 1):
        stack.sort(axis=0)
        tensors[name][rows] = stack[trim_count : len(stack) - trim_count].mean(axis=0)
    return update
