"""Maps message digests to splits. The digests are of existing text only."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from wordfleet.array_types import Array
from wordfleet.data.splits import DUPLICATE, SPLITS, TRAIN, Split, split_by_time
from wordfleet.data.spool import MessageSpool, is_in_sorted
from wordfleet.storage import files

# Each file's name carries its version. The index file is an array of `_RECORD_DTYPE`.
_INDEX_FILE, _FINGERPRINT_FILE = "splits.v1", "fingerprint.v1"
# An empty file that exists while the index may lack the splits of text that still exists.
_INCOMPLETE_FILE = "incomplete.v1"
# A copy of one text file's records, which stays valid when other text files change.
_BACKUP_PREFIX = "file-splits.v1."
_RECORD_DTYPE = np.dtype([("key", "<u8"), ("split", "u1")])
# Version 0.1's copies of the text, and temporary files left by a crash.
_OBSOLETE_FILES = (
    *(f"{split}.{suffix}" for split in SPLITS for suffix in ("tokens", "ids", "draft")),
    *("messages", "messages.draft", "sentences", f".{_INDEX_FILE}.*", f".{_FINGERPRINT_FILE}.*"),
    f".{_BACKUP_PREFIX}*",
)
_MIN_FRACTION, _DEFAULT_FRACTION = 0.05, 0.1
# More words than one validation scores, so a held-out split of this size need not grow.
_SUFFICIENT_WORD_COUNT = 25_000


class SplitIndex:
    """The index file has digests only of existing messages and of their trained sentences.

    Digests of removed text stay in memory, so text that is edited or restored keeps its split.
    """

    def __init__(self, directory: Path) -> None:
        self._path, self._fingerprint_path = directory / _INDEX_FILE, directory / _FINGERPRINT_FILE
        for pattern in _OBSOLETE_FILES:
            for path in directory.glob(pattern):
                path.unlink()
        self._removed_digests = [np.zeros(0, np.uint64)] * DUPLICATE
        self._incomplete_path = directory / _INCOMPLETE_FILE
        self._has_lost_splits = self._incomplete_path.exists()
        self._backup_paths = {
            path.name.removeprefix(_BACKUP_PREFIX): path
            for path in directory.glob(f"{_BACKUP_PREFIX}*")
        }
        if not self._path.exists():
            self._removed_digests = _decode_records(
                b"".join(map(Path.read_bytes, self._backup_paths.values()))
            )

    def has_index_file(self) -> bool:
        return self._path.exists()

    def read_training_digests(self) -> Array | None:
        """Return the index file's training messages and sentences, or None if there is no file."""
        return self._read_digests()[TRAIN] if self.has_index_file() else None

    def has_backup(self, tag: str) -> bool:
        return tag in self._backup_paths

    def save_backup(self, tag: str, digests: Sequence[Array]) -> None:
        path = self._path.with_name(_BACKUP_PREFIX + tag)
        files.write_atomically(path, _encode_records(digests), 0o600)
        self._backup_paths[tag] = path

    def prune_backups(self, current_tags: Collection[str]) -> None:
        for tag in [tag for tag in self._backup_paths if tag not in current_tags]:
            self._backup_paths[tag].unlink(missing_ok=True)
            del self._backup_paths[tag]

    def mark_incomplete(self) -> None:
        """If the process ends before `mark_complete`, the next one trains on unlisted messages."""
        if self._path.exists() and not self._incomplete_path.exists():
            files.write_atomically(self._incomplete_path, b"", 0o600)

    def mark_complete(self) -> None:
        """Record that the index file has the split of every existing message."""
        self._has_lost_splits = False
        if self._incomplete_path.exists():
            self._incomplete_path.unlink()

    def erase_unless_current(
        self, fingerprint: bytes, read_change_time_ns: Callable[[], int | None]
    ) -> None:
        """Delete the index file unless it was saved for text files with this `fingerprint`.

        Version 0.1 stored no fingerprint. Its index file is current if it was modified after the
        text's last change, which `read_change_time_ns` returns.
        """
        saved_fingerprint = self._read_fingerprint()
        if saved_fingerprint is None and self._path.exists():
            change_time_ns = read_change_time_ns()
            if change_time_ns is not None and change_time_ns < self._path.stat().st_mtime_ns:
                return
        if saved_fingerprint != fingerprint:
            self._removed_digests = self._read_history()
            self.mark_incomplete()
            self._path.unlink(missing_ok=True)

    def save(self, digests: Sequence[Array], fingerprint: bytes) -> None:
        """Make the index file hold exactly `digests`, which has a sorted array for each split."""
        saved_digests = self._read_digests()
        if self._path.exists() and all(map(_is_subset, saved_digests, digests)):
            if records := _encode_records(list(map(_subtract_sorted, digests, saved_digests))):
                files.append_bytes(self._path, records)
        else:
            self._removed_digests = list(
                map(
                    _merge_sorted,
                    self._removed_digests,
                    map(_subtract_sorted, saved_digests, digests),
                )
            )
            files.write_atomically(self._path, _encode_records(digests), 0o600)
        self._removed_digests = list(map(_subtract_sorted, self._removed_digests, digests))
        self._path.chmod(0o600)
        if self._read_fingerprint() != fingerprint:
            files.write_atomically(self._fingerprint_path, fingerprint, 0o600)

    def has_other_trained_text(self, spool: MessageSpool) -> bool:
        """Return whether any trained message or sentence is absent from `spool`."""
        if not len(trained_digests := self._read_history()[TRAIN]):
            return False
        blocks = spool.iter_sentence_keys(np.ones(len(spool.word_counts), bool))
        present_digests = np.concatenate([spool.digests, *(digests for digests, _ in blocks)])
        return not _is_subset(trained_digests, np.sort(present_digests))

    def assign_splits(
        self,
        spool: MessageSpool,
        message_mask: Array,
        word_counts: Mapping[Split, int],
        is_edit: bool,
    ) -> Array:
        """Return the splits of the messages in `message_mask`, given each split's `word_counts`.

        With `is_edit`, text was also removed, so a new message may be a trained one reworded.
        """
        history = self._read_history()
        splits = np.full(len(message_mask), DUPLICATE, np.uint8)
        for split in reversed(range(DUPLICATE)):
            splits[message_mask & is_in_sorted(spool.digests, history[split])] = split
        # A message that was edited, or cut at another offset, is new but has been trained on.
        overlap_scores = np.zeros(len(message_mask), np.int32)
        for sentence_digests, message_indices in spool.iter_sentence_keys(
            message_mask & (splits == DUPLICATE)
        ):
            np.add.at(
                overlap_scores,
                message_indices,
                np.where(is_in_sorted(sentence_digests, history[TRAIN]), 2, -1),
            )
        splits[overlap_scores > 0] = TRAIN

        assigned_sizes = np.bincount(splits, spool.word_counts, DUPLICATE)[:DUPLICATE]
        split_sizes = assigned_sizes + [word_counts[split] for split in SPLITS]
        if len(unassigned_indices := np.flatnonzero(message_mask & (splits == DUPLICATE))):
            unassigned_indices = unassigned_indices[
                np.argsort(spool.timestamps[unassigned_indices], kind="stable")
            ]
            unassigned_word_counts = spool.word_counts[unassigned_indices]
            is_rewording = (
                is_edit
                and unassigned_word_counts.sum() <= split_sizes.sum()
                and split_sizes[1:].all()
            )
            if is_rewording or self._has_lost_splits:
                splits[unassigned_indices] = TRAIN
            else:
                fractions = _compute_held_out_fractions(
                    split_sizes, int(unassigned_word_counts.sum())
                )
                splits[unassigned_indices] = split_by_time(
                    spool.author_indices[unassigned_indices], unassigned_word_counts, fractions
                )
        return splits

    def _read_history(self) -> list[Array]:
        return list(map(_merge_sorted, self._read_digests(), self._removed_digests))

    def _read_digests(self) -> list[Array]:
        content = self._path.read_bytes() if self._path.exists() else b""
        if (
            excess_bytes := len(content) % _RECORD_DTYPE.itemsize
        ):  # A power cut interrupted an append.
            os.truncate(self._path, len(content) - excess_bytes)
        return _decode_records(content)

    def _read_fingerprint(self) -> bytes | None:
        return self._fingerprint_path.read_bytes() if self._fingerprint_path.exists() else None


