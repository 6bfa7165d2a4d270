"""The shared vocabulary: special tokens first, then words in descending order of frequency."""

import sys
from collections.abc import Iterable, Sequence

import numpy as np

from wordfleet.array_types import TokenIds
from wordfleet.data.casing import fold_case
from wordfleet.data.tokenizer import SPECIAL_TOKENS, START, UNKNOWN

START_ID = SPECIAL_TOKENS.index(START)
UNKNOWN_ID = SPECIAL_TOKENS.index(UNKNOWN)
FIRST_WORD_ID = len(SPECIAL_TOKENS)


class Vocabulary:
    """Maps tokens to IDs. `spellings` keep their casing ("London"); `words` are case-folded."""

    def __init__(self, spellings: Sequence[str]) -> None:
        # Interned, because a device holds the same words for two models while it compares them.
        self.spellings = list(map(sys.intern, spellings))
        self.words = [sys.intern(fold_case(spelling)) for spelling in spellings]
        self._ids = {token: i for i, token in enumerate((*SPECIAL_TOKENS, *self.words))}

    def __len__(self) -> int:
        return len(self._ids)

    def get_token_id(self, token: str) -> int:
        return self._ids.get(token, UNKNOWN_ID)

    def encode_tokens(self, tokens: Iterable[str]) -> TokenIds:
        return np.array([self._ids.get(token, UNKNOWN_ID) for token in tokens], np.uint16)
