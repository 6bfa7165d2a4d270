"""Private rounds, on a model of four weights and a stub client pool."""

import json

import numpy as np
import pytest

from wordfleet.data.vocabulary import Vocabulary
from wordfleet.errors import WordfleetError
from wordfleet.model.artifact import Model
from wordfleet.model.metrics import MetricSums
from wordfleet.protocol.model_delta import ModelDelta
from wordfleet.recipe import Recipe
from wordfleet_server.aggregation import WeightedUpdate
from wordfleet_server.callbacks import Callback
from wordfleet_server.failures import Failure, FailureLog, FailureReason
from wordfleet_server.privacy import gaussian_mechanism
from wordfleet_server.privacy.accountant import PrivacyCost
from wordfleet_server.privacy.budget import PrivacyBudget, PrivacyPlan
from wordfleet_server.privacy.ledger import PrivacyLedger
from wordfleet_server.training.checkpoint import RunWriter
from wordfleet_server.training.clients import RoundResults, TrafficStats
from wordfleet_server.training.loop import TrainingLoop

LAYOUT = {"bias": (4,)}
RECIPE = Recipe.load().with_overrides(dp_epsilon=8, rounds=4, dp_anyway=True)


class StubClientPool:
    """`size` is every statistic that depends on the text, other than the update."""

    def __init__(self, updates=((1, 0, 0, 0),), size=1, failed_names=()):
        self._deltas = [ModelDelta.from_vector(np.float32(update), LAYOUT) for update in updates]
        self._size, self._failures, self.request_count = size, FailureLog(), 0
        for name in failed_names:
            self._failures.record_failure(name, Failure(FailureReason.LATE))

    def train_round(self, state, encoded_delta):
        self.request_count += 1
        updates = [WeightedUpdate(delta, self._size, self._size) for delta in self._deltas]
        return RoundResults(updates, self._size, self._size, self._size, {"a": {"n": self._size}})

    def test_model(self, model):
        return {"a": MetricSums(self._size, 1, 1, 1, 1)}

    def pop_traffic_stats(self):
        return TrafficStats(self._size, self._size, self._failures)


def run_private_training(
    directory, client_pool, cohort=10, resume=False, recipe=RECIPE, started_from=None
):
    ledger = PrivacyLedger.from_fleet(directory)
    with RunWriter(directory / "run", resume) as writer:
        if not resume:
            plan = PrivacyPlan.from_recipe(RECIPE, 10, cohort, {}, []).model_copy(
                update={"name": "n"}
            )
            ledger.register_run(plan.name, plan.noise_multiplier, plan.sampling)
            zeros = np.zeros(4, np.float32)
            metadata = {
                "recipe": recipe.model_dump(),
                "started_from": started_from,
                "privacy": plan.model_dump(),
            }
            writer.initialize_run(metadata, Model(Vocabulary([]), LAYOUT, {}, zeros, zeros))
        return TrainingLoop(client_pool, writer, recipe, Callback(), ledger).run_training()


def read_stored_files(directory):
    """A safetensors header comes in any order, so those files' bytes are sorted."""
    files = {file.name: file.read_bytes() for file in (directory / "run").glob("[!.]*")}
    return {
        name: sorted(content) if "safetensors" in name else content
        for name, content in files.items()
    }


def test_given_the_noisy_sums_no_stored_byte_depends_on_the_text(tmp_path, monkeypatch):
    release = gaussian_mechanism.release_noisy_mean
    monkeypatch.setattr(
        gaussian_mechanism, "release_noisy_mean", lambda *arguments: release(*arguments, np.ones)
    )
    run_private_training(tmp_path / "one", StubClientPool(size=1))
    run_private_training(tmp_path / "other", StubClientPool(size=5000, failed_names=["b"]))
    assert len(read_stored_files(tmp_path / "one")) >= 4
    assert read_stored_files(tmp_path / "one") == read_stored_files(tmp_path / "other")


def test_same_seed_gives_different_noise(tmp_path):
    for name in "ab":
        run_private_training(tmp_path / name, StubClientPool())
    assert (Model.load(tmp_path / "a/run").weights != Model.load(tmp_path / "b/run").weights).all()


def test_clip_norm_bounds_each_contribution_to_the_sum():
    deltas = [
        ModelDelta.from_vector(np.float32(values), LAYOUT)
        for values in ((3e9, 4e9, 0, 0), (0, 0, 1, 0), (0,) * 4)
    ]
    clipped = gaussian_mechanism.clip_and_sum(deltas, 2, 4)
    assert clipped.total.tolist() == pytest.approx([1.2, 1.6, 1, 0], rel=2e-3)
    assert np.linalg.norm(clipped.total[:2]) < 2
    assert (clipped.device_count, clipped.unclipped_count) == (2, 1)


