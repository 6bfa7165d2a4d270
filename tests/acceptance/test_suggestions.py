"""Suggestions on real text: personalization gain, keystroke latency, and the exported model."""

import pytest

from tests.support import run_wordfleet
from tests.support.acceptance_runs import run_benchmark, train_full_run

pytestmark = [pytest.mark.acceptance, pytest.mark.timeout(7200)]


@pytest.fixture(scope="module")
def keystroke_results():
    return run_benchmark("keystroke", train_full_run("ubuntu_irc", "fleet"))


@pytest.mark.parametrize(("corpus", "min_gain"), [("ubuntu_irc", 1.12), ("onstartups", 1.06)])
def test_personalization_raises_top1_on_test_authors(corpus, min_gain):
    scores = run_wordfleet(
        "evaluate", train_full_run(corpus, "fleet"), "--personalise", "--json"
    ).json
    ngram_scores = run_wordfleet("evaluate", train_full_run(corpus, "ngram"), "--json").json
    personalized_scores = scores["personalised"]
    print(f"\n{scores}\n5-gram: {ngram_scores}")
    assert personalized_scores["top1"] >= min_gain * scores["top1"]
    assert (
        personalized_scores["keystrokes_saved"]
        > scores["keystrokes_saved"]
        > ngram_scores["keystrokes_saved"]
    )


def test_keystroke_is_five_times_as_fast_as_keras_and_independent_of_text_length(keystroke_results):
    microseconds = keystroke_results["microseconds"]
    assert microseconds["Keras"] >= 5 * microseconds["wordfleet"]
    assert microseconds["wordfleet, after 20,000 characters"] <= 1.25 * microseconds["wordfleet"]


def test_exported_model_meets_size_limit_and_keeps_top1(keystroke_results):
    assert keystroke_results["tflite_bytes"] <= 1_500_000
    assert keystroke_results["top1"]["tflite"] == pytest.approx(
        keystroke_results["top1"]["wordfleet"], abs=0.002
    )
