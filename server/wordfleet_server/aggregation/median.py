"""The coordinate-wise median of the updates (Yin et al. 2018)."""

from collections.abc import Sequence

from wordfleet.array_types import FloatArray
from wordfleet.model.weights import WeightLayout
from wordfleet.recipe import Recipe
from wordfleet_server.aggregation import WeightedUpdate
from wordfleet_server.aggregation.trimmed_mean import compute_trimmed_mean


def aggregate_updates(
    updates: Sequence[WeightedUpdate], layout: WeightLayout, recipe: Recipe
) -> FloatArray:
    return compute_trimmed_mean(updates, layout, (len(updates) - 1) // 2)
