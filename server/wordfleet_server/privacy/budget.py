"""A private run's privacy budget: planned before it starts, and charged at each release."""

import math
import secrets
from collections.abc import Iterable
from typing import Self

from pydantic import BaseModel

from wordfleet import recipe_checks
from wordfleet.errors import ConfigurationError
from wordfleet.recipe import Recipe
from wordfleet_server.privacy import accountant
from wordfleet_server.privacy.accountant import PrivacyCost
from wordfleet_server.privacy.ledger import PrivacyLedger
from wordfleet_server.privacy.policy import PrivacyPolicy

# With more than this fraction of the budget spent, the noise would prevent any learning.
_MAX_SPENT_FRACTION = 0.98


class PrivacyPlan(BaseModel, frozen=True):
    """The `privacy` key of run.json. `cohort` is the denominator, and `name` the ledger's key.

    `earlier` has the other costs that count towards `epsilon`: those of the run's ancestors and,
    in a fleet, of all previous runs.
    """

    epsilon: float
    delta: float
    noise_multiplier: float
    sampling: float
    cohort: int
    rounds: int
    name: str
    earlier: dict[str, PrivacyCost]
    taken_as_public: list[str]

    @classmethod
    def from_recipe(
        cls,
        recipe: Recipe,
        device_count: int,
        cohort_size: int,
        previous_costs: dict[str, PrivacyCost],
        assumed_public: list[str],
    ) -> Self:
        """Each device must be sampled independently, at the rate `cohort_size / device_count`."""
        costs, sampling = list(previous_costs.values()), cohort_size / device_count
        budget = PrivacyPolicy.from_recipe(recipe).epsilon
        delta, rounds = recipe.dp_delta, recipe.rounds
        spent_epsilon = accountant.compute_epsilon(costs, delta)
        noise = accountant.calibrate_noise_multiplier(budget, delta, sampling, rounds, costs)
        if math.isinf(spent_epsilon) or (math.isinf(noise) and not costs):
            raise ConfigurationError(
                f"The privacy accountant can't compute {rounds:,} rounds within dp_epsilon = "
                f"{budget:g} and dp_delta = {delta:g}. Raise either, or lower rounds."
            )
        if spent_epsilon > _MAX_SPENT_FRACTION * budget or math.isinf(noise):
            raise ConfigurationError(
                f"Earlier runs have spent ε = {spent_epsilon:.3g} on this text, and dp_epsilon = "
                f"{budget:g} covers them and this one together. To train again, raise it."
            )
        recipe_checks.validate_noise_level(
            recipe, device_count, noise / sampling / math.sqrt(rounds)
        )
        return cls(
            epsilon=budget,
            delta=delta,
            noise_multiplier=noise,
            sampling=sampling,
            cohort=cohort_size,
            rounds=rounds,
            name=secrets.token_hex(8),
            earlier=previous_costs,
            taken_as_public=assumed_public,
        )

    @property
    def total_cost(self) -> PrivacyCost:
        return PrivacyCost(self.noise_multiplier, self.sampling, self.rounds)


class PrivacyBudget:
    """A round that is repeated after a crash is charged twice, so the run ends one round sooner."""

    def __init__(self, plan: PrivacyPlan, ledger: PrivacyLedger) -> None:
        self.plan, self._ledger = plan, ledger
        self._own_cost = ledger.get_cost(plan.name)
        other_costs = plan.earlier | (ledger.read_costs() if ledger.is_enforced else {})
        self._other_costs = [cost for name, cost in other_costs.items() if name != plan.name]
        if (
            self.has_remaining_releases()
            and self._compose_costs([*self._other_costs, plan.total_cost]) > plan.epsilon * 1.001
        ):
            raise ConfigurationError(
                "Later runs have spent this run's privacy budget, so it can't be resumed. "
                "Order a new run."
            )

    def has_remaining_releases(self) -> bool:
        return self._own_cost.releases < self.plan.rounds

    def record_release(self) -> None:
        self._own_cost = self._ledger.record_release(self.plan.name)

    def compute_epsilon(self) -> float:
        """Return the ε spent by this run and those in `plan.earlier`."""
        return self._compose_costs([*self._other_costs, self._own_cost])

    def compute_total_epsilon(self) -> float:
        """Return the ε spent by all runs on the same text, ancestors or not."""
        costs = (self.plan.earlier | self._ledger.read_costs()).values()
        if math.isfinite(total := self._compose_costs(costs)):
            return total
        # No budget caps this total, so it can overflow. Basic composition is an upper bound.
        return sum(
            accountant.compute_epsilon([cost], self.plan.delta / len(costs)) for cost in costs
        )

    def _compose_costs(self, costs: Iterable[PrivacyCost]) -> float:
        return accountant.compute_epsilon(
            [cost for cost in costs if cost.releases], self.plan.delta
        )
