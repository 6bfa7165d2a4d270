"""Detection of text that two corpora share. Its hashes are process-local and are never stored.

Only words are compared, so file format, case, punctuation, numbers and line wrapping are ignored.
"""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from wordfleet.array_types import Array
from wordfleet.data.spool import HASH_MULTIPLIER, MIN_SENTENCE_WORDS, is_in_sorted
from wordfleet.data.tokenizer import LINE_END, is_word, tokenize
from wordfleet.readers.message import Message

_SENTENCE_TERMINATORS = frozenset((".", "?", "!", "…", LINE_END))
# Unrelated corpora share short sentences, so these count only as most of an author's or a corpus's.
_MIN_SHARED_SENTENCES = 10
_MIN_SHARED_FRACTION = 0.5


@dataclass(frozen=True)
class PassageLengths:
    """The minimum length, in words, of a shared passage that counts as overlap."""

    within_message: int
    across_messages: int


# Longer than a stock phrase, or than a sequence of greetings.
DEFAULT_LENGTHS = PassageLengths(within_message=12, across_messages=30)
# For a corpus that is known to be published: a quotation from it is not a copy.
PUBLISHED_LENGTHS = PassageLengths(within_message=200, across_messages=200)


@dataclass(frozen=True)
class HashedText:
    """A hash for each word and each sentence, and the author index of each message and sentence."""

    word_hashes: Array
    message_lengths: Array
    message_authors: Array
    sentence_hashes: Array
    sentence_authors: Array

    @classmethod
    def from_messages(cls, messages: Iterable[Message]) -> Self:
        author_indices: dict[str, int] = {}
        word_hashes, sentence_hashes = array("q"), array("q")
        message_lengths, message_authors, sentence_authors = array("i"), array("i"), array("i")
        for message in messages:
            author_index = author_indices.setdefault(message.author, len(author_indices))
            message_start = sentence_start = len(word_hashes)
            previous_word = ""
            for token in (*tokenize(message.text), LINE_END):
                if token in _SENTENCE_TERMINATORS:
                    if len(word_hashes) - sentence_start >= MIN_SENTENCE_WORDS:
                        sentence_hashes.append(hash(word_hashes[sentence_start:].tobytes()))
                        sentence_authors.append(author_index)
                    sentence_start = len(word_hashes)
                elif token != previous_word and is_word(token):  # "ha ha ha" counts as one word.
                    word_hashes.append(hash(previous_word := token))
            message_lengths.append(len(word_hashes) - message_start)
            message_authors.append(author_index)
        return cls(
            np.asarray(word_hashes).view(np.uint64),
            np.asarray(message_lengths),
            np.asarray(message_authors),
            np.asarray(sentence_hashes),
            np.asarray(sentence_authors),
        )

    def hash_within_messages(self, length: int) -> Array:
        """Hash each n-gram of `length` words that lies inside one message."""
        hashes = _hash_ngrams(self.word_hashes, length)
        indices = np.arange(len(self.message_lengths), dtype=np.int32).repeat(self.message_lengths)
        is_inside: Array = indices[: len(hashes)] == indices[length - 1 :]
        return hashes[is_inside]

    def hash_across_messages(self, length: int) -> Array:
        """Hash each n-gram of `length` words, in file order and then grouped by author."""
        hashes = _hash_ngrams(self.word_hashes, length)
        if (np.diff(self.message_authors) >= 0).all():
            return hashes
        order = self.message_authors.repeat(self.message_lengths).argsort(kind="stable")
        return np.concatenate([hashes, _hash_ngrams(self.word_hashes[order], length)])


def has_overlap(first: HashedText, second: HashedText, lengths: PassageLengths) -> bool:
    """Whether the texts share a long passage, or most sentences of one author or of one text."""
    if _has_shared_sentences(first, second) or _has_shared_sentences(second, first):
        return True
    return any(
        _has_common_hash(hash_passages(first, length), hash_passages(second, length))
        for hash_passages, length in (
            (HashedText.hash_within_messages, lengths.within_message),
            (HashedText.hash_across_messages, lengths.across_messages),
        )
    )


def _has_shared_sentences(text: HashedText, reference: HashedText) -> bool:
    """Count distinct sentences, for each author of `text` and then for all of it."""
    is_shared = np.isin(text.sentence_hashes, reference.sentence_hashes)
    for groups in (text.sentence_authors, np.zeros_like(text.sentence_authors)):
        _, indices = np.unique(text.sentence_hashes + groups, return_index=True)
        totals = np.bincount(groups[indices])
        shared_counts = np.bincount(groups[indices], is_shared[indices])
        if (
            shared_counts >= np.maximum(_MIN_SHARED_SENTENCES, _MIN_SHARED_FRACTION * totals)
        ).any():
            return True
    return False


def _hash_ngrams(word_hashes: Array, length: int) -> Array:
    hashes = np.zeros(max(len(word_hashes) - length + 1, 0), np.uint64)
    for offset in range(length):
        hashes *= HASH_MULTIPLIER
        hashes += word_hashes[offset : offset + len(hashes)]
    return hashes


def _has_common_hash(first: Array, second: Array) -> bool:
    """Sorts both arrays in place."""
    first.sort()
    second.sort()
    return bool(is_in_sorted(first, second).any())
