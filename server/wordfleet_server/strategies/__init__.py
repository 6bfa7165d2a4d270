"""Server optimization strategies. Each module is a value of the `strategy` setting.

A strategy defines `compute_step(update, context) -> (delta, optimizer_state)`. If it needs
individual updates, it defines `aggregate_updates(updates, context)`, which replaces the recipe's
aggregation rule. If it changes local training, it defines `get_requirements(recipe) ->
StrategyRequirements`. `SETTINGS` lists the strategy-specific settings that it reads.
"""

from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from wordfleet.array_types import FloatArray
from wordfleet.model.weights import WeightLayout
from wordfleet.protocol.client_config import ClientConfig
from wordfleet.recipe import Recipe

OptimizerState = dict[str, FloatArray]
AGGREGATION_SETTINGS = ("combine", "weight_cap")


@dataclass(frozen=True)
class StepContext:
    """The weights and optimizer state at the start of round `round_number`, which is 1-based."""

    round_number: int
    weights: FloatArray
    optimizer_state: OptimizerState
    layout: WeightLayout
    recipe: Recipe


def load_strategy(recipe: Recipe) -> ModuleType:
    return import_module(f"{__name__}.{recipe.strategy}")


def build_client_config(recipe: Recipe) -> ClientConfig:
    """Return the configuration for devices, including what the recipe's strategy needs of them."""
    get_requirements = getattr(load_strategy(recipe), "get_requirements", None)
    return ClientConfig.from_recipe(recipe, get_requirements(recipe) if get_requirements else None)


def has_custom_aggregation(recipe: Recipe) -> bool:
    return hasattr(load_strategy(recipe), "aggregate_updates")
