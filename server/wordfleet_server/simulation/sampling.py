"""Samples the cohort of authors for each simulated round."""

import math

import numpy as np

from wordfleet.array_types import Array
from wordfleet.recipe import Recipe
from wordfleet_server.privacy import randomness
from wordfleet_server.privacy.policy import PrivacyPolicy

# By default, a cohort has this many times `max_round_tokens` of text.
_FULL_ROUNDS_PER_COHORT = 2
_MIN_COHORT_SIZE = 4
# All of a cohort's updates are in memory at once, and each takes at least a megabyte.
_MAX_COHORT_SIZE = 300


class CohortSampler:
    """Samples without replacement, from a schedule of all authors that is shuffled for each pass.

    This converges faster than sampling cohorts independently. An author with enough tokens for
    several rounds appears that many times in the schedule.
    """

    def __init__(self, author_token_counts: Array, recipe: Recipe) -> None:
        self._recipe = recipe
        self._author_count = len(author_token_counts)
        self._cohort_size = compute_cohort_size(author_token_counts, recipe)
        repeat_counts = (
            np.rint(author_token_counts / recipe.max_round_tokens).clip(min=1).astype(int)
        )
        self._schedule = np.repeat(
            np.arange(len(author_token_counts)),
            repeat_counts if self._cohort_size < len(author_token_counts) else 1,
        )
        self._pass_index, self._shuffled_schedule = -1, self._schedule
        self._round_number, self._retry_count = -1, 0

    @property
    def is_retry(self) -> bool:
        """Whether the last cohort was sampled for a repeated round."""
        return self._retry_count > 0

    def sample_cohort(self, round_number: int) -> list[int]:
        """Return author indices. A round that is retried for lack of updates gets a new cohort."""
        if PrivacyPolicy.from_recipe(self._recipe).uses_differential_privacy:
            return randomness.sample_poisson_subset(
                self._author_count, self._cohort_size / self._author_count
            )
        self._retry_count = self._retry_count + 1 if self._round_number == round_number else 0
        self._round_number = round_number
        position, cohort = (round_number + self._retry_count) * self._cohort_size, set[int]()
        while len(cohort) < self._cohort_size:
            pass_index, offset = divmod(position, len(self._schedule))
            if self._pass_index != pass_index:
                rng = np.random.default_rng([self._recipe.seed, pass_index])
                self._pass_index = pass_index
                self._shuffled_schedule = rng.permutation(self._schedule)
            cohort.add(int(self._shuffled_schedule[offset]))
            position += 1
        return sorted(cohort)


def compute_cohort_size(author_token_counts: Array, recipe: Recipe) -> int:
    if recipe.cohort or PrivacyPolicy.from_recipe(recipe).uses_differential_privacy:
        return recipe.get_cohort_size(len(author_token_counts))
    max_round_tokens = (recipe if recipe.steps else Recipe.load()).max_round_tokens
    target_size = min(
        _MAX_COHORT_SIZE,
        math.ceil(
            _FULL_ROUNDS_PER_COHORT
            * max_round_tokens
            / np.minimum(author_token_counts, max_round_tokens).mean()
        ),
    )
    return min(len(author_token_counts), max(_MIN_COHORT_SIZE, recipe.min_devices, target_size))
