"""The configuration that a device receives."""

import pytest

from wordfleet.protocol.client_config import ClientConfig, StrategyRequirements
from wordfleet.recipe import Recipe
from wordfleet_server.strategies import build_client_config


def test_aggregator_settings_do_not_change_client_config():
    class ExtendedRecipe(Recipe):
        future_setting: int = 3

    recipe = Recipe.load()
    extended = ExtendedRecipe(**recipe.model_dump() | {"server_rate": 0.5, "strategy": "fedyogi"})
    assert build_client_config(extended) == build_client_config(recipe)


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ("fedprox", StrategyRequirements(proximal_coefficient=0.3, accepts_partial_work=True)),
        ("fedavg", StrategyRequirements(proximal_coefficient=0, accepts_partial_work=False)),
    ],
)
def test_strategy_requirements_reach_device(strategy, expected):
    config = build_client_config(Recipe.load().with_overrides(strategy=strategy, proximal=0.3))
    assert ClientConfig.model_validate_json(config.model_dump_json()).strategy == expected
