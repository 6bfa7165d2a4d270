import math

import pytest

from wordfleet.recipe_checks import _compute_noise_multiplier
from wordfleet_server.privacy.accountant import (
    PrivacyCost,
    calibrate_noise_multiplier,
    compute_epsilon,
)


@pytest.mark.parametrize(
    ("costs", "delta", "expected_epsilon"),
    [
        # test_gaussian_basic and test_poisson_subsampled_gaussian, in dp-accounting's own tests.
        ([PrivacyCost(math.sqrt(3), 1, 1), PrivacyCost(math.sqrt(3), 1, 2)], 0.126936, 1),
        ([PrivacyCost(0.5, 0.2, 1), PrivacyCost(0.5, 0.2, 2)], 0.15594, 1),
    ],
)
def test_epsilon_agrees_with_the_accountants_published_examples(costs, delta, expected_epsilon):
    assert compute_epsilon(costs, delta) == pytest.approx(expected_epsilon, abs=1e-3)


@pytest.mark.parametrize("budget", [0.5, 8])
def test_noise_without_sampling_matches_closed_form(budget):
    closed_form_noise = _compute_noise_multiplier(budget, 1e-6) * math.sqrt(40)
    assert (
        closed_form_noise
        <= calibrate_noise_multiplier(budget, 1e-6, 1, 40)
        <= 1.005 * closed_form_noise
    )


def test_calibration_finds_minimum_noise_given_previous_costs():
    previous_costs = [PrivacyCost(3, 1, 2)]
    noise = calibrate_noise_multiplier(4, 1e-6, 0.05, 30, previous_costs)
    assert 3.95 < compute_epsilon([*previous_costs, PrivacyCost(noise, 0.05, 30)], 1e-6) <= 4
    assert calibrate_noise_multiplier(1, 1e-6, 0.05, 30, previous_costs) == math.inf


def test_epsilon_is_zero_without_releases():
    assert compute_epsilon([PrivacyCost(1, 1, 0)], 1e-6) == 0
