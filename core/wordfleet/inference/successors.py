"""Finds the words that followed the last tokens at earlier positions of the user history."""

import numpy as np

from wordfleet.array_types import Array, FloatArray
from wordfleet.data.vocabulary import FIRST_WORD_ID

_MAX_MATCHES = 512
_MATCH_DECAY_RATES = np.array([-1 / 60, -1 / 1500], np.float32)
_CONTEXT_OFFSETS = np.arange(2, 7)


def find_successors(token_ids: Array) -> tuple[Array, FloatArray]:
    """Return the last token's earlier successors, with features of context match and age."""
    indices = _find_successor_indices(token_ids, 1)
    is_context_match = token_ids.take(
        indices[:, None] - _CONTEXT_OFFSETS, mode="clip"
    ) == token_ids.take(len(token_ids) - _CONTEXT_OFFSETS, mode="clip")
    features = np.ones((len(indices), 10), np.float32)
    features[:, 1:6] = np.logical_and.accumulate(is_context_match, 1)
    features[:, 6:8] = np.exp(
        (len(token_ids) - indices).astype(np.float32)[:, None] * _MATCH_DECAY_RATES
    )
    features[:, 8:] = features[:, 6:8] * features[:, 1:2]
    return token_ids[indices], features


def find_skip_successors(token_ids: Array) -> tuple[Array, FloatArray]:
    """Like `find_successors`, but skip the last token, to match a phrase with one word changed."""
    indices = _find_successor_indices(token_ids, 2)
    features = np.ones((len(indices), 2), np.float32)
    features[:, 1] = (
        token_ids.take(indices - 3, mode="clip") == token_ids[max(0, len(token_ids) - 3)]
    )
    return token_ids[indices], features


def _find_successor_indices(token_ids: Array, gap: int) -> Array:
    indices = (token_ids[:-gap] == token_ids[-min(gap, len(token_ids))]).nonzero()[0][
        -_MAX_MATCHES:
    ] + gap
    return np.asarray(indices[token_ids[indices] >= FIRST_WORD_ID])
