"""The server's only reader of a recipe's `dp_epsilon` and `secure_aggregation`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from wordfleet.recipe import Recipe
from wordfleet.recipe_checks import MIN_SECAGG_CLIENTS

_IMMUTABLE_SETTINGS = ("dp_epsilon", "secure_aggregation")
# A private run's noise multiplier is calibrated for these.
_PRIVACY_PLAN_SETTINGS = ("dp_delta", "rounds", "cohort", "min_devices")


@dataclass(frozen=True)
class PrivacyPolicy:
    """The protections that a run uses. An `epsilon` of 0 turns differential privacy off."""

    epsilon: float
    uses_secure_aggregation: bool

    @classmethod
    def from_recipe(cls, recipe: Recipe) -> Self:
        return cls(recipe.dp_epsilon, recipe.secure_aggregation)

    @classmethod
    def from_stored_recipe(cls, settings: Mapping[str, Any]) -> Self:
        """`settings` is the `recipe` key of run.json, which may lack either setting."""
        return cls(settings.get("dp_epsilon") or 0, bool(settings.get("secure_aggregation")))

    @property
    def uses_differential_privacy(self) -> bool:
        return bool(self.epsilon)

    @property
    def hides_device_statistics(self) -> bool:
        """Whether devices withhold their own word counts and metrics from the aggregator."""
        return self.uses_differential_privacy or self.uses_secure_aggregation

    @property
    def immutable_settings(self) -> tuple[str, ...]:
        """The settings that a resumed run must keep for its guarantee to hold."""
        plan_settings = _PRIVACY_PLAN_SETTINGS if self.uses_differential_privacy else ()
        return _IMMUTABLE_SETTINGS + plan_settings

    def constrain_fleet_recipe(self, recipe: Recipe, planned_cohort_size: int) -> Recipe:
        """Return `recipe` with the `min_devices` and `cohort` that the protections require.

        `planned_cohort_size` is the privacy plan's, and is used only under differential privacy.
        """
        min_devices = recipe.min_devices
        if self.uses_secure_aggregation:
            min_devices = max(min_devices, MIN_SECAGG_CLIENTS)
        if self.uses_differential_privacy:
            # No amplification by sampling is claimed. With under half, the mean is mostly noise.
            min_devices = max(min_devices, math.ceil(planned_cohort_size / 2))
            recipe = recipe.with_overrides(cohort=0)
        return recipe.with_overrides(min_devices=min_devices)
