"""A device's local dataset, synchronized with its source files, which are opened read-only.

A change is applied in two steps. All data derived from a deleted or edited file is purged first,
and only then are files parsed, so the purge does not wait for a large file to be read again.
"""

import hashlib
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from wordfleet import readers
from wordfleet.array_types import Array, TokenIds
from wordfleet.data import partitioning
from wordfleet.data.splits import DUPLICATE, SPLITS, TRAIN, Split
from wordfleet.data.spool import MessageSpool, is_in_sorted
from wordfleet.data.vocabulary import Vocabulary
from wordfleet.errors import WordfleetError
from wordfleet.readers import directories
from wordfleet.readers.message import Message
from wordfleet_client.data.deletion_tracker import DeletionTracker
from wordfleet_client.data.files import (
    FileTracker,
    SourceScan,
    SourceSignature,
    read_last_change_time_ns,
    scan_source,
)
from wordfleet_client.data.message_store import (
    PARTITION_KEY,
    MessageCursor,
    MessageStore,
    NewMessages,
    StoredMessage,
)
from wordfleet_client.data.split_index import SplitIndex
from wordfleet_client.data.unnamed_files import UnnamedFiles

# Each backup is rewritten in full when its file grows, so this interval limits SD card wear.
_BACKUP_INTERVAL_SECONDS = 300
_REMOVAL_POLL_SECONDS = 1.0


class _TextRemovedError(BaseException):
    """A file was deleted or edited during a parse. Readers catch `Exception`, but not this."""


