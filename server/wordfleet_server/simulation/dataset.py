"""A corpus tokenized into temporary files, with random access by author."""

import os
import tempfile
from array import array
from collections import defaultdict
from itertools import compress, count, repeat
from pathlib import Path
from typing import Self

import numpy as np

from wordfleet import readers
from wordfleet.array_types import Array, TokenIds
from wordfleet.data import partitioning
from wordfleet.data.casing import CasingCounter
from wordfleet.data.splits import DUPLICATE, SPLITS, TRAIN, Split, SplitCorpus
from wordfleet.data.tokenizer import START, is_word, tokenize
from wordfleet.data.vocabulary import Vocabulary
from wordfleet.recipe import Recipe
from wordfleet_server.vocabulary import counting

_BLOCK_TOKENS = 1 << 18


class FederatedDataset:
    """Keeps only per-message offsets and lengths in memory. Training authors are indexed from 0.

    `author_token_counts` has each author's token count, after truncation to `author_tokens`.
    """

    def __init__(self, corpus: Path | None, selection: readers.Selection, author_tokens: int = 0):
        self._files = {split: tempfile.TemporaryFile() for split in SPLITS}  # noqa: SIM115
        self._index_by_token: dict[str, int] = defaultdict(count().__next__)
        self._casing_counter, self._token_id_by_index = CasingCounter(), np.zeros(0, np.uint16)
        with SplitCorpus(readers.read_corpus(corpus, selection), allow_author_split=True) as split:
            if not len(split.word_counts):
                raise readers.create_empty_corpus_error(corpus)
            self.corpus_info = partitioning.describe_corpus(corpus, selection, split)
            lengths = self._write_tokens(split)
            authors = split.author_indices[split.splits == TRAIN]
        order = np.argsort(authors, kind="stable")
        self._message_offsets, lengths = (np.cumsum(lengths) - lengths)[order], lengths[order]
        self._author_offsets = np.append(
            np.unique(authors[order], return_index=True)[1], len(order)
        )
        if author_tokens:
            preceding_token_counts = np.cumsum(lengths) - lengths
            preceding_token_counts -= np.repeat(
                preceding_token_counts[self._author_offsets[:-1]], np.diff(self._author_offsets)
            )
            lengths = np.clip(author_tokens - preceding_token_counts, 0, lengths)
        self._message_lengths = lengths.astype(np.int32)
        self.author_token_counts: Array = np.diff(
            np.append(0, np.cumsum(lengths))[self._author_offsets]
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for file in self._files.values():
            file.close()

    def compute_word_counts(self, recipe: Recipe) -> counting.WordCounts:
        """Compute the word statistics that summing over all authors' devices would give."""
        is_word_mask = np.array([*map(is_word, self._index_by_token), False])
        counts = {split: np.zeros(len(is_word_mask), np.int64) for split in SPLITS}
        for split, file in self._files.items():
            file.seek(0)
            while block := file.read(4 * _BLOCK_TOKENS):
                np.add.at(counts[split], np.frombuffer(block, np.uint32), 1)
        if recipe.word_list == counting.CORPUS_WORD_LIST:
            # Sorted, so that held-out text affects neither the words nor their order.
            public_words = sorted(
                compress(self._index_by_token, is_word_mask & (counts["train"] > 0))
            )
        else:
            public_words = counting.load_public_words(recipe)
        token_indices = np.fromiter(
            map(self._index_by_token.get, public_words, repeat(-1)), np.int32
        )
        author_counts = np.zeros(len(is_word_mask), np.int64)
        for author in range(len(self.author_token_counts) if recipe.ranking == "authors" else 0):
            author_counts[
                self._read_messages(np.arange(*self._author_offsets[author : author + 2]))
            ] += 1
        words_by_split: dict[str, int] = {
            split: int(counts[split][is_word_mask].sum()) for split in SPLITS
        }
        casing_counts = self._casing_counter.get_casing_counts(public_words)
        return counting.WordCounts(
            public_words,
            counts["train"][token_indices],
            author_counts[token_indices],
            casing_counts,
            words_by_split,
            {},
        )

    def set_vocabulary(self, vocabulary: Vocabulary) -> None:
        """Set the vocabulary whose token IDs the `read_*` methods return."""
        self._token_id_by_index = vocabulary.encode_tokens(self._index_by_token)

    def read_author_tokens(
        self, author_index: int, target_token_count: int, seed: list[int]
    ) -> TokenIds:
        """Concatenate an author's messages, or a random sample if over `target_token_count`."""
        message_indices = np.arange(*self._author_offsets[author_index : author_index + 2])
        if self.author_token_counts[author_index] > target_token_count:
            message_indices = np.random.default_rng(seed).permutation(message_indices)
            message_indices = message_indices[
                : np.searchsorted(
                    np.cumsum(self._message_lengths[message_indices]), target_token_count
                )
                + 1
            ]
        return self._token_id_by_index[self._read_messages(message_indices)]

    def read_training_tokens(self) -> TokenIds:
        blocks = np.array_split(
            np.arange(len(self._message_lengths)),
            self.author_token_counts.sum() // _BLOCK_TOKENS + 1,
        )
        return np.concatenate(
            [
                self._token_id_by_index[self._read_messages(message_indices)]
                for message_indices in blocks
            ]
        )

    def read_held_out_tokens(self, split: Split) -> TokenIds:
        (file := self._files[split]).seek(0)
        blocks = iter(lambda: file.read(4 * _BLOCK_TOKENS), b"")
        chunks = (self._token_id_by_index[np.frombuffer(block, np.uint32)] for block in blocks)
        return np.concatenate([self._token_id_by_index[:0], *chunks])

    def _write_tokens(self, corpus: SplitCorpus) -> Array:
        """Write `corpus` to the temporary files, and return the length of each training message."""
        get_token_index, lengths = self._index_by_token.__getitem__, array("q")
        for split, text in zip(corpus.splits.tolist(), corpus.iter_texts(), strict=True):
            if split != DUPLICATE:
                tokens = array("I", [get_token_index(START), *map(get_token_index, tokenize(text))])
                self._files[SPLITS[split]].write(tokens)
            if split == TRAIN:
                lengths.append(len(tokens))
                self._casing_counter.add_text(text)
        self._files["train"].flush()
        return np.asarray(lengths)

    def _read_messages(self, message_indices: Array) -> Array:
        spans = zip(
            self._message_lengths[message_indices].tolist(),
            self._message_offsets[message_indices].tolist(),
            strict=True,
        )
        file_descriptor = self._files["train"].fileno()
        return np.frombuffer(
            b"".join(os.pread(file_descriptor, 4 * length, 4 * offset) for length, offset in spans),
            np.uint32,
        )
