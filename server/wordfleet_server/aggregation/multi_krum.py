"""The mean of all but the `faulty_share` that Krum ranks last (Blanchard et al. 2017)."""

from collections.abc import Sequence

from wordfleet.array_types import FloatArray
from wordfleet.model.weights import WeightLayout
from wordfleet.recipe import Recipe
from wordfleet_server.aggregation import WeightedUpdate, mean
from wordfleet_server.aggregation.krum import rank_updates


def aggregate_updates(
    updates: Sequence[WeightedUpdate], layout: WeightLayout, recipe: Recipe
) -> FloatArray:
    selected_count = len(updates) - int(recipe.faulty_share * len(updates))
    return mean.aggregate_updates(
        rank_updates(updates, layout, recipe)[:selected_count], layout, recipe
    )
