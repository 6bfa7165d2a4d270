import pkgutil

import numpy as np
import pytest

from wordfleet.recipe import Recipe
from wordfleet_server import strategies
from wordfleet_server.cli import unused_settings


def format_notes(*overrides, kind="simulate"):
    overridden_names = [override.partition("=")[0] for override in overrides]
    return " ".join(
        unused_settings.describe_unused_settings(
            Recipe.load().with_overrides(overrides), kind, overridden_names
        )
    )


def test_unused_overrides_are_reported():
    assert "strategy = fedadam, nothing depends on proximal." in format_notes(
        "proximal=1", "hidden=9"
    )
    assert "depends on combine." in format_notes("strategy=fedatt", "combine=median", "step_size=2")
    assert "depends on hidden." in format_notes("hidden=9", "vocabulary=99", kind="ngram")
    assert "steps=0" in format_notes("local_epochs=5")
    assert not format_notes("strategy=fedprox", "proximal=1", "local_epochs=5", "steps=0")
    assert not format_notes("pacing=false", kind="emulate")


@pytest.mark.parametrize(
    "name", [module.name for module in pkgutil.iter_modules(strategies.__path__)]
)
def test_strategy_declares_every_setting_that_its_step_reads(name):
    recipe, read_settings = Recipe.load().with_overrides(strategy=name), set()

    class RecordingRecipe:
        def __getattr__(self, key):
            read_settings.add(key)
            return getattr(recipe, key)

    ones, strategy = np.ones(2, np.float32), strategies.load_strategy(recipe)
    strategy.compute_step(
        ones, strategies.StepContext(1, ones, {}, {"word_vectors": (2, 1)}, RecordingRecipe())
    )
    assert set() < read_settings <= set(strategy.SETTINGS)
