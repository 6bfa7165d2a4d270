"""Suggestions in households of four real authors, under the `fleet` recipe."""

import pytest

from benchmarks.households import onboard
from tests.support import require_real_corpus
from tests.support.acceptance_runs import run_benchmark

pytestmark = [pytest.mark.acceptance, pytest.mark.timeout(7200)]

GOALS = {"top1": 0.21, "keystrokes_saved": 0.57}
# The measured figures with the history, less the noise of one run.
FLOORS = {"top1": 0.185, "keystrokes_saved": 0.574}
MISSED_GOAL = pytest.mark.xfail(reason="see docs/suggestions.md", raises=AssertionError)


@pytest.fixture(scope="module")
def scores():
    corpora = map(require_real_corpus, ["onstartups", "ubuntu_irc"])
    return run_benchmark("households", *corpora)["scores"]


@pytest.mark.parametrize("name", FLOORS)
def test_four_pis_keep_their_measured_score(scores, name):
    assert scores["4"]["history"][name] >= FLOORS[name]


@pytest.mark.parametrize("name", [pytest.param("top1", marks=MISSED_GOAL), "keystrokes_saved"])
def test_four_pis_meet_the_goal(scores, name):
    assert scores["4"]["history"][name] >= GOALS[name]


@pytest.mark.parametrize("row", ["base", "4", "20", "100"])
def test_history_improves_every_model(scores, row):
    assert scores[row]["history"]["top1"] >= scores[row]["alone"]["top1"] + 0.01


def test_fleet_of_100_improves_the_base_for_its_members_and_a_new_pi(scores):
    assert scores["100"]["alone"]["top1"] > scores["base"]["alone"]["top1"]
    assert scores["100"]["new"]["top1"] > scores["base"]["new"]["top1"]


@pytest.mark.parametrize("name", GOALS)
def test_four_pis_outscore_onboard(scores, name):
    if reason := onboard.get_unavailable_reason():
        pytest.skip(reason)
    assert scores["4"]["history"][name] >= scores["onboard"]["history"][name] + 0.05
