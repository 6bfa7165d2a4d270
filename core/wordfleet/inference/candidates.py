"""Selects candidate words with a heuristic mixture, and computes the reranker's features.

The features are counts and probabilities, so they are independent of the language.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wordfleet.array_types import Array, FloatArray
from wordfleet.data.vocabulary import FIRST_WORD_ID, START_ID, UNKNOWN_ID
from wordfleet.inference.context_cache import ContextCache
from wordfleet.inference.lexicon import compute_rare_probability, estimate_rare_share
from wordfleet.inference.prefix_index import get_top_k_indices
from wordfleet.inference.successors import find_skip_successors, find_successors
from wordfleet.inference.user_history import MAX_USER_WORDS, UserHistory

CANDIDATE_COUNT, _PUBLIC_CANDIDATE_COUNT = 16, 8
_RECENT_TOKEN_COUNT = 1024
# Exponential decay by a token's age: a row per age, oldest first, and a column per time constant.
_RECENCY_WEIGHTS = np.exp(
    -np.arange(_RECENT_TOKEN_COUNT)[::-1, None] / [1, 5, 25, 120, 600]
).astype(np.float32)
_MAX_RANK = 10_000
_CACHE_SHARPNESS = 8


class Candidates(NamedTuple):
    """A public word that is not in the history has `UNKNOWN_ID`."""

    words: list[str]
    token_ids: Array
    probabilities: FloatArray
    mixture_scores: FloatArray


class CandidateGenerator:
    """Valid for one input position. Create a new instance whenever `history` changes."""

    def __init__(
        self, probabilities: FloatArray, history: UserHistory, context_cache: ContextCache | None
    ) -> None:
        self._history, self._vocabulary_size = history, len(probabilities)
        token_ids, token_counts = history.token_ids, history.token_counts
        self._recent_ids = token_ids[-_RECENT_TOKEN_COUNT:]
        self._pending_count = len(token_ids) - history.committed_token_count
        self._successor_ids, self._successor_features = find_successors(token_ids)
        self._skip_successor_ids, self._skip_successor_features = find_skip_successors(token_ids)
        self.match_totals = self._successor_features.sum(0)
        self._rare_probability = compute_rare_probability(probabilities)
        self._probabilities = np.concatenate(
            [probabilities, history.rare_shares * np.float32(self._rare_probability)]
        )
        self._cache_shares, cache_weight = _compute_cache_shares(history, context_cache)
        self._mixture_scores = self._compute_mixture_scores(token_counts)
        last_id = int(token_ids[-1])
        self._context_features = np.log1p(
            [
                *self.match_totals[:4].tolist(),
                len(self._skip_successor_ids),
                len(token_ids),
                self._pending_count,
                self._rare_probability * 100,
                max(0, min(last_id, self._vocabulary_size) - FIRST_WORD_ID),
                last_id < FIRST_WORD_ID,
                last_id == START_ID,
                last_id >= self._vocabulary_size,
                100 * cache_weight,
                cache_weight > 0,
            ],
            dtype=np.float32,
        )

    def select_candidates(
        self, prefix: str, count: int, public_count: int = _PUBLIC_CANDIDATE_COUNT
    ) -> Candidates:
        """Return the `count` words with `prefix` that have the highest mixture scores.

        At most `public_count` of them are public words outside the history.
        """
        history, lexicon = self._history, self._history.lexicon
        if prefix:
            token_ids = np.concatenate(
                [
                    lexicon.prefix_index.find_by_prefix(prefix),
                    history.user_words.find_by_prefix(prefix),
                ]
            )
            token_ids = token_ids[get_top_k_indices(self._mixture_scores[token_ids], count)]
        else:
            token_ids = get_top_k_indices(self._mixture_scores[FIRST_WORD_ID:], count)
            token_ids += FIRST_WORD_ID
            is_freed = (token_ids >= self._vocabulary_size) & (history.token_counts[token_ids] == 0)
            token_ids = token_ids[~is_freed]
        candidates = Candidates(
            list(map(history.get_word, token_ids.tolist())),
            token_ids,
            self._probabilities[token_ids],
            self._mixture_scores[token_ids],
        )
        return self._merge_public_words(
            candidates, lexicon.find_public_words(prefix, public_count), count
        )

    def _merge_public_words(
        self, candidates: Candidates, public_words: list[tuple[str, float]], count: int
    ) -> Candidates:
        min_score = float(candidates.mixture_scores[-1]) if len(candidates.words) == count else 0
        probability_by_word = {
            word: probability
            for word, rank in public_words
            if (probability := self._rare_probability * estimate_rare_share(rank)) > min_score
            and self._history.get_token_id(word) == UNKNOWN_ID
        }
        if not probability_by_word:
            return candidates
        words = [*candidates.words, *probability_by_word]
        probabilities = np.array([*probability_by_word.values()], np.float32)
        mixture_scores = np.concatenate([candidates.mixture_scores, probabilities])
        indices = get_top_k_indices(mixture_scores, count)
        return Candidates(
            [words[index] for index in indices.tolist()],
            np.concatenate([candidates.token_ids, [UNKNOWN_ID] * len(probabilities)])[indices],
            np.concatenate([candidates.probabilities, probabilities])[indices],
            mixture_scores[indices],
        )

    def compute_features(self, candidates: Candidates, prefix: str) -> FloatArray:
        """Return a row per candidate. It begins with the logs of the `find_successors` counts."""
        id_column = candidates.token_ids[:, None]
        probabilities = candidates.probabilities[:, None] + np.float32(1e-9)
        mixture_scores = candidates.mixture_scores[:, None] + np.float32(1e-12)
        recent_matches = (id_column == self._recent_ids).astype(np.float32)
        is_out_of_vocabulary = (id_column >= self._vocabulary_size) | (id_column == UNKNOWN_ID)
        count_features = [
            (id_column == self._successor_ids).astype(np.float32) @ self._successor_features,
            (id_column == self._skip_successor_ids).astype(np.float32)
            @ self._skip_successor_features,
            recent_matches @ _RECENCY_WEIGHTS[-len(self._recent_ids) :],
            recent_matches[:, -self._pending_count :].sum(1, keepdims=True),
            self._history.token_counts[id_column],
            np.where(is_out_of_vocabulary, _MAX_RANK, id_column - FIRST_WORD_ID),
            is_out_of_vocabulary,
            np.full(id_column.shape, len(prefix)),
            np.array(list(map(len, candidates.words)))[:, None],
            1000 * self._cache_shares[id_column],
        ]
        probability_features = [
            probabilities,
            probabilities / probabilities.max(),
            mixture_scores / mixture_scores.sum(),
        ]
        return np.concatenate(
            [
                np.log1p(np.concatenate(count_features, 1, dtype=np.float32)),
                np.log(np.concatenate(probability_features, 1)),
                self._context_features[None].repeat(len(id_column), 0),
            ],
            1,
        )

    def _compute_mixture_scores(self, token_counts: Array) -> FloatArray:
        """Return the model's probabilities, boosted for the user's frequent words and phrases."""
        user_frequencies = token_counts * np.float32(1 / (len(self._history.token_ids) + 500))
        recent_ids = self._recent_ids[-256:]
        np.add.at(
            user_frequencies,
            recent_ids,
            _RECENCY_WEIGHTS[-len(recent_ids) :, 3] * np.float32(1 / 200),
        )
        mixture_scores = self._probabilities * np.sqrt(
            1
            + user_frequencies
            * _compute_inverse_frequencies(self._vocabulary_size)[: len(user_frequencies)]
        )
        mixture_scores += user_frequencies * np.float32(0.02)
        mixture_scores += self._cache_shares * np.float32(0.25)
        context_weights = np.array([0.15, 0.3, 0.5], np.float32) / (self.match_totals[:3] + 2)
        np.add.at(
            mixture_scores, self._successor_ids, self._successor_features[:, :3] @ context_weights
        )
        return np.asarray(mixture_scores)


def _compute_cache_shares(
    history: UserHistory, context_cache: ContextCache | None
) -> tuple[FloatArray, float]:
    """Weight each earlier word by its context's similarity. Return each id's share, and the sum."""
    token_ids, shares = history.token_ids, np.zeros(len(history.token_counts), np.float32)
    if not context_cache or len(token_ids) < 2:
        return shares, 0
    weights = context_cache.compute_similarities(len(token_ids))
    # Distances are relative to their mean, whose scale differs between networks.
    scale = _CACHE_SHARPNESS / (1.01 - float(weights.sum()) / len(weights))
    weights = np.exp((weights - 1) * scale)
    np.add.at(shares, token_ids[-len(weights) :], weights)
    shares[:FIRST_WORD_ID] = 0
    weight_sum = float(shares.sum()) + 1e-3
    shares *= 1 / weight_sum
    return shares, weight_sum


@lru_cache(maxsize=2)
def _compute_inverse_frequencies(vocabulary_size: int) -> FloatArray:
    """Estimate each token's inverse frequency by Zipf's law. User words have `_MAX_RANK`."""
    ranks = np.full(vocabulary_size + MAX_USER_WORDS, _MAX_RANK, np.float32)
    ranks[:vocabulary_size] = (np.arange(vocabulary_size) - FIRST_WORD_ID).clip(0, _MAX_RANK)
    return np.asarray(6 * (ranks + 3) * (1 + ranks / 2000))
