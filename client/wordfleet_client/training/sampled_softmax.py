"""Sampled softmax: a step scores the batch's tokens and a weighted sample of the others."""

import numpy as np

from wordfleet.array_types import Array, FloatArray, TokenIds


class CandidateSampler:
    """Priority sampling (Duffield, Lund and Thorup 2007), which draws without replacement.

    Each sampled word is weighted by 1 / (its inclusion probability), so the softmax denominator
    is estimated without bias.
    """

    def __init__(self, frequencies: FloatArray, sample_size: int) -> None:
        self._weights = frequencies**0.75
        self._sample_size = sample_size

    def sample_candidates(
        self, batch: TokenIds, rng: np.random.Generator
    ) -> tuple[Array, FloatArray]:
        """Return the sorted token ids to score, and the correction to add to each one's logit."""
        vocabulary_size = len(self._weights)
        if self._sample_size >= vocabulary_size:
            return np.arange(vocabulary_size), np.zeros(vocabulary_size, np.float32)
        priorities = self._weights / (1 - rng.random(vocabulary_size))
        priorities[batch] = np.inf
        partition_indices = np.argpartition(priorities, vocabulary_size - self._sample_size - 1)
        threshold = priorities[partition_indices[-self._sample_size - 1]]
        sampled_ids = np.sort(partition_indices[-self._sample_size :])
        inclusion_probabilities = np.minimum(1, self._weights[sampled_ids] / threshold)
        inclusion_probabilities[np.isinf(priorities[sampled_ids])] = 1
        return sampled_ids, -np.log(inclusion_probabilities, dtype=np.float32)
