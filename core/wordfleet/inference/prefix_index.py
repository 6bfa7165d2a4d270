"""Prefix search over a word list, and top-k selection among the matches."""

from array import array
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from wordfleet.array_types import Array, FloatArray
from wordfleet.data.vocabulary import FIRST_WORD_ID


class PrefixIndex:
    """A sorted list of words, each with its token id."""

    def __init__(self, words: Sequence[str] = ()) -> None:
        sort_indices = sorted(range(len(words)), key=words.__getitem__)
        self._words = [words[index] for index in sort_indices]
        self._token_ids = array("q", (FIRST_WORD_ID + index for index in sort_indices))

    def add_word(self, word: str, token_id: int) -> None:
        index = bisect_left(self._words, word)
        self._words.insert(index, word)
        self._token_ids.insert(index, token_id)

    def remove_word(self, word: str) -> None:
        index = bisect_left(self._words, word)
        del self._words[index], self._token_ids[index]

    def find_by_prefix(self, prefix: str) -> Array:
        start = bisect_left(self._words, prefix)
        end = bisect_left(self._words, prefix + "\U0010ffff", start)
        return np.frombuffer(self._token_ids[start:end], np.int64)

    def get_top_k(self, probabilities: FloatArray, prefix: str, k: int) -> list[int]:
        """Return the ids of the `k` most probable words that start with `prefix`, best first."""
        token_ids = self.find_by_prefix(prefix) if prefix else None
        top_indices = get_top_k_indices(
            probabilities[FIRST_WORD_ID:] if token_ids is None else probabilities[token_ids], k
        )
        top_token_ids: list[int] = (
            top_indices + FIRST_WORD_ID if token_ids is None else token_ids[top_indices]
        ).tolist()
        return top_token_ids


def get_top_k_indices(values: Array, k: int) -> Array:
    """Return the indices of the `k` largest `values`, largest first, then by lowest index."""
    if len(values) < 8 * k + 200 or not k:
        return (-values).argsort(kind="stable")[:k]
    # The k-th largest value of any sample is a lower bound, which excludes most values.
    sample = np.sort(values[: 4 * k + 100])
    candidate_indices = (~(values < sample[-k])).nonzero()[0]
    return np.asarray(candidate_indices[(-values[candidate_indices]).argsort(kind="stable")[:k]])
