"""The mean of the updates, weighted by word count (McMahan et al. 2017)."""

from collections.abc import Sequence

import numpy as np

from wordfleet.array_types import FloatArray
from wordfleet.model.weights import WeightLayout, count_parameters
from wordfleet.recipe import Recipe
from wordfleet_server.aggregation import WeightedUpdate


def aggregate_updates(
    updates: Sequence[WeightedUpdate], layout: WeightLayout, recipe: Recipe
) -> FloatArray:
    total_weight = sum(update.weight for update in updates)
    mean = np.zeros(count_parameters(layout), np.float32)
    for update in updates:
        update.delta.add_to_vector(mean, update.weight / total_weight)
    return mean
