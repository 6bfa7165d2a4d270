import pkgutil

import pytest

from wordfleet import recipe_checks
from wordfleet.errors import WordfleetError
from wordfleet.recipe import Recipe
from wordfleet_server import aggregation, strategies

PROTECTIONS = ["secure_aggregation=true", "dp_epsilon=8"]


def validate_settings(device_count, *settings):
    recipe_checks.validate_privacy_settings(Recipe.load().with_overrides(settings), device_count)


def list_module_names(package):
    return [
        module.name
        for module in pkgutil.iter_modules(package.__path__)
        if not module.name.startswith("_")
    ]


@pytest.mark.parametrize("protection", PROTECTIONS)
@pytest.mark.parametrize("strategy", list_module_names(strategies))
def test_only_strategies_that_need_individual_updates_are_rejected(protection, strategy):
    if strategies.has_custom_aggregation(Recipe.load().with_overrides(strategy=strategy)):
        with pytest.raises(WordfleetError, match=f"strategy = {strategy} needs individual updates"):
            validate_settings(500, protection, f"strategy={strategy}")
    else:
        validate_settings(500, protection, f"strategy={strategy}")


@pytest.mark.parametrize("protection", PROTECTIONS)
@pytest.mark.parametrize("combine", sorted(set(list_module_names(aggregation)) - {"mean"}))
def test_robust_aggregation_rules_are_rejected(protection, combine):
    with pytest.raises(WordfleetError, match=f"combine = {combine} needs individual updates"):
        validate_settings(500, protection, f"combine={combine}")


@pytest.mark.parametrize(
    ("device_count", "settings", "reason"),
    [
        (2, ["secure_aggregation=true"], "needs 3 devices a round"),
        (9, ["secure_aggregation=true", "cohort=2"], "would have 2"),
        (9, ["secure_aggregation=true", "stragglers=0.5"], "would drop devices"),
        (6, ["dp_epsilon=8"], "6 devices are too few .* 94 or more"),
        (100, ["dp_epsilon=2"], "319 or more"),
        (500, ["dp_epsilon=8", "dp_delta=0.01"], "published outright"),
        (500, ["dp_epsilon=8", "word_list=corpus"], "the text's own words"),
    ],
)
def test_infeasible_settings_are_rejected_with_reason(device_count, settings, reason):
    with pytest.raises(WordfleetError, match=reason):
        validate_settings(device_count, *settings)


def test_minimum_device_counts_are_accepted():
    validate_settings(3, "secure_aggregation=true")
    validate_settings(94, "dp_epsilon=8")
    validate_settings(2, "dp_epsilon=8", "dp_anyway=true")
