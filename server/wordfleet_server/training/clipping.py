"""Clipping of updates whose norm is far above their cohort's median."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wordfleet.recipe import Recipe
from wordfleet_server.aggregation import WeightedUpdate
from wordfleet_server.privacy.policy import PrivacyPolicy
from wordfleet_server.training.clients import RoundResults

_HISTORY_ROUNDS = 100


class UpdateNorm(NamedTuple):
    """An update's norm, and the number of words that it was trained on."""

    norm: float
    trained_words: int

    @classmethod
    def from_update(cls, update: WeightedUpdate) -> "UpdateNorm":
        return cls(update.delta.norm, update.trained_words)


class UpdateClipper:
    """Clips a fleet's updates. Absent devices' last updates still count towards the median.

    Otherwise a faulty device would be the median of any round in which it was alone.
    """

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._last_norms: dict[str, tuple[int, UpdateNorm]] = {}

    def clip_round(
        self, round_number: int, device_names: Iterable[str], results: RoundResults
    ) -> tuple[RoundResults, set[str]]:
        """Return the clipped `results`, and those of `device_names` whose updates were clipped."""
        updates_by_device = dict(zip(device_names, results.updates, strict=True))
        absent_norms = [
            update_norm
            for name, (last_round, update_norm) in self._last_norms.items()
            if name not in updates_by_device and round_number - last_round <= _HISTORY_ROUNDS
        ]
        self._last_norms |= {
            name: (round_number, UpdateNorm.from_update(update))
            for name, update in updates_by_device.items()
        }
        clipped_updates = clip_updates(results.updates, self._recipe, absent_norms)
        clipped_names = {
            name
            for name, update in zip(updates_by_device, clipped_updates, strict=True)
            if update.weight < updates_by_device[name].weight
        }
        return replace(results, updates=clipped_updates), clipped_names


def clip_updates(
    updates: Sequence[WeightedUpdate], recipe: Recipe, absent_norms: Sequence[UpdateNorm] = ()
) -> list[WeightedUpdate]:
    """Divide both the delta and the weight by k, where the norm is k times the limit.

    With its weight unchanged, a faulty device would still outweigh several honest ones.
    """
    clipped_updates, factors = [], compute_clip_factors(updates, recipe, absent_norms)
    for update, factor in zip(updates, factors, strict=True):
        delta = update.delta
        if factor < 1:
            delta = replace(delta, values=delta.values * np.float32(factor))
        clipped_updates.append(WeightedUpdate(delta, update.weight * factor, update.trained_words))
    return clipped_updates


def compute_clip_factors(
    updates: Sequence[WeightedUpdate], recipe: Recipe, absent_norms: Sequence[UpdateNorm] = ()
) -> list[float]:
    """All are 1 under differential privacy, where no update may depend on another."""
    if not recipe.update_clip or PrivacyPolicy.from_recipe(recipe).uses_differential_privacy:
        return [1] * len(updates)
    update_norms = list(map(UpdateNorm.from_update, updates))
    ratios = _compute_norm_ratios([*update_norms, *absent_norms], recipe.batch_size)[
        : len(update_norms)
    ]
    return [recipe.update_clip / max(ratio, recipe.update_clip) for ratio in ratios]


def _compute_norm_ratios(update_norms: Sequence[UpdateNorm], min_words: int) -> list[float]:
    """Return each norm divided by the lower median.

    The norm grows with the text, so the norms of updates with fewer words are scaled up first.
    """
    norms = np.array([update_norm.norm for update_norm in update_norms])
    word_counts = np.array(
        [max(update_norm.trained_words, min_words) for update_norm in update_norms]
    )
    is_nonzero = norms > 0
    median_index = (np.count_nonzero(is_nonzero) - 1) // 2
    return [
        norm
        and float(
            norm
            / np.sort((norms * np.maximum(1, word_count / word_counts))[is_nonzero])[median_index]
        )
        for norm, word_count in zip(norms, word_counts, strict=True)
    ]
