"""Assigns messages to the training, validation and test splits."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import numpy as np

from wordfleet.array_types import Array
from wordfleet.data.spool import MessageSpool, compute_digest
from wordfleet.readers.message import Message

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")
TRAIN, VALIDATION, TEST, DUPLICATE = range(4)

MIN_AUTHORS = 20
HELD_OUT_FRACTIONS = (0.1, 0.1)


class SplitCorpus(MessageSpool):
    """A spool with one entry of `splits` per message. `split_by` is "author" or "time".

    A sentence that an author repeats occurs only once in the training text and in `word_counts`.
    """

    def __init__(
        self,
        messages: Iterable[Message],
        allow_author_split: bool,
        temporary_directory: Path | None = None,
    ):
        """Split by author if `allow_author_split` and there are enough authors, else by time."""
        super().__init__(messages, temporary_directory)
        self.split_by, self.splits = self._assign_splits(allow_author_split)
        fingerprint = hashlib.sha256(self.digests.data)
        fingerprint.update(self.splits.data)
        self.fingerprint = fingerprint.hexdigest()
        del self.timestamps, self.digests
        for message_index, remaining_text in self.find_duplicates(self.splits == TRAIN):
            self.replace_text(message_index, remaining_text)
            self.splits[message_index] = TRAIN if remaining_text else DUPLICATE

    def _assign_splits(self, allow_author_split: bool) -> tuple[str, Array]:
        if allow_author_split and len(self.author_names) >= MIN_AUTHORS:
            splits = _split_by_author(
                self.author_names, np.bincount(self.author_indices, self.word_counts)
            )[self.author_indices]
            # One prolific author can leave too few words for the held-out splits.
            if _has_enough_held_out(splits, self.word_counts, HELD_OUT_FRACTIONS):
                return "author", splits
        order = np.argsort(self.timestamps, kind="stable")
        unique_indices = order[np.sort(np.unique(self.digests[order], return_index=True)[1])]
        splits = np.full(len(order), DUPLICATE, np.uint8)
        splits[unique_indices] = split_by_time(
            self.author_indices[unique_indices],
            self.word_counts[unique_indices],
            HELD_OUT_FRACTIONS,
        )
        return "time", splits

    def iter_messages(self) -> Iterator[tuple[Split, str]]:
        for split, text in zip(self.splits.tolist(), self.iter_texts(), strict=True):
            if split != DUPLICATE:
                yield SPLITS[split], text


def split_by_time(
    authors: Array, word_counts: Array, held_out_fractions: tuple[float, float]
) -> Array:
    """Return the split of each message, given messages in chronological order.

    The newest `held_out_fractions` of each author's words become validation and test text. If that
    holds out too few words, the fractions apply to the whole corpus instead.
    """
    for groups in (authors, np.zeros_like(authors)):
        order = np.argsort(groups, kind="stable")
        group_totals = np.bincount(groups, word_counts)
        group_offsets = (np.cumsum(group_totals) - group_totals)[groups[order]]
        midpoints = np.cumsum(word_counts[order]) - word_counts[order] / 2 - group_offsets
        splits = np.empty(len(order), np.uint8)
        boundaries = [1 - held_out_fractions[0] - held_out_fractions[1], 1 - held_out_fractions[1]]
        splits[order] = np.digitize(midpoints / group_totals[groups[order]], boundaries)
        if _has_enough_held_out(splits, word_counts, held_out_fractions):
            break
    return splits


def _has_enough_held_out(
    splits: Array, word_counts: Array, held_out_fractions: tuple[float, float]
) -> bool:
    split_sizes = np.bincount(splits, word_counts, minlength=DUPLICATE)
    return bool(
        (split_sizes[VALIDATION:] >= 0.4 * np.array(held_out_fractions) * split_sizes.sum()).all()
    )


def _split_by_author(author_names: list[str], word_counts: Array) -> Array:
    """Return the split of each author, filling test and then validation to 8-12% of the words.

    Authors are taken in hash order. One that would exceed 12% is skipped, so a prolific author is
    always in the training split.
    """
    order = sorted(
        range(len(author_names)),
        key=lambda author_index: compute_digest(
            author_names[author_index].encode(errors="replace")
        ),
    )
    splits = np.full(len(author_names), TRAIN, np.uint8)
    word_fractions = (word_counts / word_counts.sum()).tolist()
    for split in (TEST, VALIDATION):
        held_out_fraction = 0.0
        for author_index in order:
            if held_out_fraction >= 0.08:
                break
            if (
                splits[author_index] == TRAIN
                and held_out_fraction + word_fractions[author_index] <= 0.12
            ):
                splits[author_index], held_out_fraction = (
                    split,
                    held_out_fraction + word_fractions[author_index],
                )
    return splits
