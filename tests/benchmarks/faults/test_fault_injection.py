"""Short forms of `tests/acceptance/test_faults.py`, on generated text."""

import pytest

from benchmarks.faults.crowd import measure_scalability
from benchmarks.faults.poison import measure_poisoning
from benchmarks.faults.soak import run_soak_test
from benchmarks.faults.storm import FAULT_KINDS, train_with_faults
from tests.support import TINY_SETTINGS
from wordfleet.recipe import Recipe

RECIPE = Recipe.load().with_overrides(TINY_SETTINGS, patience=0, steps=5)


def test_run_survives_one_fault_of_each_kind(corpus, trained_run):
    results = train_with_faults(
        corpus,
        RECIPE.with_overrides(rounds=200),
        device_count=3,
        fault_count=len(FAULT_KINDS),
        seed=1,
    )
    assert results["faults"].keys() == FAULT_KINDS.keys()
    assert results["every_round_once"]
    assert results["finished_rounds_kept"]
    assert not results["tracebacks"]
    assert results["top1"] > 0.97 * trained_run[1]["top1"]


def test_two_poisoning_clients_in_ten_are_clipped_and_the_model_learns(corpus, trained_run):
    results = measure_poisoning(corpus, RECIPE, -100)
    assert results["faults"] == {"pi1 clipped": 30, "pi2 clipped": 30}
    assert results["top1"] > 0.9 * trained_run[1]["top1"]


def test_all_20_devices_participate(corpus):
    assert measure_scalability(corpus, RECIPE.with_overrides(rounds=6), 20)["devices"] == 20


def test_memory_and_disk_usage_are_stable(corpus):
    # A device first saves a model at its first validation, which must precede the measurements.
    results = run_soak_test(corpus, RECIPE.with_overrides(rounds=200, steps=1, validate_every=2), 3)
    for name, value in results.items():
        if isinstance(value, list):
            assert value[1] == pytest.approx(value[0], rel=0.1), name
