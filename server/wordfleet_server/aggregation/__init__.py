"""Rules that aggregate a cohort's updates. Each module is a value of the `combine` setting."""

from collections.abc import Sequence
from importlib import import_module
from typing import NamedTuple

from wordfleet.array_types import FloatArray
from wordfleet.model.weights import WeightLayout
from wordfleet.protocol.model_delta import ModelDelta
from wordfleet.recipe import Recipe


class WeightedUpdate(NamedTuple):
    """A delta and its `weight`, which is `trained_words` capped at the recipe's `weight_cap`."""

    delta: ModelDelta
    weight: float
    trained_words: int = 0


def aggregate_updates(
    updates: Sequence[WeightedUpdate], layout: WeightLayout, recipe: Recipe
) -> FloatArray:
    rule_module = import_module(f"{__name__}.{recipe.combine}")
    update: FloatArray = rule_module.aggregate_updates(updates, layout, recipe)
    return update
