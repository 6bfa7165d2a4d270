"""Checks the simulator against its goals. The speed tests need an otherwise idle machine."""

import json
import subprocess
import sys

import pytest

from tests.support import ROOT, require_real_corpus, run_wordfleet
from tests.support.ray_cluster import simulate_with_node_failure
from wordfleet.model.artifact import Model

pytestmark = pytest.mark.acceptance


def run_simulation_benchmark(tmp_path, *options):
    command = [sys.executable, "-m", "benchmarks.simulation", *options]
    subprocess.run([*command, "--save", tmp_path / "results.json"], cwd=ROOT, check=True)
    return json.loads((tmp_path / "results.json").read_text())


def test_update_rate_is_five_times_that_of_flower_simulation(tmp_path):
    results = run_simulation_benchmark(
        tmp_path, require_real_corpus("onstartups"), "--peers=exact", "--authors"
    )
    for wordfleet_results, flower_results in (
        systems.values() for systems in results["speed"].values()
    ):
        assert wordfleet_results["all_words"] == pytest.approx(
            flower_results["all_words"], rel=0.01
        )
        assert wordfleet_results["updates"] >= 5 * flower_results["updates"]


def test_memory_and_round_time_stay_bounded_with_ten_times_the_authors(tmp_path):
    small_results, large_results = run_simulation_benchmark(tmp_path, "--cohorts")["scale"].values()
    assert large_results["megabytes"] <= 1.5 * small_results["megabytes"]
    # The median varies this much between identical runs.
    assert large_results["round"] <= 1.1 * small_results["round"]


def test_two_ray_nodes_match_the_local_run_and_survive_the_loss_of_one(tmp_path):
    options = [require_real_corpus("ubuntu_irc"), "--rounds=40"]
    local_result = run_wordfleet("simulate", *options, "--out", tmp_path / "local", "--json").json
    ray_result = simulate_with_node_failure(tmp_path / "ray", 15, *options)
    assert (ray_result["active_node_count"], ray_result["failure_round"] < 30) == (2, True)
    assert ray_result["result"]["top1"] == local_result["top1"] > 0.1
    assert (Model.load(tmp_path / "ray").weights == Model.load(tmp_path / "local").weights).all()
