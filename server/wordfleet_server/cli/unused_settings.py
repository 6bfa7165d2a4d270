"""Warns about overridden settings that the run doesn't read.

They are not errors, because a sweep over strategies passes every setting to every strategy.
"""

import pkgutil
from collections.abc import Collection, Iterator

from wordfleet.recipe import Recipe
from wordfleet_server import strategies
from wordfleet_server.privacy.policy import PrivacyPolicy

_NGRAM_SETTINGS = {"language", "word_list", "vocabulary", "ranking"}
_NGRAM_SETTINGS |= {"author_tokens", "validation_words"}


def describe_unused_settings(
    recipe: Recipe, kind: str, overridden_names: Collection[str]
) -> Iterator[str]:
    for condition, unused_names in _find_unused_settings(recipe, kind).items():
        if unused_overrides := sorted(unused_names.intersection(overridden_names)):
            yield f"Note: {condition}, nothing depends on {', '.join(unused_overrides)}."
    has_multiple_epochs = (
        "local_epochs" in overridden_names and recipe.local_epochs > 1 and kind != "ngram"
    )
    if has_multiple_epochs and recipe.steps and "steps" not in overridden_names:
        yield (
            f"Note: steps = {recipe.steps} ends a round after {recipe.max_round_tokens:,} tokens, "
            "regardless of local_epochs. --set steps=0 removes that limit."
        )


def _find_unused_settings(recipe: Recipe, kind: str) -> dict[str, set[str]]:
    if kind == "ngram":
        return {"in an n-gram": set(Recipe.model_fields) - _NGRAM_SETTINGS}
    settings_by_strategy = {
        module.name: set(
            strategies.load_strategy(recipe.with_overrides(strategy=module.name)).SETTINGS
        )
        for module in pkgutil.iter_modules(strategies.__path__)
    }
    unused_by_condition = {
        f"with strategy = {recipe.strategy}": set().union(*settings_by_strategy.values())
        - settings_by_strategy[recipe.strategy]
    }
    if recipe.optimizer == "adam":
        unused_by_condition["with optimizer = adam"] = {"device_momentum"}
    if not PrivacyPolicy.from_recipe(recipe).uses_differential_privacy:
        unused_by_condition["without dp_epsilon"] = {"dp_delta", "dp_anyway"}
    if kind != "emulate":
        unused_by_condition["without a fleet"] = {"pacing", "deadline_seconds", "validate_epochs"}
    return unused_by_condition
