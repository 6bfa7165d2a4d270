"""Validation of a recipe's privacy settings. It has no heavy imports, so deploy can use it."""

import math
from importlib import import_module

from wordfleet.errors import ConfigurationError
from wordfleet.recipe import Recipe

# With two clients, either can recover the other's input by subtracting its own from the sum.
MIN_SECAGG_CLIENTS = 3
# Above this, a run gains under one point of top-1 (measured in docs/privacy.md). It is the noise on
# one weight, averaged over the run's rounds, as a fraction of the clip norm.
MAX_RELATIVE_NOISE = 0.007
# This corresponds to an epsilon above 400, so no accepted budget needs less noise.
MIN_NOISE_MULTIPLIER = 0.04
# The accountant's range. It truncates 1e-15 of probability in each composition, rounds privacy
# losses to 0.002, overflows near an epsilon of 700, and needs memory for every sampled round.
_ACCOUNTANT_LIMITS = {"dp_delta": (1e-12, 1), "dp_epsilon": (0.01, 400), "rounds": (1, 100_000)}


def validate_privacy_settings(recipe: Recipe, device_count: int) -> None:
    """Raise `ConfigurationError` if `device_count` devices cannot meet the privacy settings."""
    if recipe.secure_aggregation:
        _validate_sum_only_aggregation(
            recipe, "secure_aggregation shows the aggregator only their sum"
        )
        if recipe.stragglers:
            raise ConfigurationError(
                "stragglers > 0 would drop devices from every secure sum. "
                "Set it to 0, or turn secure_aggregation off."
            )
        cohort_size = device_count if recipe.dp_epsilon else recipe.get_cohort_size(device_count)
        if cohort_size < MIN_SECAGG_CLIENTS:
            raise ConfigurationError(
                f"Secure aggregation needs {MIN_SECAGG_CLIENTS} devices a round, and this run "
                f"would have {cohort_size}: a smaller sum hides nothing. "
                "Use more devices, or turn it off."
            )
    if recipe.dp_epsilon:
        _validate_sum_only_aggregation(recipe, "the noise of dp_epsilon covers only their sum")
        if recipe.word_list == "corpus":
            raise ConfigurationError(
                "word_list = corpus would publish the text's own words, outside dp_epsilon. "
                "Omit it, or give a public list."
            )
        for key, (minimum, maximum) in _ACCOUNTANT_LIMITS.items():
            if not minimum <= (value := getattr(recipe, key)) <= maximum:
                raise ConfigurationError(
                    f"The privacy accountant cannot compute ε for {key} = {value:g}. "
                    f"Set it between {minimum:g} and {maximum:g}."
                )
        if recipe.dp_delta * device_count >= 1:
            raise ConfigurationError(
                f"With {device_count:,} devices, a dp_delta of "
                f"{recipe.dp_delta:g} would allow "
                "one device's text to be published outright. "
                f"Set it to {0.1 / device_count:.0e} or less."
            )
        validate_noise_level(
            recipe, device_count, _compute_noise_multiplier(recipe.dp_epsilon, recipe.dp_delta)
        )


def validate_noise_level(recipe: Recipe, device_count: int, noise_multiplier: float) -> None:
    """Raise if `device_count` devices are too few to learn at this noise level.

    `noise_multiplier` is that of a single release by all devices with the same noise as the run.
    """
    if noise_multiplier / device_count > MAX_RELATIVE_NOISE and not recipe.dp_anyway:
        min_device_count = math.ceil(noise_multiplier / MAX_RELATIVE_NOISE)
        raise ConfigurationError(
            f"{device_count:,} devices are too few to learn through the noise of dp_epsilon = "
            f"{recipe.dp_epsilon:g}: that takes {min_device_count:,} or more. Add "
            "devices, raise dp_epsilon, or set dp_anyway = true to train despite the noise."
        )


def _validate_sum_only_aggregation(recipe: Recipe, reason: str) -> None:
    # Imported by name, because core does not depend on the server. Devices never call this.
    strategies = import_module("wordfleet_server.strategies")
    for key, value, is_allowed in (
        ("strategy", recipe.strategy, not strategies.has_custom_aggregation(recipe)),
        ("combine", recipe.combine, recipe.combine == "mean"),
    ):
        if not is_allowed:
            raise ConfigurationError(
                f"{key} = {value} needs individual updates, and {reason}. "
                f"Leave {key} at its default, or go without that protection."
            )


def _compute_noise_multiplier(epsilon: float, delta: float) -> float:
    """Return the multiplier for one release of the analytic Gaussian mechanism.

    See Balle and Wang 2018. The accountant computes the actual privacy cost of a run.
    """

    def compute_normal_tail(x: float) -> float:
        return math.erfc(x / math.sqrt(2)) / 2

    epsilon = min(epsilon, 500)  # A larger value overflows the exponential.
    low, high = MIN_NOISE_MULTIPLIER, 1e9
    while high / low > 1 + 1e-6:
        noise_multiplier = math.sqrt(low * high)
        center, half_width = epsilon * noise_multiplier, 0.5 / noise_multiplier
        meets_delta = (
            compute_normal_tail(center - half_width)
            - math.exp(epsilon) * compute_normal_tail(center + half_width)
            <= delta
        )
        low, high = (low, noise_multiplier) if meets_delta else (noise_multiplier, high)
    return high
