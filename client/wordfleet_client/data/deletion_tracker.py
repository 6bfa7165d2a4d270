"""Detects the removal of text that a run has read, also while the device was off."""

import secrets
from collections.abc import Callable
from pathlib import Path

import numpy as np

from wordfleet.array_types import Array
from wordfleet.data.spool import is_in_sorted
from wordfleet.errors import WordfleetError
from wordfleet.protocol.model_lifecycle import DeletionCounter
from wordfleet.storage import files

_COUNTER_FILE, _FORMAT_VERSION = "deletions.json", 1
# Sorted little-endian uint64 digests. The file's name carries its version.
_DIGEST_FILE = "learned.v1"
_NO_DIGESTS = np.zeros(0, np.uint64)


class DeletionTracker:
    """Holds the digests of the training messages that runs have read since the last deletion.

    The digest file is erased as soon as any text may have been removed, and is written again once
    all of its messages are found. If the process ends in between, that counts as a deletion.
    `counter` may be read from any thread; `LocalDataset` calls the methods under its lock.
    """

    def __init__(self, state_directory: Path, cache_directory: Path) -> None:
        self._counter_path = state_directory / _COUNTER_FILE
        self._digest_path = cache_directory / _DIGEST_FILE
        self.counter: DeletionCounter | None = None
        self._is_verified = False
        # None if the digests were lost.
        self._digests: Array | None = _NO_DIGESTS
        self._is_upgrade = False

    @property
    def deletion_count(self) -> int:
        return counter.count if (counter := self.counter) else 0

    def load_state(self, read_indexed_digests: Callable[[], Array | None]) -> None:
        """Version 0.1 stored no counter, so all training text in its split index counts as read."""
        for path in self._digest_path.parent.glob(f".{_DIGEST_FILE}.*"):  # Left by a crash.
            path.unlink()
        if not self._counter_path.exists():
            if (indexed_digests := read_indexed_digests()) is None:
                self._save_counter(None, has_read_text=False)
            else:
                self._digests, self._is_upgrade = indexed_digests, True
            return
        try:
            fields = files.read_json(self._counter_path, _FORMAT_VERSION)
            self.counter = fields["counter"] and DeletionCounter(**fields["counter"])
            if fields["has_read_text"]:
                self._digests = np.frombuffer(self._digest_path.read_bytes(), "<u8")
        except (WordfleetError, FileNotFoundError, KeyError, TypeError, ValueError):
            self._digests = None

    def erase_digest_file(self) -> None:
        self._is_verified = False
        self._digest_path.unlink(missing_ok=True)

    def verify_text(self, get_present_digests: Callable[[], Array]) -> None:
        """Increment `counter` if a digest is missing from those of the current text."""
        if self._is_verified:
            return
        digests = self._digests
        if digests is None or (
            len(digests) and not is_in_sorted(digests, get_present_digests()).all()
        ):
            counter = self.counter or _create_counter()
            # Set before the write, so that a full disk does not delay the model's removal.
            self.counter = counter.model_copy(update={"count": counter.count + 1})
            self._digests, self._is_upgrade = _NO_DIGESTS, False
        elif self._is_upgrade:
            self._save_digests(get_present_digests())
            self._is_upgrade = False
        elif len(digests) and not self._digest_path.exists():
            self._save_digests(digests)
        if self._digests is not None and not len(self._digests):
            self._digest_path.unlink(missing_ok=True)
            self._save_counter(self.counter, has_read_text=False)
        self._is_verified = True

    def record_read(self, digests: Array) -> None:
        """Add `digests`. Call this before their messages affect any response."""
        if self._digests is not None and not is_in_sorted(digests, self._digests).all():
            self._save_digests(np.union1d(self._digests, digests))

    def _save_digests(self, digests: Array) -> None:
        files.write_atomically(self._digest_path, digests.astype("<u8").tobytes(), 0o600)
        self._save_counter(self.counter or _create_counter(), has_read_text=True)
        self._digests = digests

    def _save_counter(self, counter: DeletionCounter | None, has_read_text: bool) -> None:
        fields = {"counter": counter and counter.model_dump(), "has_read_text": has_read_text}
        files.write_json(self._counter_path, _FORMAT_VERSION, fields)
        self.counter = counter


def _create_counter() -> DeletionCounter:
    return DeletionCounter(state_id=secrets.token_hex(8))
