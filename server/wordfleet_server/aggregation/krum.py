"""Krum: selects the update closest to its nearest neighbors (Blanchard et al. 2017)."""

from collections.abc import Sequence

import numpy as np

from wordfleet.array_types import FloatArray
from wordfleet.model.weights import WeightLayout
from wordfleet.recipe import Recipe
from wordfleet_server.aggregation import WeightedUpdate
from wordfleet_server.aggregation._stacks import iter_stacked_updates


def aggregate_updates(
    updates: Sequence[WeightedUpdate], layout: WeightLayout, recipe: Recipe
) -> FloatArray:
    return rank_updates(updates, layout, recipe)[0].delta.to_dense()


def rank_updates(
    updates: Sequence[WeightedUpdate], layout: WeightLayout, recipe: Recipe
) -> list[WeightedUpdate]:
    """Sort n `updates` by summed squared distance to the n - f - 2 nearest, for f faulty ones."""
    update_count = len(updates)
    dot_products = np.zeros((update_count, update_count))
    for _, rows, stack in iter_stacked_updates(updates, layout, 2):
        if len(rows):
            flattened = stack.reshape(update_count, -1)
            dot_products += flattened @ flattened.T
    squared_norms = np.array([update.delta.norm**2 for update in updates])
    distances = squared_norms[:, None] + squared_norms - 2 * dot_products
    np.fill_diagonal(distances, np.inf)
    neighbor_count = max(1, update_count - int(recipe.faulty_share * update_count) - 2)
    scores = np.sort(distances)[:, :neighbor_count].sum(axis=1)
    return [updates[index] for index in np.argsort(scores, kind="stable")]
