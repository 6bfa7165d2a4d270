"""The Gaussian mechanism with adaptive clipping (Andrew et al. 2021), as pure steps."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from wordfleet.array_types import Array, FloatArray
from wordfleet.protocol.model_delta import ModelDelta
from wordfleet.recipe import Recipe
from wordfleet_server.privacy import randomness

# The count that adapts the clip norm takes this fraction of a release's cost.
_COUNT_COST_FRACTION = 0.05
# The paper has 0.2, for runs of a thousand rounds and more.
_CLIP_NORM_LEARNING_RATE = 0.5
# A mean with more noise than this on each value is scaled down to it, or training would diverge.
_MAX_NOISE_STDDEV = 0.0015
# Leaves room for the rounding of a norm in float32.
_CLIP_MARGIN = 0.999


@dataclass(frozen=True)
class ClippedSum:
    """The sum of `device_count` updates, each with a norm of at most `clip_norm`."""

    total: FloatArray
    clip_norm: float
    device_count: int
    unclipped_count: int


@dataclass(frozen=True)
class NoisyMean:
    """`noise_stddev` is the standard deviation of the noise on each value of `mean`."""

    mean: FloatArray
    noise_stddev: float
    next_clip_norm: float

    def get_damped_mean(self) -> FloatArray:
        return self.mean * min(1, _MAX_NOISE_STDDEV / self.noise_stddev)


def estimate_update_norm(recipe: Recipe) -> float:
    """Return an initial clip norm from `recipe` alone: local steps add up like a random walk."""
    return 0.4 * recipe.device_rate * (recipe.gradient_clip or 1) * math.sqrt(recipe.steps or 40)


def clip_and_sum(
    deltas: Iterable[ModelDelta], clip_norm: float, parameter_count: int
) -> ClippedSum:
    """Every device has the same weight, whatever its word count.

    A zero delta is not counted: as unclipped, it would change the count by 1 and not by 0.5.
    """
    total, device_count, unclipped_count = np.zeros(parameter_count, np.float32), 0, 0
    for delta in (delta for delta in deltas if delta.norm):
        delta.add_to_vector(total, min(1, _CLIP_MARGIN * clip_norm / delta.norm))
        device_count, unclipped_count = (
            device_count + 1,
            unclipped_count + (delta.norm <= clip_norm),
        )
    return ClippedSum(total, clip_norm, device_count, unclipped_count)


def release_noisy_mean(
    clipped_sum: ClippedSum,
    noise_multiplier: float,
    denominator: float,
    sample_gaussian: Callable[[int], Array] = randomness.sample_gaussian,
) -> NoisyMean:
    """The sum and the count together cost one Gaussian release at `noise_multiplier`.

    `denominator` is the planned cohort size, since the actual one would reveal participation.
    """
    noise = sample_gaussian(len(clipped_sum.total) + 1)
    sum_stddev = clipped_sum.clip_norm * noise_multiplier / math.sqrt(1 - _COUNT_COST_FRACTION)
    mean = (clipped_sum.total + sum_stddev * noise[1:]) / denominator
    # Each device changes this count by plus or minus 0.5. It is 0 at the median norm.
    count_stddev = 0.5 * noise_multiplier / math.sqrt(_COUNT_COST_FRACTION)
    quantile_error = (
        clipped_sum.unclipped_count - clipped_sum.device_count / 2 + count_stddev * noise[0]
    ) / denominator
    clip_norm = clipped_sum.clip_norm * math.exp(
        -_CLIP_NORM_LEARNING_RATE * min(max(quantile_error, -0.5), 0.5)
    )
    return NoisyMean(mean.astype(np.float32), sum_stddev / denominator, clip_norm)
