"""A running device's messages, as text and as tokens. No file outlives the process."""

import os
from array import array
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np
import orjson

from wordfleet.array_types import Array
from wordfleet.data.casing import CasingCounter
from wordfleet.data.splits import DUPLICATE, SPLITS, TRAIN
from wordfleet.data.spool import is_in_sorted
from wordfleet_client.data.token_store import TokenStore
from wordfleet_client.data.unnamed_files import UnnamedFiles

# A generation, which changes at each removal, and a byte offset.
MessageCursor = tuple[int, int]
# The key of every message of a partition, which is already split.
PARTITION_KEY = 0
_GENERATIONS = count()


class StoredMessage(NamedTuple):
    """`key` identifies the exact text; `digest` ignores case and spacing.

    `deduplicated_text` is the part to train on, if `text` repeats a sentence.
    """

    key: int
    digest: int
    split: int
    text: str
    deduplicated_text: str | None = None


class NewMessages(NamedTuple):
    """The messages after a cursor. If `is_complete`, they replace all earlier ones."""

    is_complete: bool
    texts: Iterator[str]
    cursor: MessageCursor


class MessageStore:
    def __init__(self, unnamed_files: UnnamedFiles) -> None:
        self.token_store, self.casing_counter = TokenStore(unnamed_files), CasingCounter()
        self._unnamed_files, self._text_file = unnamed_files, unnamed_files.create_file()
        self._keys, self._digests = array("Q"), array("Q")
        self._splits, self._is_deduplicated, self._has_tokens = array("B"), array("B"), array("B")
        # A row for each trained sentence: its digest, and the key of its message.
        self._sentence_file = unnamed_files.create_file()
        self._generation = next(_GENERATIONS)

    def get_keys(self) -> Array:
        return np.array(self._keys, np.uint64)

    def get_message_digests(self, splits: Iterable[int] = range(DUPLICATE)) -> Array:
        """Return the sorted digests of the messages in `splits`, except a partition's."""
        message_mask = np.isin(self._splits, list(splits)) & (self.get_keys() != PARTITION_KEY)
        digests: Array = np.asarray(self._digests)[message_mask]
        return np.sort(digests)

    def get_sentence_digests(self) -> Array:
        """Return the sorted digests of the trained sentences."""
        return np.sort(self._read_sentences()[:, 0])

    def build_digest_lookup(self) -> Callable[[Array], list[Array]]:
        """Return a function from the keys of stored messages to their digests in each split."""
        keys, digests = self.get_keys(), np.array(self._digests, np.uint64)
        sort_indices = np.argsort(keys)
        keys, digests = keys[sort_indices], digests[sort_indices]
        split_digests = [self.get_message_digests([split]) for split in range(DUPLICATE)]

        def look_up_digests(message_keys: Array) -> list[Array]:
            selected_digests = digests[np.searchsorted(keys, message_keys)]
            return [
                selected_digests[is_in_sorted(selected_digests, known_digests)]
                for known_digests in split_digests
            ]

        return look_up_digests

    def add_messages(self, messages: Iterable[StoredMessage]) -> None:
        self._text_file.seek(0, os.SEEK_END)
        for key, digest, split, text, deduplicated_text in messages:
            self._text_file.write(
                orjson.dumps([text, deduplicated_text], option=orjson.OPT_APPEND_NEWLINE)
            )
            self._keys.append(key)
            self._digests.append(digest)
            self._splits.append(split)
            self._is_deduplicated.append(deduplicated_text is not None)
            self._has_tokens.append(has_tokens := split != DUPLICATE and deduplicated_text != "")
            if has_tokens:
                self.token_store.add_message(SPLITS[split], deduplicated_text or text)
                if split == TRAIN:
                    self.casing_counter.add_text(deduplicated_text or text)
        self._text_file.flush()
        self.token_store.flush()

    def add_sentences(self, digests: Array, message_keys: Array) -> None:
        self._sentence_file.seek(0, os.SEEK_END)
        self._sentence_file.write(np.column_stack([digests, message_keys]).tobytes())
        self._sentence_file.flush()

    def remove_messages(self, removal_mask: Array) -> tuple[Array, list[str]]:
        """Rewrite the store without the messages that are flagged in `removal_mask`.

        Messages that may duplicate one of those are also removed. Return their keys and texts,
        which the caller must add again.
        """
        keys, digests, splits = self.get_keys(), np.array(self._digests), np.array(self._splits)
        has_tokens = np.array(self._has_tokens, bool)
        is_duplicate = is_in_sorted(digests, np.sort(digests[removal_mask & (splits != DUPLICATE)]))
        displaced_mask = (np.array(self._is_deduplicated, bool) | is_duplicate) & ~removal_mask
        removal_mask, displaced_texts = removal_mask | displaced_mask, []
        old_file, self._text_file = self._text_file, self._unnamed_files.create_file()
        old_file.seek(0)
        for index, (line, is_removed) in enumerate(
            zip(old_file, removal_mask.tolist(), strict=True)
        ):
            if not is_removed:
                self._text_file.write(line)
                continue
            text, deduplicated_text = orjson.loads(line)
            if displaced_mask[index]:
                displaced_texts.append(text)
            if has_tokens[index] and splits[index] == TRAIN:
                self.casing_counter.remove_text(deduplicated_text or text)
        self._text_file.flush()
        self._unnamed_files.close_file(old_file)
        for index, split in enumerate(SPLITS):
            self.token_store.remove_messages(split, removal_mask[has_tokens & (splits == index)])
        sentences = self._read_sentences()
        self._sentence_file.truncate(0)
        self.add_sentences(
            *sentences[~is_in_sorted(sentences[:, 1], np.sort(keys[removal_mask]))].T
        )
        for column in (
            self._keys,
            self._digests,
            self._splits,
            self._is_deduplicated,
            self._has_tokens,
        ):
            _delete_rows(column, removal_mask)
        self._generation = next(_GENERATIONS)
        return keys[displaced_mask], displaced_texts

    def read_messages(self, cursor: MessageCursor | None) -> NewMessages:
        """Consume the result's `texts` before calling another method."""
        end_cursor = self._generation, self._text_file.seek(0, os.SEEK_END)
        is_complete = cursor is None or cursor[0] != self._generation
        self._text_file.seek(0 if is_complete or cursor is None else cursor[1])
        return NewMessages(
            is_complete, (orjson.loads(line)[0] for line in self._text_file), end_cursor
        )

    def _read_sentences(self) -> Array:
        self._sentence_file.seek(0)
        return np.frombuffer(self._sentence_file.read(), np.uint64).reshape(-1, 2)


def _delete_rows(column: "array[int]", removal_mask: Array) -> None:
    column[:] = array(column.typecode, np.array(column)[~removal_mask].tobytes())
