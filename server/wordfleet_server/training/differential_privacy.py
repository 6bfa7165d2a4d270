"""The steps that differential privacy adds to a round. All that they output is a noisy release."""

from dataclasses import replace
from typing import Any

import numpy as np

from wordfleet import recipe_checks
from wordfleet.array_types import FloatArray
from wordfleet.recipe import Recipe
from wordfleet.storage.run_schema import RoundRecord
from wordfleet_server.privacy import gaussian_mechanism
from wordfleet_server.privacy.budget import PrivacyBudget, PrivacyPlan
from wordfleet_server.privacy.ledger import PrivacyLedger
from wordfleet_server.privacy.policy import PrivacyPolicy
from wordfleet_server.training.clients import RoundResults
from wordfleet_server.training.server_step import ServerState

# These depend on the text, so a private run stores null for them. It omits the loss and the scores.
_WITHHELD_FIELDS = RoundRecord(
    devices=None, seconds=None, elapsed=None, bytes_up=None, bytes_down=None
)
_CLIP_NORM_KEY = "bound"  # In the checkpoint's optimizer state.


class DifferentialPrivacy:
    def __init__(self, recipe: Recipe, plan: PrivacyPlan, ledger: PrivacyLedger) -> None:
        # A resumed run may have changed the recipe.
        recipe_checks.validate_privacy_settings(recipe, round(plan.cohort / plan.sampling))
        self._recipe, self._plan, self.budget = recipe, plan, PrivacyBudget(plan, ledger)
        self._policy = PrivacyPolicy.from_recipe(recipe)

    def initialize_clip_norm(self, state: ServerState) -> ServerState:
        if state.round_number:
            return state
        return _with_clip_norm(state, gaussian_mechanism.estimate_update_norm(self._recipe))

    def is_usable(self, results: RoundResults, failure_count: int) -> bool:
        """A sampled cohort is used even if empty, since resampling would favor some authors.

        A round that half of a fleet missed is not worth its cost. That reveals nothing of the text.
        """
        if self._policy.uses_secure_aggregation and not results.clipped_sum:
            return False
        return self._plan.sampling < 1 or failure_count <= self._plan.cohort / 2

    def aggregate_round(
        self, state: ServerState, results: RoundResults
    ) -> tuple[ServerState, FloatArray]:
        """Charge the budget, then return `state` with the next clip norm, and the noisy mean."""
        clipped_sum = results.clipped_sum or gaussian_mechanism.clip_and_sum(
            (update.delta for update in results.updates), get_clip_norm(state), len(state.weights)
        )
        self.budget.record_release()
        release = gaussian_mechanism.release_noisy_mean(
            clipped_sum, self._plan.noise_multiplier, self._plan.cohort
        )
        return _with_clip_norm(state, release.next_clip_norm), release.get_damped_mean()

    def build_record(self, previous_state: ServerState) -> RoundRecord:
        """Return the stored record of the round that started from `previous_state`."""
        return {
            "round": previous_state.round_number + 1,
            "epsilon": self.budget.compute_epsilon(),
            "clip": get_clip_norm(previous_state),
            **_WITHHELD_FIELDS,
            "faults": {},
            "by_device": {},
        }

    def build_result(self) -> dict[str, Any]:
        return {
            "epsilon": self.budget.compute_epsilon(),
            "epsilon_in_all": self.budget.compute_total_epsilon(),
            "delta": self._plan.delta,
        }


def get_clip_norm(state: ServerState) -> float:
    return float(state.optimizer_state[_CLIP_NORM_KEY][0])


def _with_clip_norm(state: ServerState, clip_norm: float) -> ServerState:
    entry = {_CLIP_NORM_KEY: np.array([clip_norm], np.float32)}
    return replace(state, optimizer_state=state.optimizer_state | entry)
