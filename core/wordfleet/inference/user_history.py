"""The user's most recent tokens, in order, followed by those of the current input."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from wordfleet.array_types import Array
from wordfleet.data.casing import find_cased_spellings, fold_case
from wordfleet.data.tokenizer import START, SYMBOL, tokenize
from wordfleet.data.vocabulary import FIRST_WORD_ID, UNKNOWN_ID
from wordfleet.inference.lexicon import Lexicon, estimate_rare_share
from wordfleet.inference.prefix_index import PrefixIndex

# The oldest tokens are evicted when either limit is exceeded.
MAX_TOKENS, MAX_USER_WORDS = 1 << 17, 1 << 14
_MAX_WORD_LENGTH = 30
_MAX_VOTES = 3
_LONG_WORD_PATTERN = re.compile(r"[^\W\d_]{6,}")


class UserHistory:
    """An out-of-vocabulary word has an id after the vocabulary's while it occurs in the history.

    `total_committed_count` counts all tokens ever committed, evicted ones included.
    """

    def __init__(self, lexicon: Lexicon) -> None:
        self.lexicon, vocabulary = lexicon, lexicon.vocabulary
        self.user_words = PrefixIndex()
        self._vocabulary, self._vocabulary_size = vocabulary, len(vocabulary)
        self._token_ids = np.zeros(1024, np.int32)
        self._token_counts = np.zeros(self._vocabulary_size + MAX_USER_WORDS, np.float32)
        self._token_count = self.committed_token_count = self.total_committed_count = 0
        self._rare_shares = np.zeros(MAX_USER_WORDS, np.float32)
        self._id_by_user_word: dict[str, int] = {}
        self._user_word_list: list[str] = []
        self._free_ids: list[int] = []
        self._spelling_votes: dict[int, tuple[str, int]] = {}

    @property
    def token_ids(self) -> Array:
        """The first `committed_token_count` belong to finished messages; the rest are pending."""
        return self._token_ids[: self._token_count]

    @property
    def token_counts(self) -> Array:
        """The number of occurrences of each token id in `token_ids`."""
        return self._token_counts[: self._vocabulary_size + len(self._user_word_list)]

    @property
    def rare_shares(self) -> Array:
        """`estimate_rare_share` for each id after the vocabulary's, and 0 for a freed id."""
        return self._rare_shares[: len(self._user_word_list)]

    def add_message(self, text: str) -> None:
        """Commit `text` as a finished message, replacing the pending tokens."""
        cased_spellings = {
            fold_case(word): (word, is_informative)
            for word, is_informative in find_cased_spellings(text)
        }
        random_strings = {
            fold_case(word) for word in _LONG_WORD_PATTERN.findall(text) if _is_random_string(word)
        }
        tokens = [
            START,
            *(SYMBOL if token in random_strings else token for token in tokenize(text)),
        ]
        self.set_pending_tokens(tokens, 0)
        for token in set(tokens):
            token_id = self.get_token_id(token)
            has_spelling_variant = token in cased_spellings or token_id in self._spelling_votes
            if token_id >= self._vocabulary_size or (
                token_id >= FIRST_WORD_ID and has_spelling_variant
            ):
                self._record_spelling_vote(token_id, *cased_spellings.get(token, (token, True)))
        self.committed_token_count = self._token_count
        self.total_committed_count += len(tokens)
        while (
            self._token_count > MAX_TOKENS or len(self._id_by_user_word) > MAX_USER_WORDS * 7 // 8
        ):
            self._evict_oldest(self._token_count // 8)

    def set_pending_tokens(self, tokens: Sequence[str], unchanged_count: int) -> None:
        """Replace the pending tokens with `tokens`, whose first `unchanged_count` are the same."""
        unchanged_count = min(unchanged_count, self._token_count - self.committed_token_count)
        self._release_tokens(self.token_ids[self.committed_token_count + unchanged_count :])
        self._token_count = self.committed_token_count + unchanged_count
        for token in tokens[unchanged_count:]:
            self.append_token(token)

    def append_token(self, token: str) -> None:
        """Append `token` to the pending tokens."""
        token_id = self.get_token_id(token)
        if token_id == UNKNOWN_ID:
            token_id = self._allocate_token_id(token)
        if self._token_count == len(self._token_ids):
            self._token_ids = np.pad(self._token_ids, (0, self._token_count // 2))
        self._token_ids[self._token_count] = token_id
        self._token_counts[token_id] += 1
        self._token_count += 1

    def get_token_id(self, token: str) -> int:
        return self._id_by_user_word.get(token) or self._vocabulary.get_token_id(token)

    def has_word_with_prefix(self, prefix: str) -> bool:
        """Return whether a committed out-of-vocabulary word starts with `prefix`."""
        return bool(
            np.isin(
                self.user_words.find_by_prefix(prefix),
                self._token_ids[: self.committed_token_count],
            ).any()
        )

    def get_word(self, token_id: int) -> str:
        if token_id < self._vocabulary_size:
            return self._vocabulary.words[token_id - FIRST_WORD_ID]
        return self._user_word_list[token_id - self._vocabulary_size]

    def get_spelling(self, word: str, text: str) -> str:
        """Return the user's preferred spelling, or the default. `text` is the current input."""
        token_id = self.get_token_id(word)
        spelling, vote_count = self._spelling_votes.get(token_id, ("", 0))
        if token_id < self._vocabulary_size:
            is_preferred = vote_count > 1 or "ß" in spelling
            return spelling if is_preferred else self.lexicon.get_spelling(word)
        if not spelling and token_id in self.token_ids[self.committed_token_count :]:
            spelling = next(
                (
                    cased_spelling
                    for cased_spelling, _ in find_cased_spellings(text)
                    if fold_case(cased_spelling) == word
                ),
                "",
            )
        return spelling or word

    def _record_spelling_vote(self, token_id: int, spelling: str, is_informative: bool) -> None:
        """Record one message's vote. A sentence-initial capital counts only for a new word."""
        leading_spelling, vote_count = self._spelling_votes.get(token_id, (spelling, 0))
        if is_informative or (token_id >= self._vocabulary_size and not vote_count):
            vote_count = min(vote_count + (1 if spelling == leading_spelling else -1), _MAX_VOTES)
        if vote_count:
            self._spelling_votes[token_id] = leading_spelling, vote_count
        else:
            self._spelling_votes.pop(token_id, None)

    def _allocate_token_id(self, word: str) -> int:
        if len(word) > _MAX_WORD_LENGTH or len(self._id_by_user_word) == MAX_USER_WORDS:
            return UNKNOWN_ID
        if not self._free_ids:
            self._free_ids.append(self._vocabulary_size + len(self._user_word_list))
            self._user_word_list.append(word)
        token_id = self._id_by_user_word[word] = self._free_ids.pop()
        self._user_word_list[token_id - self._vocabulary_size] = word
        self._rare_shares[token_id - self._vocabulary_size] = estimate_rare_share(
            self.lexicon.find_public_rank(word)
        )
        self.user_words.add_word(word, token_id)
        return token_id

    def _evict_oldest(self, eviction_count: int) -> None:
        self._release_tokens(self._token_ids[:eviction_count])
        self._token_ids[: self._token_count - eviction_count] = self.token_ids[eviction_count:]
        self._token_count = self.committed_token_count = self._token_count - eviction_count

    def _release_tokens(self, token_ids: Array) -> None:
        for token_id in token_ids.tolist():
            self._token_counts[token_id] -= 1
            if token_id >= self._vocabulary_size and not self._token_counts[token_id]:
                self.user_words.remove_word(word := self.get_word(token_id))
                del self._id_by_user_word[word]
                self._spelling_votes.pop(token_id, None)
                self._rare_shares[token_id - self._vocabulary_size] = 0
                self._free_ids.append(token_id)


def _is_random_string(spelling: str) -> bool:
    """Detect a generated password or key. The tokenizer already replaces those with digits."""
    if spelling[1:].islower():
        return False
    return (
        sum(previous.islower() and current.isupper() for previous, current in pairwise(spelling))
        > 2
    )