def _is_subset(values: Array, sorted_values: Array) -> bool:
    return bool(is_in_sorted(values, sorted_values).all())


def _subtract_sorted(values: Array, sorted_values: Array) -> Array:
    difference: Array = values[~is_in_sorted(values, sorted_values)]
    return difference


def _merge_sorted(sorted_values: Array, new_values: Array) -> Array:
    return (
        np.sort(
            np.append(sorted_values, _subtract_sorted(new_values, sorted_values)), kind="stable"
        )
        if len(new_values)
        else sorted_values
    )


def _decode_records(content: bytes) -> list[Array]:
    records = np.frombuffer(content, _RECORD_DTYPE, len(content) // _RECORD_DTYPE.itemsize)
    return [np.sort(records["key"][records["split"] == split]) for split in range(DUPLICATE)]


def _encode_records(digests: Sequence[Array]) -> bytes:
    records = np.empty(sum(map(len, digests)), _RECORD_DTYPE)
    records["key"] = np.concatenate(digests)
    records["split"] = np.repeat(np.arange(DUPLICATE, dtype=np.uint8), list(map(len, digests)))
    return records.tobytes()


def _compute_held_out_fractions(split_sizes: Array, added_word_count: int) -> tuple[float, float]:
    """Return the validation and test fractions of new text: 0 unless that split is too small."""
    min_size = min(_MIN_FRACTION * (split_sizes.sum() + added_word_count), _SUFFICIENT_WORD_COUNT)
    validation_fraction, test_fraction = (
        max(_DEFAULT_FRACTION, (min_size - size) / added_word_count) if size < min_size else 0.0
        for size in split_sizes[1:].tolist()
    )
    return float(min(validation_fraction, 1 - min(test_fraction, 1))), float(min(test_fraction, 1))
