from collections import Counter

import numpy as np
import pytest

from wordfleet.recipe import Recipe
from wordfleet_server.simulation.sampling import CohortSampler, compute_cohort_size

RECIPE = Recipe.load().with_overrides(steps=1)


def test_each_author_is_sampled_once_per_pass_even_after_resuming():
    token_counts, recipe = np.full(60, 50), RECIPE.with_overrides(cohort=6)
    sampler = CohortSampler(token_counts, recipe)
    cohorts = [sampler.sample_cohort(round_number) for round_number in range(20)]
    assert (
        sorted(np.concatenate(cohorts[:10])) == sorted(np.concatenate(cohorts[10:])) == [*range(60)]
    )
    assert cohorts[:10] != cohorts[10:]
    assert CohortSampler(token_counts, recipe).sample_cohort(13) == cohorts[13]
    assert sampler.sample_cohort(19) != cohorts[19]


def test_author_is_sampled_in_proportion_to_token_count():
    sampler = CohortSampler(
        np.array([5 * RECIPE.max_round_tokens, *[50] * 95]), RECIPE.with_overrides(cohort=1)
    )
    selection_counts = Counter(
        author for round_number in range(100) for author in sampler.sample_cohort(round_number)
    )
    assert (selection_counts[0], len(selection_counts)) == (5, 96)


@pytest.mark.parametrize(
    ("recipe_name", "token_count", "expected_size"),
    [("default", 640, 40), ("plain", 640, 40), ("default", 5, 300), ("tomar2021", 10**6, 4)],
)
def test_default_cohort_size_is_bounded_for_a_large_corpus(recipe_name, token_count, expected_size):
    assert (
        compute_cohort_size(np.full(100_000, token_count), Recipe.load(recipe_name))
        == expected_size
    )
