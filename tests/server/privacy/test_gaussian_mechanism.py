import math

import numpy as np
import pytest

from wordfleet.recipe import Recipe
from wordfleet_server.privacy import randomness
from wordfleet_server.privacy.gaussian_mechanism import ClippedSum, release_noisy_mean
from wordfleet_server.simulation.sampling import CohortSampler


def test_mean_has_fixed_denominator_and_clip_norm_moves_toward_median():
    release = release_noisy_mean(ClippedSum(np.float32([6, -3]), 2, 3, 3), 1, 10, np.zeros)
    assert release.mean.tolist() == pytest.approx([0.6, -0.3])
    assert release.next_clip_norm == pytest.approx(2 * math.exp(-0.5 * 1.5 / 10))


def test_the_sum_and_the_count_together_cost_one_release():
    release = release_noisy_mean(ClippedSum(np.zeros(1, np.float32), 2, 0, 0), 3, 100, np.ones)
    sum_stddev, count_stddev = (
        100 * release.mean[0],
        100 * math.log(release.next_clip_norm / 2) / -0.5,
    )
    assert (2 / sum_stddev) ** 2 + (0.5 / count_stddev) ** 2 == pytest.approx(1 / 3**2)
    assert release.noise_stddev == pytest.approx(sum_stddev / 100)


def test_clip_norm_converges_to_median_despite_noise():
    rng = np.random.default_rng(0)
    norms, clip_norm = rng.lognormal(math.log(7), 0.5, 200), 0.5
    for _ in range(30):
        clipped = ClippedSum(
            np.zeros(1, np.float32), clip_norm, 200, int((norms <= clip_norm).sum())
        )
        clip_norm = release_noisy_mean(clipped, 1, 200, rng.standard_normal).next_clip_norm
    assert clip_norm == pytest.approx(np.median(norms), rel=0.05)


def test_noise_is_standard_normal_and_no_seed_repeats_it():
    samples = []
    for _ in range(2):
        np.random.seed(0)  # noqa: NPY002
        samples.append(randomness.sample_gaussian(400_001))
    noise = samples[0]
    assert len(noise) == 400_001
    assert [noise.mean(), noise.std(), np.mean(noise**4) / 3] == pytest.approx([0, 1, 1], abs=0.04)
    assert abs(np.corrcoef(*samples)[0, 1]) < 0.012
    assert abs(np.corrcoef(noise[:200_000] ** 2, noise[200_001:] ** 2)[0, 1]) < 0.02


def test_authors_are_sampled_independently_of_text_size_and_seed():
    sampler = CohortSampler(
        np.arange(1, 1001) ** 2, Recipe.load().with_overrides(dp_epsilon=8, cohort=100)
    )
    cohorts = [sampler.sample_cohort(1) for _ in range(1000)]
    assert np.mean(np.concatenate(cohorts)) == pytest.approx(499.5, abs=6)
    sizes = [len(cohort) for cohort in cohorts]
    assert np.mean(sizes) == pytest.approx(100, abs=2)
    assert np.var(sizes) == pytest.approx(90, rel=0.3)
    assert randomness.sample_poisson_subset(5, 1) == [0, 1, 2, 3, 4]
