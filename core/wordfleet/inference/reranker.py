"""Ranks candidate words with a small network, which `benchmarks/fit_blend.py` trains once."""

from functools import cache
from pathlib import Path

import numpy as np

from wordfleet.array_types import Array, FloatArray
from wordfleet.inference.candidates import CANDIDATE_COUNT, CandidateGenerator, Candidates
from wordfleet.inference.context_cache import ContextCache
from wordfleet.inference.user_history import UserHistory
from wordfleet.storage.tensors import read_tensors

WEIGHTS_FILE, FORMAT_VERSION = Path(__file__).with_name("reranker.safetensors"), 2
_PHRASE_EXPONENTS, _MIN_PHRASE_PROBABILITY = np.array([4, 2.2], np.float32), 0.3
# The assumed probability that a user types past a suggestion of the word that they want.
_OVERLOOK_PROBABILITY = 0.003


class Reranker:
    """Valid for one input position. Create a new instance whenever `history` changes."""

    def __init__(
        self,
        probabilities: FloatArray,
        history: UserHistory,
        context_cache: ContextCache | None,
        demotes_skipped_words: bool = True,
    ) -> None:
        self._generator = CandidateGenerator(probabilities, history, context_cache)
        self._demotes_skipped_words = demotes_skipped_words
        # Each prefix is one character longer than the one before, and maps to its suggestions.
        self._suggestions_by_prefix: dict[str, list[str]] = {}

    def get_top_k(self, prefix: str, k: int) -> list[str]:
        """Return the `k` best-ranked words that start with `prefix`, best first."""
        skipped_words = self._find_skipped_words(prefix)
        candidates = self._generator.select_candidates(prefix, CANDIDATE_COUNT)
        if len(words := candidates.words) > 1:
            probabilities = self._compute_probabilities(candidates, prefix)
            if skipped_words:
                probabilities[[word in skipped_words for word in words]] *= _OVERLOOK_PROBABILITY
            words = [words[index] for index in (-probabilities).argsort(kind="stable").tolist()]
        if k > len(words):
            further_words = self._generator.select_candidates(prefix, k, public_count=k).words
            words = list(dict.fromkeys(words + further_words))
        if self._demotes_skipped_words:
            self._suggestions_by_prefix[prefix] = words[:k]
        return words[:k]

    def _find_skipped_words(self, prefix: str) -> set[str]:
        """Return the words suggested at the keystrokes that led to `prefix`, and `prefix` itself.

        A suggestion of `prefix` saves no keystroke. Nothing is skipped if `prefix` was pasted.
        """
        is_typed = prefix and prefix[:-1] in self._suggestions_by_prefix
        self._suggestions_by_prefix = {
            earlier_prefix: words
            for earlier_prefix, words in self._suggestions_by_prefix.items()
            if is_typed and len(earlier_prefix) < len(prefix)
        }
        return {prefix}.union(*self._suggestions_by_prefix.values()) if is_typed else set()

    def _compute_probabilities(self, candidates: Candidates, prefix: str) -> FloatArray:
        """Return unnormalized probabilities, with a lower bound on that of a fixed phrase.

        The bound applies to a word that nearly always followed the last one or two tokens, so
        that the phrase is suggested even when the shared model is confident of another word.
        """
        features = self._generator.compute_features(candidates, prefix)
        logits = score_candidates(features, _load_weights())
        probabilities: FloatArray = np.exp(logits - logits.max())
        lower_bounds = (
            (np.expm1(features[:, :2]) / (self._generator.match_totals[:2] + 1))
            ** _PHRASE_EXPONENTS
        ).max(1)
        if (lower_bound := lower_bounds[index := lower_bounds.argmax()]) > _MIN_PHRASE_PROBABILITY:
            probabilities *= (1 - lower_bound) / probabilities.sum()
            probabilities[index] = max(lower_bound, probabilities[index])
        return probabilities


def score_candidates(features: FloatArray, weights: dict[str, Array]) -> FloatArray:
    """Return the network's logit for each row of `features`."""
    first_layer = np.maximum(features @ weights["first"] + weights["first_bias"], 0)
    second_layer = np.maximum(first_layer @ weights["second"] + weights["second_bias"], 0)
    return np.asarray(second_layer @ weights["out"] + features @ weights["direct"])


@cache
def _load_weights() -> dict[str, Array]:
    return read_tensors(WEIGHTS_FILE, FORMAT_VERSION)[0]