@pytest.mark.parametrize("update", [(0.1, 0, 0, 0), (9, 0, 0, 0)])
def test_zeroing_one_update_changes_release_by_at_most_one_noise_multiplier(update):
    """The accountant's event: the sum and the count, each over its own noise, as one vector."""

    def compute_release(device_update, gaussian):
        deltas = [
            ModelDelta.from_vector(np.float32(values), LAYOUT)
            for values in (device_update, (0, 1, 0, 0))
        ]
        release = gaussian_mechanism.release_noisy_mean(
            gaussian_mechanism.clip_and_sum(deltas, 2, 4), 1, 100, gaussian
        )
        return np.append(release.mean, np.log(release.next_clip_norm))

    baseline = compute_release((0,) * 4, np.zeros)
    noise = compute_release((0,) * 4, np.ones) - baseline
    assert 0.2 < np.linalg.norm((compute_release(update, np.zeros) - baseline) / noise) <= 1


def test_release_is_charged_first_and_repeated_round_is_charged_twice(tmp_path, monkeypatch):
    release, release_counts = gaussian_mechanism.release_noisy_mean, []

    def crash_at_second_release(*arguments):
        release_counts.append(PrivacyLedger.from_fleet(tmp_path).get_cost("n").releases)
        if len(release_counts) == 2:
            raise InterruptedError
        return release(*arguments)

    monkeypatch.setattr(gaussian_mechanism, "release_noisy_mean", crash_at_second_release)
    with pytest.raises(InterruptedError):
        run_private_training(tmp_path, StubClientPool())
    result = run_private_training(tmp_path, StubClientPool(), resume=True)
    assert release_counts == [1, 2, 3, 4]
    assert (result["rounds"], result["best_round"], result["stopped"]) == (3, 3, "budget spent")
    assert 7.95 < result["epsilon"] <= 8


def test_run_cannot_resume_without_its_ledger(tmp_path):
    run_private_training(tmp_path, StubClientPool())
    (tmp_path / "privacy.json").write_text(json.dumps({"format": 1, "runs": {"n": 7}}))
    with pytest.raises(WordfleetError, match="damaged"):
        run_private_training(tmp_path, StubClientPool(), resume=True)
    (tmp_path / "privacy.json").unlink()
    with pytest.raises(WordfleetError, match="no record of what this run has spent"):
        run_private_training(tmp_path, StubClientPool(), resume=True)


def test_empty_cohort_is_released_and_not_resampled(tmp_path):
    assert (
        run_private_training(tmp_path, empty_pool := StubClientPool(updates=()), cohort=1)["rounds"]
        == empty_pool.request_count
        == 4
    )


def test_a_round_that_most_of_a_fleet_missed_costs_nothing(tmp_path):
    with pytest.raises(WordfleetError, match="late"):
        run_private_training(tmp_path, StubClientPool(failed_names="abcdef"))
    assert PrivacyLedger.from_fleet(tmp_path).get_cost("n").releases == 0


def test_run_cannot_resume_after_later_run_spent_its_budget(tmp_path):
    ledger, plan = (
        PrivacyLedger.from_fleet(tmp_path),
        PrivacyPlan.from_recipe(RECIPE, 10, 10, {}, []),
    )
    for name in (plan.name, "later"):
        ledger.register_run(name, plan.noise_multiplier, 1)
    assert PrivacyBudget(plan, ledger).compute_epsilon() == 0
    ledger.record_release("later")
    with pytest.raises(WordfleetError, match="Later runs have spent"):
        PrivacyBudget(plan, ledger)


def test_remaining_budget_too_small_for_the_fleet_is_rejected():
    recipe = RECIPE.with_overrides(dp_anyway=False)
    assert PrivacyPlan.from_recipe(recipe, 100, 100, {}, []).sampling == 1
    with pytest.raises(WordfleetError, match="100 devices are too few"):
        PrivacyPlan.from_recipe(recipe, 100, 100, {"earlier": PrivacyCost(1, 1, 1)}, [])


def test_private_round_applies_warm_rate_factor(tmp_path, monkeypatch):
    release = gaussian_mechanism.release_noisy_mean
    monkeypatch.setattr(
        gaussian_mechanism, "release_noisy_mean", lambda *arguments: release(*arguments, np.ones)
    )
    weights = {}
    for factor in (1, 0.5):
        recipe = RECIPE.with_overrides(strategy="fedadam", weight_decay=0, warm_rate_factor=factor)
        run_private_training(
            tmp_path / str(factor), StubClientPool(), recipe=recipe, started_from="built-in"
        )
        weights[factor] = Model.load(tmp_path / str(factor) / "run").weights
    assert weights[1].all()
    assert weights[0.5] == pytest.approx(weights[1] / 2, rel=0.01)
