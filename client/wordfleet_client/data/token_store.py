"""The tokens of each split, as indices into a table that exists only in memory."""

import os
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count, repeat

import numpy as np

from wordfleet.array_types import Array, TokenIds
from wordfleet.data.splits import SPLITS, Split
from wordfleet.data.tokenizer import START, is_word, tokenize
from wordfleet.data.vocabulary import Vocabulary
from wordfleet_client.data.unnamed_files import UnnamedFiles

_BLOCK_SIZE = 1 << 16


class TokenStore:
    def __init__(self, unnamed_files: UnnamedFiles) -> None:
        self._unnamed_files = unnamed_files
        self._index_by_token: dict[str, int] = defaultdict(count().__next__)
        self._start_index = self._index_by_token[START]
        self._buffers = {split: array("I") for split in SPLITS}
        self._token_counts = {split: np.zeros(1, np.int32) for split in SPLITS}
        self._files = {split: unnamed_files.create_file() for split in SPLITS}

    def add_message(self, split: Split, text: str) -> None:
        buffer = self._buffers[split]
        buffer.append(self._start_index)
        buffer.extend(map(self._index_by_token.__getitem__, tokenize(text)))
        if len(buffer) > _BLOCK_SIZE:
            self._write_buffer(split)

    def flush(self) -> None:
        """Call this after `add_message`, before any other method."""
        for split in SPLITS:
            self._write_buffer(split)

    def remove_messages(self, split: Split, removal_mask: Array) -> None:
        """Rewrite the split without the messages that are flagged in `removal_mask`."""
        if not removal_mask.any():
            return
        new_file, message_count = self._unnamed_files.create_file(), 0
        for block in self._read_blocks(split):
            ordinals = message_count + np.cumsum(block == self._start_index)
            message_count, is_removed = ordinals[-1], removal_mask[ordinals - 1]
            np.subtract.at(self._token_counts[split], block[is_removed], 1)
            new_file.write(block[~is_removed].data)
        self._unnamed_files.close_file(self._files[split])
        self._files[split] = new_file

    def count_words(self) -> dict[Split, int]:
        word_mask = np.fromiter(map(is_word, self._index_by_token), bool, len(self._index_by_token))
        return {split: int(self._token_counts[split][word_mask].sum()) for split in SPLITS}

    def get_word_counts(self, public_words: Iterable[str]) -> Array:
        indices = np.fromiter(map(self._index_by_token.get, public_words, repeat(-1)), np.int32)
        return np.append(self._token_counts["train"], 0).astype("<u4")[indices]

    def encode_split(self, split: Split, vocabulary: Vocabulary) -> TokenIds:
        id_table, offset = vocabulary.encode_tokens(self._index_by_token), 0
        token_ids = np.empty(int(self._token_counts[split].sum()), np.uint16)
        for block in self._read_blocks(split):
            token_ids[offset : offset + len(block)] = id_table[block]
            offset += len(block)
        return token_ids

    def _write_buffer(self, split: Split) -> None:
        tokens, self._buffers[split] = self._buffers[split], array("I")
        self._files[split].seek(0, os.SEEK_END)
        self._files[split].write(tokens)
        self._files[split].flush()
        counts = np.bincount(np.asarray(tokens), minlength=len(self._index_by_token)).astype(
            np.int32
        )
        counts[: len(self._token_counts[split])] += self._token_counts[split]
        self._token_counts[split] = counts

    def _read_blocks(self, split: Split) -> Iterator[Array]:
        self._files[split].seek(0)
        while block := self._files[split].read(4 * _BLOCK_SIZE):
            yield np.frombuffer(block, np.uint32)
