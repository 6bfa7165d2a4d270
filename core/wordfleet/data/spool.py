"""Spools message text to a temporary file, keeping only numeric arrays in memory."""

import hashlib
import os
import re
import string
import tempfile
from array import array
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Self

import numpy as np

from wordfleet.array_types import Array
from wordfleet.readers.message import Message, split_long_message

# Shorter sentences are not deduplicated, because people do retype them: "See you soon."
MIN_SENTENCE_WORDS = 4
_SENTENCE_END = re.compile(r"""([.?!…。।؟\n]["')”’]*(?:\s+|(?<=\n)))""")
_PUNCTUATION = string.punctuation.encode()
_BLOCK_MESSAGES = 1 << 15
# Odd, so that multiplication by it is injective modulo 2**64.
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class MessageSpool:
    """Spooled messages, with arrays that hold one entry per message.

    The arrays are `author_indices` (into `author_names`), `word_counts`, `timestamps` and
    `digests`.
    """

    def __init__(
        self, messages: Iterable[Message], temporary_directory: Path | None = None
    ) -> None:
        self._text_file = tempfile.TemporaryFile(dir=temporary_directory)  # noqa: SIM115 (closed on exit)
        self._key_file = tempfile.TemporaryFile(dir=temporary_directory)  # noqa: SIM115
        self._text_sizes, self._sentence_counts = array("I"), array("H")
        self._cursor = 0, 0
        index_by_author: dict[str, int] = {}
        author_indices, word_counts, timestamps, digests = (
            array("I"),
            array("I"),
            array("d"),
            bytearray(),
        )
        timestamp = 0.0
        try:
            for message in messages:
                timestamp = timestamp if message.time is None else message.time
                for text, chunks in split_long_message(message.text):
                    self._text_sizes.append(self._text_file.write(text.encode(errors="replace")))
                    author_indices.append(
                        index_by_author.setdefault(message.author, len(index_by_author))
                    )
                    word_counts.append(len(chunks))
                    timestamps.append(timestamp)
                    digests += compute_digest(" ".join(chunks).casefold().encode(errors="replace"))
                    keys = b"".join(map(_compute_sentence_key, _SENTENCE_END.split(text)[::2]))
                    self._sentence_counts.append(self._key_file.write(keys) // 8)
            self._text_file.flush()
        except BaseException:
            self.__exit__()
            raise
        self.author_names, self.author_indices, self.word_counts = (
            list(index_by_author),
            np.asarray(author_indices),
            np.asarray(word_counts),
        )
        self.timestamps, self.digests = np.asarray(timestamps), np.frombuffer(digests, np.uint64)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._text_file, self._key_file:
            pass

    def iter_texts(self) -> Iterator[str]:
        """Yield the text of every message, in input order."""
        self._text_file.seek(0)
        return (self._text_file.read(size).rstrip(b"\0").decode() for size in self._text_sizes)

    def iter_sentence_keys(self, message_mask: Array) -> Iterator[tuple[Array, Array]]:
        """Yield blocks of sentence keys and their message indices, filtered by `message_mask`."""
        self._key_file.seek(0)
        for start in range(0, len(message_mask), _BLOCK_MESSAGES):
            sentence_counts = np.asarray(self._sentence_counts[start : start + _BLOCK_MESSAGES])
            message_indices = np.repeat(
                np.arange(start, start + len(sentence_counts)), sentence_counts
            )
            keys = np.frombuffer(self._key_file.read(8 * len(message_indices)), np.uint64)
            yield (
                keys[message_mask[message_indices]],
                message_indices[message_mask[message_indices]],
            )

    def find_duplicates(
        self, message_mask: Array, known_keys: Array | None = None
    ) -> Iterator[tuple[int, str]]:
        """Yield the index and deduplicated text of each masked message that repeats a sentence.

        A sentence is a duplicate if its author has typed it before. If `known_keys` (the sorted
        keys of earlier text) is given, all messages are treated as having one author.
        """

        def iter_key_blocks() -> Iterator[tuple[Array, Array]]:
            for keys, message_indices in self.iter_sentence_keys(message_mask):
                yield (
                    keys + self.author_indices[message_indices] * HASH_MULTIPLIER
                    if known_keys is None
                    else keys,
                    message_indices,
                )

        all_keys, key_count = np.empty(np.sum(self._sentence_counts, dtype=np.int64), np.uint64), 0
        for keys, _ in iter_key_blocks():
            all_keys[key_count : key_count + len(keys)] = keys
            key_count += len(keys)
        (all_keys := all_keys[:key_count]).sort()
        repeated_keys = np.unique(all_keys[1:][all_keys[1:] == all_keys[:-1]])
        del all_keys
        is_seen = np.zeros(len(repeated_keys), bool)
        for keys, message_indices in iter_key_blocks():
            is_duplicate = (
                np.zeros(len(keys), bool) if known_keys is None else is_in_sorted(keys, known_keys)
            )
            candidate_indices = np.flatnonzero(is_in_sorted(keys, repeated_keys))
            key_indices, first_indices = np.unique(
                np.searchsorted(repeated_keys, keys[candidate_indices]), return_index=True
            )
            is_duplicate[
                np.delete(candidate_indices, first_indices[~is_seen[key_indices]])
            ] = is_seen[key_indices] = True
            affected_mask = np.isin(message_indices, message_indices[is_duplicate])
            flags = zip(
                message_indices[affected_mask].tolist(),
                is_duplicate[affected_mask].tolist(),
                strict=True,
            )
            for message_index, group in groupby(flags, itemgetter(0)):
                text = os.pread(
                    self._text_file.fileno(), *self._get_size_and_offset(message_index)
                ).decode()
                yield message_index, _remove_duplicate_sentences(text, map(itemgetter(1), group))

    def replace_text(self, message_index: int, text: str) -> None:
        size, offset = self._get_size_and_offset(message_index)
        self._text_file.seek(offset)
        self._text_file.write(text.encode().ljust(size, b"\0"))
        self.word_counts[message_index] = len(text.split())

    def _get_size_and_offset(self, message_index: int) -> tuple[int, int]:
        """Locate a message's text. Access is mostly sequential, so a running sum is enough."""
        cursor_index, offset = self._cursor if message_index >= self._cursor[0] else (0, 0)
        self._cursor = message_index, offset + sum(self._text_sizes[cursor_index:message_index])
        return self._text_sizes[message_index], self._cursor[1]


def compute_digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:8]


def is_in_sorted(values: Array, sorted_values: Array) -> Array:
    """Equivalent to `np.isin`, without sorting the arrays again."""
    if not len(sorted_values):
        return np.zeros(len(values), bool)
    is_member: Array = (
        sorted_values.take(np.searchsorted(sorted_values, values), mode="clip") == values
    )
    return is_member


def _compute_sentence_key(sentence: str) -> bytes:
    """Return a hash that ignores case, spacing and punctuation, or b"" for a short sentence."""
    words = sentence.casefold().encode(errors="replace").translate(None, _PUNCTUATION).split()
    return compute_digest(b" ".join(words)) if len(words) >= MIN_SENTENCE_WORDS else b""


def _remove_duplicate_sentences(text: str, duplicate_flags: Iterator[bool]) -> str:
    """Remove the flagged sentences. `duplicate_flags` has an entry per sentence that has a key."""
    parts = [*_SENTENCE_END.split(text), ""]
    sentences = zip(parts[::2], parts[1::2], strict=True)
    return "".join(
        sentence + end
        for sentence, end in sentences
        if not (_compute_sentence_key(sentence) and next(duplicate_flags))
    ).strip()
