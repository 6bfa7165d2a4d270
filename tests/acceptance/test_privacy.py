"""Full-size privacy tests on real text. `tests/server/privacy` checks published epsilon values."""

import pytest

from benchmarks.privacy.runs import select_top_authors
from tests.support import require_real_corpus
from tests.support.acceptance_runs import run_benchmark
from tests.support.canaries import assert_no_canary_leak, insert_canaries
from tests.support.instrumented_fleet import start_instrumented_fleet

pytestmark = [pytest.mark.acceptance, pytest.mark.timeout(3600)]


def test_canaries_do_not_leave_the_owner_device(tmp_path, caplog):
    author_messages = select_top_authors(require_real_corpus("onstartups"), 3, 15_000).values()
    owner_text, *other_texts = ("\n".join(messages) for messages in author_messages)
    with start_instrumented_fleet(tmp_path) as fleet:
        fleet.start_device("owner", insert_canaries(owner_text))
        for index, text in enumerate(other_texts):
            fleet.start_device(f"pi{index}", text)
        fleet.submit_job("secrets", tiny=False)
        assert_no_canary_leak("owner", fleet, fleet.wait_for_run("secrets", 1800), caplog.text)


def test_deduplication_and_differential_privacy_limit_canary_extraction():
    results = run_benchmark("privacy.planted", require_real_corpus("onstartups"))
    assert results["2"]["every phrase"]["reworded"]["whole"] >= 0.8
    for device_count, trials in results.items():
        assert trials["default"]["devices"] == int(device_count)
        assert trials["default"]["perplexity"] < 1.02 * trials["every phrase"]["perplexity"]
        assert ("too few" in trials["private"].get("refused", "")) == (device_count != "100")
        private, untrained = trials.get("private anyway", trials["private"]), trials["start"]
        for group_name in ("once", "repeated", "reworded"):
            assert trials["default"][group_name]["whole"] <= 0.2
            assert private[group_name]["words"] == 0
            assert private[group_name]["order"] < untrained[group_name]["order"] + 0.15


def test_private_model_top1_increases_with_epsilon():
    results = run_benchmark("privacy.table", require_real_corpus("onstartups"))
    assert (
        results["start"]["top1"] + 0.02
        < results["2"]["top1"]
        < results["8"]["top1"]
        < results["none"]["top1"]
    )
    assert 1.98 < results["2"]["epsilon"] <= 2
    assert 7.9 < results["8"]["epsilon"] <= 8


def test_secure_aggregation_matches_plain_mean_within_memory_limit():
    results = run_benchmark("privacy.secure_cost", require_real_corpus("onstartups"))
    assert results["largest_difference"] < 2e-4
    assert results["secure"]["top1"] == pytest.approx(results["plain"]["top1"], abs=0.01)
    assert results["secure"]["device_megabytes"] <= 170
