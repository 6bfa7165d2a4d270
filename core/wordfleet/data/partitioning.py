"""Partitions a pooled corpus into one directory per device, with the text already split."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import orjson

from wordfleet import readers
from wordfleet.array_types import Array
from wordfleet.data.load_balancing import assign_to_bins
from wordfleet.data.splits import DUPLICATE, SPLITS, TRAIN, Split, SplitCorpus
from wordfleet.errors import WordfleetError
from wordfleet.readers.message import Message
from wordfleet.storage.files import read_json, write_json
from wordfleet.storage.run_schema import CorpusInfo

_MARKER_FILENAME = "share.json"
_FORMAT_VERSION = 1


def partition_corpus(
    corpus: Path | None,
    directories: Sequence[Path],
    prolific: bool = False,
    selection: readers.Selection = readers.EVERYONE,
) -> CorpusInfo:
    """Partition `corpus` into `directories`, and return the `CorpusInfo` that identifies it.

    With `prolific`, each device gets one of the authors with the most words, split by time.
    """
    messages = readers.read_corpus(corpus, selection)
    if prolific:
        selected_authors = _select_prolific_authors(messages, len(directories))
        messages = (
            message
            for message in readers.read_corpus(corpus, selection)
            if message.author in selected_authors
        )
    with SplitCorpus(messages, allow_author_split=not prolific) as split_corpus:
        if not len(split_corpus.word_counts):
            raise readers.create_empty_corpus_error(corpus)
        _write_partitions(split_corpus, directories)
    return describe_corpus(corpus, selection, split_corpus)


def describe_corpus(
    corpus: Path | None, selection: readers.Selection, split_corpus: SplitCorpus
) -> CorpusInfo:
    """Return the run metadata for `corpus`. Its "selection" holds the arguments of `Selection`."""
    return {
        "path": str(corpus.resolve()) if corpus else None,
        "selection": asdict(selection) | {"owner": list(selection.owner)},
        "split_by": split_corpus.split_by,
        "fingerprint": split_corpus.fingerprint,
    }


def _select_prolific_authors(messages: Iterator[Message], device_count: int) -> set[str]:
    word_counts: Counter[str] = Counter()
    for message in messages:
        word_counts[message.author] += len(message.text.split())
    if 0 < len(word_counts) < device_count:
        raise WordfleetError(
            f"{device_count} devices need an author each, but the corpus has "
            f"only {len(word_counts)}. "
            "Use fewer devices, or partition it by author."
        )
    return {author for author, _ in word_counts.most_common(device_count)}


def _write_partitions(corpus: SplitCorpus, directories: Sequence[Path]) -> None:
    """Write partitions of similar size, with each author in a single partition.

    With fewer authors than directories, each partition gets a contiguous range of messages.
    """
    device_indices = _assign_devices(corpus, len(directories))
    if len(np.unique(device_indices[corpus.splits == TRAIN])) < len(directories):
        raise WordfleetError(
            f"There is too little text for {len(directories)} devices: only "
            f"{np.count_nonzero(corpus.splits == TRAIN):,} different messages to train on. "
            "Add text, or use fewer devices."
        )
    for directory in directories:
        directory.mkdir(parents=True, exist_ok=True)
    for split_index, split in enumerate(SPLITS):
        with contextlib.ExitStack() as stack:
            outputs = [
                stack.enter_context((directory / f"{split}.jsonl").open("wb"))
                for directory in directories
            ]
            output_indices = np.where(corpus.splits == split_index, device_indices, -1).tolist()
            for device_index, text in zip(output_indices, corpus.iter_texts(), strict=True):
                if device_index >= 0:
                    outputs[device_index].write(
                        orjson.dumps(text, option=orjson.OPT_APPEND_NEWLINE)
                    )
    for directory in directories:
        write_json(
            directory / _MARKER_FILENAME,
            _FORMAT_VERSION,
            {"by": corpus.split_by, "corpus": corpus.fingerprint},
        )


def is_partition(directory: Path) -> bool:
    return (directory / _MARKER_FILENAME).is_file()


def list_partition_files(directory: Path) -> list[Path]:
    return [directory / _MARKER_FILENAME, *(directory / f"{split}.jsonl" for split in SPLITS)]


def read_partition(directory: Path) -> Iterator[tuple[Split, str]]:
    read_json(directory / _MARKER_FILENAME, _FORMAT_VERSION)
    for split, file in zip(SPLITS, list_partition_files(directory)[1:], strict=True):
        with file.open("rb") as lines:
            for line in lines:
                yield split, orjson.loads(line)


def _assign_devices(corpus: SplitCorpus, device_count: int) -> Array:
    """Return the device index of each message."""
    device_indices = np.zeros(len(corpus.author_indices), np.int64)
    has_too_few_authors = (
        len(np.unique(corpus.author_indices[corpus.splits == TRAIN])) < device_count
    )
    split_masks = [corpus.splits == split for split in range(len(SPLITS))]
    for mask in (
        split_masks
        if has_too_few_authors or corpus.split_by == "author"
        else [corpus.splits != DUPLICATE]
    ):
        word_counts, author_indices = corpus.word_counts[mask], corpus.author_indices[mask]
        if has_too_few_authors:
            device_indices[mask] = (
                (np.cumsum(word_counts) - word_counts) * device_count // max(word_counts.sum(), 1)
            )
        else:
            device_indices[mask] = assign_to_bins(
                np.bincount(author_indices, word_counts), device_count
            )[author_indices]
    return device_indices
