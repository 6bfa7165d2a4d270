"""Checks the headline benchmark against its goals. It needs an otherwise idle machine."""

import json
import subprocess
import sys

import pytest

from tests.support import ROOT, require_real_corpus

pytestmark = pytest.mark.acceptance
MISSED_GOAL = pytest.mark.xfail(
    reason="a missed goal: docs/benchmarks.md has the result and profile"
)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    results_file = tmp_path_factory.mktemp("headline") / "results.json"
    command = [sys.executable, "-m", "benchmarks.headline", require_real_corpus("onstartups")]
    subprocess.run([*command, "--save", results_file], cwd=ROOT, check=True)
    return json.loads(results_file.read_text())


@pytest.mark.parametrize(
    ("metric", "peer", "min_ratio"),
    [
        ("seconds", "tuned", 5),
        pytest.param("seconds", "stock", 25, marks=MISSED_GOAL),
        ("device_megabytes", "tuned", 5),
        ("device_megabytes", "stock", 5),
        ("bytes_a_round", "tuned", 15),
        ("bytes_a_round", "stock", 15),
        ("seconds_outside_training", "tuned", 1 / 1.5),
        ("seconds_outside_training", "stock", 25),
    ],
)
def test_peer_cost_is_at_least_min_ratio_times_wordfleet_cost(results, metric, peer, min_ratio):
    assert results["wordfleet"]["arrived"]
    assert results[peer][metric] >= min_ratio * results["wordfleet"][metric]


def test_device_meets_memory_throughput_and_core_scaling_goals(results):
    one_core, two_cores = results["wordfleet"]["words_a_second"]
    assert results["wordfleet"]["device_megabytes"] <= 170
    assert one_core >= 3.5 * results["tuned"]["words_a_second"][0]
    assert two_cores > 1.2 * one_core
