"""Full-length fault tolerance. `tests/server/transport/test_access_control.py` covers access."""

import pytest

from tests.support import require_real_corpus
from tests.support.acceptance_runs import run_benchmark

pytestmark = pytest.mark.acceptance


def test_run_with_100_faults_finishes_within_3_percent_of_baseline_top1():
    results = run_benchmark("faults.storm", require_real_corpus("onstartups"))
    baseline, faulted = results["fault-free"], results["storm"]
    assert not baseline["missed"]
    assert sum(faulted["faults"].values()) >= 100
    assert faulted["every_round_once"]
    assert faulted["finished_rounds_kept"]
    assert not faulted["tracebacks"]
    assert faulted["test_words"] == baseline["test_words"]
    assert faulted["top1"] >= 0.97 * baseline["top1"]


def test_two_poisoning_clients_in_ten_reduce_top1_by_at_most_10_percent():
    cases = ("fault-free", "default", "multi_krum", "unclipped")
    results = run_benchmark(
        "faults.poison", require_real_corpus("onstartups"), *(f"--case={case}" for case in cases)
    )
    top1_ratios = {case: results[case]["top1"] / results["fault-free"]["top1"] for case in cases}
    assert not results["fault-free"]["faults"]
    assert top1_ratios["unclipped"] < 0.9 <= top1_ratios["default"]
    assert top1_ratios["multi_krum"] >= 0.95


def test_aggregator_uses_under_one_cpu_second_per_round_with_100_devices():
    results = run_benchmark("faults.crowd", require_real_corpus("onstartups"))
    assert results["devices"] == 100
    assert results["aggregator_cpu_seconds_a_round"] < 1


def test_resource_usage_is_stable_over_2000_rounds():
    results = run_benchmark("faults.soak", require_real_corpus("onstartups"))
    assert results["rounds"] >= 2000
    for name, value in results.items():
        if isinstance(value, list):
            assert value[1] <= 1.1 * value[0], name
