"""Masks repeats of rare phrases, so that each is trained on at most once per round.

Repetition makes a phrase extractable from a model. Common phrases are not masked.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wordfleet.array_types import FloatArray, TokenIds
from wordfleet.data.vocabulary import FIRST_WORD_ID, START_ID, UNKNOWN_ID

# Four 16-bit token ids are compared as one 64-bit integer.
_PHRASE_LENGTH = 4
# Under unigram frequencies. "At the end of" has 29 bits, and "key under the red" 42.
_MIN_SURPRISAL_BITS = 36


def mask_repeated_phrases(tokens: TokenIds, frequencies: FloatArray) -> TokenIds:
    """Replace each rare phrase's later occurrences with `UNKNOWN_ID`, which is never a target."""
    if len(tokens) <= _PHRASE_LENGTH:
        return tokens
    surprisal_bits = np.where(tokens < FIRST_WORD_ID, 0, -np.log2(frequencies[tokens]))
    phrase_starts = np.flatnonzero(
        sliding_window_view(surprisal_bits, _PHRASE_LENGTH).sum(axis=1) >= _MIN_SURPRISAL_BITS
    )
    phrase_indices = phrase_starts[:, None] + np.arange(_PHRASE_LENGTH)
    first_occurrences = np.unique(tokens[phrase_indices].view(np.uint64), return_index=True)[1]
    repeated_indices = np.delete(phrase_indices, first_occurrences, axis=0)
    masked_tokens = tokens.copy()
    masked_tokens[repeated_indices[tokens[repeated_indices] != START_ID]] = UNKNOWN_ID
    return masked_tokens