class LocalDataset:
    """Thread-safe. `revision` increases at each change, and `removal_count` at each removal.

    `source_error` is set while `source` cannot be listed, which counts as its deletion.
    """

    def __init__(
        self,
        source: Path,
        cache_directory: Path,
        selection: readers.Selection | None = None,
        *,
        load: bool = True,
        deletion_tracker: DeletionTracker | None = None,
    ) -> None:
        cache_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        cache_directory.chmod(0o700)
        self.source, self._cache_directory = source, cache_directory
        self._selection = selection or readers.Selection()
        self._lock = threading.Lock()
        self.revision = self.removal_count = 0
        self.source_error: str | None = None
        self._store: MessageStore | None = None
        self._split_index = SplitIndex(cache_directory)
        self._deletion_tracker, self._recorded_revision = deletion_tracker, -1
        if deletion_tracker:
            deletion_tracker.load_state(self._split_index.read_training_digests)
        self._unnamed_files = UnnamedFiles(cache_directory)
        self._clear_state()
        if load:
            self.sync_files()

    @property
    def problems(self) -> list[str]:
        """The reasons why files were skipped. They contain no file content."""
        with self._lock:
            return self._file_tracker.problems + self._format_problems

    def sync_files(self) -> None:
        """Apply file changes. An exception leaves the dataset empty until the next call."""
        with self._lock:
            while not self._try_sync():
                pass

    def _try_sync(self) -> bool:
        """Return False if text was removed during the parse. All derived data is then purged."""
        self._scan = scan = scan_source(self.source)
        self.source_error = scan.error
        self._next_poll_time = time.monotonic() + _REMOVAL_POLL_SECONDS
        try:
            self._apply_scan(scan)
        except BaseException as error:
            self._clear_state()
            self._erase_stale_splits(scan_source(self.source))
            if not isinstance(error, _TextRemovedError):
                raise
            return False
        return True

    def _abort_if_text_removed(self) -> None:
        """Poll the source, at most every `_REMOVAL_POLL_SECONDS`. Call throughout a parse."""
        if time.monotonic() >= self._next_poll_time:
            if self._file_tracker.has_removed_text(self._scan.signatures):
                raise _TextRemovedError
            self._next_poll_time = time.monotonic() + _REMOVAL_POLL_SECONDS

    def purge_split_index(self) -> None:
        """Erase the stored digests if any file has changed. Use while `sync_files` fails."""
        with self._lock:
            self._erase_stale_splits(scan_source(self.source))

    def record_training_read(self) -> None:
        """Record that a run reads the training text, so that its removal counts as a deletion.

        A partition is not recorded: replacing an experiment's corpus must not purge its runs.
        """
        with self._lock:
            if self._deletion_tracker and self._recorded_revision != self.revision:
                self._deletion_tracker.record_read(self._get_store().get_message_digests([TRAIN]))
                self._recorded_revision = self.revision

    def pop_warnings(self) -> list[str]:
        """Return the problems found since the last call. They may name authors."""
        with self._lock:
            warnings, self._file_tracker.warnings = self._file_tracker.warnings, []
        return warnings

    def get_word_counts(self, public_words: Iterable[str]) -> Array:
        """Return each word's count in the training text."""
        with self._lock:
            return self._get_store().token_store.get_word_counts(public_words)

    def get_casing_counts(self, public_words: Iterable[str]) -> Array:
        """Return each word's casing counts in the training text."""
        with self._lock:
            return self._get_store().casing_counter.get_casing_counts(public_words)

    def encode_split(self, split: Split, vocabulary: Vocabulary) -> TokenIds:
        """Return the split's token ids, with a start token before each message."""
        with self._lock:
            return self._get_store().token_store.encode_split(split, vocabulary)

    @contextmanager
    def read_messages(self, cursor: MessageCursor | None = None) -> Iterator[NewMessages]:
        """Yield all raw messages after `cursor`, in any split or none. Holds the lock."""
        with self._lock:
            yield self._get_store().read_messages(cursor)

    def _get_store(self) -> MessageStore:
        self._store = self._store or MessageStore(self._unnamed_files)
        return self._store

    def _clear_state(self) -> None:
        self._unnamed_files.close_all()
        self._unnamed_files = UnnamedFiles(self._cache_directory)
        self._store = None
        self._next_backup_time = 0.0
        self._file_tracker = FileTracker(self.source, self._selection)
        # The signatures of a partition's files; empty for other text, and None before a load.
        self._partition_signatures: list[SourceSignature | None] | None = None
        self._unsupported_paths: list[Path] = []
        self._format_problems: list[str] = []
        self.words_by_split: dict[Split, int] = dict.fromkeys(SPLITS, 0)
        self.revision, self.removal_count = self.revision + 1, self.removal_count + 1

    def _apply_scan(self, scan: SourceScan) -> None:
        signatures = dict(scan.signatures)
        partition_paths = partitioning.list_partition_files(self.source)
        is_partition = partition_paths[0] in signatures
        partition_signatures = [
            signatures.pop(path, None) for path in partition_paths if is_partition
        ]
        is_first_load, is_edit = partition_signatures != self._partition_signatures, False
        if is_first_load:
            self._clear_state()
            self._erase_stale_splits(scan)
            self._partition_signatures = partition_signatures
            self._get_store().add_messages(self._iter_partition_messages() if is_partition else ())
        elif self._file_tracker.drop_stale_files(signatures):
            self._split_index.mark_incomplete()
            self._erase_read_digests()
            self._split_index.prune_backups(_group_by_tag(self._file_tracker.get_signatures()))
            is_edit = self._remove_absent_messages()
            self._save_split_index(scan)
        self._report_unsupported(scan.unsupported_files)
        changed_files = self._file_tracker.find_changed_files(signatures)
        is_modified = is_first_load or is_edit
        if changed_files or is_first_load:
            spool, keys = self._file_tracker.read_changed_files(
                changed_files, self._cache_directory, self._abort_if_text_removed
            )
            with spool:
                is_edit |= self._remove_absent_messages()
                is_edit |= is_first_load and self._split_index.has_other_trained_text(spool)
                is_modified |= self._add_messages(spool, keys, is_edit) or is_edit
            del spool, keys  # Lowers peak memory.
            self._save_split_index(scan)
        if not scan.error:
            self._split_index.mark_complete()
        if self._deletion_tracker:
            self._deletion_tracker.verify_text(self._get_present_digests)
        if is_modified:
            self.words_by_split = self._get_store().token_store.count_words()
            self.revision += 1
        if time.monotonic() >= self._next_backup_time:
            self._save_backups()

    def _iter_partition_messages(self) -> Iterator[StoredMessage]:
        for split, text in partitioning.read_partition(self.source):
            self._abort_if_text_removed()
            yield StoredMessage(PARTITION_KEY, 0, SPLITS.index(split), text)

    def _erase_stale_splits(self, scan: SourceScan) -> None:
        self._split_index.erase_unless_current(
            _compute_fingerprint(scan), lambda: read_last_change_time_ns(self.source)
        )
        self._split_index.prune_backups(_group_by_tag(scan.signatures))
        if not self._split_index.has_index_file():
            self._erase_read_digests()

    def _erase_read_digests(self) -> None:
        if self._deletion_tracker:
            self._deletion_tracker.erase_digest_file()

    def _get_present_digests(self) -> Array:
        store = self._get_store()
        digests = store.get_message_digests(), store.get_sentence_digests()
        return np.unique(np.concatenate(digests))

    def _save_backups(self) -> None:
        paths_by_tag = _group_by_tag(self._file_tracker.get_signatures())
        self._split_index.prune_backups(paths_by_tag)
        if missing_tags := [tag for tag in paths_by_tag if not self._split_index.has_backup(tag)]:
            look_up_digests = self._get_store().build_digest_lookup()
            for tag in missing_tags:
                keys = self._file_tracker.get_file_keys(paths_by_tag[tag])
                self._split_index.save_backup(tag, look_up_digests(keys))
        self._next_backup_time = time.monotonic() + _BACKUP_INTERVAL_SECONDS

    def _report_unsupported(self, paths: list[Path]) -> None:
        if paths != self._unsupported_paths:
            self._unsupported_paths, self._format_problems = paths, []
            try:
                summary = directories.describe_unsupported_files(self.source)
            except WordfleetError:  # The source was deleted after the scan.
                return
            if summary:
                self._format_problems = [f"{self.source} has {summary}. Save them as plain text."]
                self._file_tracker.warnings += self._format_problems

    def _save_split_index(self, scan: SourceScan) -> None:
        store = self._get_store()
        digests = [store.get_message_digests([split]) for split in range(DUPLICATE)]
        digests[TRAIN] = np.sort(np.append(digests[TRAIN], store.get_sentence_digests()))
        self._split_index.save(digests, _compute_fingerprint(scan))

    def _remove_absent_messages(self) -> bool:
        keys = self._get_store().get_keys()
        absent_mask = (keys != PARTITION_KEY) & ~is_in_sorted(keys, self._file_tracker.get_keys())
        if not absent_mask.any():
            return False
        # A training round reads these without the lock, to stop and to reload its tokens.
        self.revision, self.removal_count = self.revision + 1, self.removal_count + 1
        self._erase_read_digests()
        displaced_keys, texts = self._get_store().remove_messages(absent_mask)
        with MessageSpool((Message("", text) for text in texts), self._cache_directory) as spool:
            self._add_messages(spool, displaced_keys, is_edit=True)
        return True

    def _add_messages(self, spool: MessageSpool, keys: Array, is_edit: bool) -> bool:
        """Store new messages, deduplicated by message and sentence. Return True if any."""
        store = self._get_store()
        is_new = _flag_first_occurrences(keys) & ~is_in_sorted(keys, np.sort(store.get_keys()))
        if not is_new.any():
            return False
        is_first = is_new & _flag_first_occurrences(spool.digests)
        is_first &= ~is_in_sorted(spool.digests, store.get_message_digests())
        splits = self._split_index.assign_splits(
            spool, is_first, store.token_store.count_words(), is_edit
        )
        duplicates = spool.find_duplicates(splits == TRAIN, store.get_sentence_digests())

        def iter_stored_messages() -> Iterator[StoredMessage]:
            duplicate = next(duplicates, None)
            for index, text in enumerate(spool.iter_texts()):
                self._abort_if_text_removed()
                deduplicated_text = None
                if duplicate and duplicate[0] == index:
                    deduplicated_text, duplicate = duplicate[1], next(duplicates, None)
                if is_new[index]:
                    digest = spool.digests.item(index)
                    yield StoredMessage(
                        keys.item(index), digest, splits.item(index), text, deduplicated_text
                    )

        store.add_messages(iter_stored_messages())
        for sentence_digests, message_indices in spool.iter_sentence_keys(splits == TRAIN):
            store.add_sentences(sentence_digests, keys[message_indices])
        return True


def _flag_first_occurrences(values: Array) -> Array:
    flags = np.zeros(len(values), bool)
    flags[np.unique(values, return_index=True)[1]] = True
    return flags


def _group_by_tag(signatures: dict[Path, SourceSignature]) -> dict[str, list[Path]]:
    """Group files with equal timestamps. A tag changes when any file of its group does."""
    paths_by_tag = defaultdict(list)
    for path, signature in signatures.items():
        paths_by_tag[signature.mtime_ns, signature.ctime_ns].append(path)
    return {
        f"{mtime}-{ctime}-{len(paths)}": paths for (mtime, ctime), paths in paths_by_tag.items()
    }


def _compute_fingerprint(scan: SourceScan) -> bytes:
    """Hash the files' timestamps. Names, sizes and content are left out, as they are guessable."""
    timestamps = [
        (signature.mtime_ns, signature.ctime_ns) for signature in scan.signatures.values()
    ]
    return hashlib.sha256(repr(timestamps).encode()).digest()
