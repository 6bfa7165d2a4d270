"""The privacy cost of noisy releases, by dp-accounting's privacy loss distributions.

Neighboring fleets differ in one device, which has its text in one and sends zeros in the other.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wordfleet.recipe_checks import MIN_NOISE_MULTIPLIER

# Privacy losses are rounded up to a multiple of this.
_DISCRETIZATION_INTERVAL = 2e-3
_MAX_NOISE_MULTIPLIER = 1e5


@dataclass(frozen=True)
class PrivacyCost:
    """`releases` Gaussian sums, each over devices sampled with probability `sampling`."""

    noise_multiplier: float
    sampling: float
    releases: int


def compute_epsilon(costs: Sequence[PrivacyCost], delta: float) -> float:
    import dp_accounting as dp

    # Small noise multipliers give such large losses that a fine grid would take minutes.
    interval_factors = (
        0.1 * cost.releases * (cost.sampling / cost.noise_multiplier**2) for cost in costs
    )
    accountant = dp.pld.PLDAccountant(
        value_discretization_interval=_DISCRETIZATION_INTERVAL * max([1, *interval_factors])
    )
    for cost in costs:
        event: Any = dp.GaussianDpEvent(cost.noise_multiplier)
        if cost.sampling < 1:
            event = dp.PoissonSampledDpEvent(cost.sampling, event)
        if cost.releases:
            accountant.compose(event, cost.releases)
    with np.errstate(over="ignore"):  # An epsilon from about 709 to 745 overflows to infinity.
        return float(accountant.get_epsilon(delta))


def calibrate_noise_multiplier(
    target_epsilon: float,
    delta: float,
    sampling_rate: float,
    release_count: int,
    previous_costs: Sequence[PrivacyCost] = (),
) -> float:
    """Return the smallest multiplier, to 0.2%, that keeps all costs within `target_epsilon`.

    Return infinity if there is none.
    """

    def is_within_budget(noise: float) -> bool:
        return (
            compute_epsilon(
                [*previous_costs, PrivacyCost(noise, sampling_rate, release_count)], delta
            )
            <= target_epsilon
        )

    low, high = (
        MIN_NOISE_MULTIPLIER * max(1, sampling_rate * math.sqrt(release_count)),
        _MAX_NOISE_MULTIPLIER,
    )
    if not is_within_budget(high):
        return math.inf
    while high / low > 1.002:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if is_within_budget(middle) else (middle, high)
    return high
