"""Polls the local dataset for changes, and reports its errors without stopping the device."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wordfleet import readers
from wordfleet.errors import WordfleetError, escape_control_characters
from wordfleet_client.data.dataset import LocalDataset
from wordfleet_client.data.deletion_tracker import DeletionTracker
from wordfleet_monitoring.status import TrainerStatus

log = logging.getLogger(__name__)
_POLL_INTERVAL_SECONDS = 1
# The backoff after a failure such as a full disk, since each load wears the SD card.
_RETRY_INTERVAL_SECONDS = 60


class DatasetError(WordfleetError):
    """The dataset has no usable text. The cause has already been logged."""


class DatasetLoader:
    def __init__(
        self,
        source: Path,
        cache_directory: Path,
        status: TrainerStatus,
        selection: readers.Selection | None = None,
        deletion_tracker: DeletionTracker | None = None,
    ) -> None:
        self.path, self._cache_directory = source, cache_directory
        self._status, self._selection = status, selection
        self._deletion_tracker = deletion_tracker
        self._dataset: LocalDataset | None = None
        self._lock = threading.Lock()
        self._logged_warnings: set[str] = set()
        self._retry_time = 0.0
        self._is_loaded = False

    def get_dataset(self) -> LocalDataset:
        """Return the dataset as of the last poll."""
        if self._dataset and self._is_loaded and not self._status.dataset_error:
            return self._dataset
        return self.refresh_dataset()

    def refresh_dataset(self) -> LocalDataset:
        """Synchronize and return the dataset, which is always the same object. Thread-safe."""
        with self._lock:
            if time.monotonic() >= self._retry_time:
                error_message = self._sync_dataset()
                error_message = error_message and escape_control_characters(error_message)
                if error_message and error_message != self._status.dataset_error:
                    log.error("%s", error_message)
                self._status.dataset_error = error_message
            elif self._dataset:
                with suppress(OSError):
                    self._dataset.purge_split_index()
            if self._status.dataset_error or not self._dataset:
                raise DatasetError(str(self._status.dataset_error))
            return self._dataset

    def record_training_read(self) -> None:
        if self._dataset:
            self._dataset.record_training_read()

    def wait_until_readable(self) -> None:
        """Also return after a deletion, which the aggregator must learn of."""
        while not self._try_refresh():
            if self._deletion_tracker and self._deletion_tracker.deletion_count:
                return
            time.sleep(_POLL_INTERVAL_SECONDS)

    @contextmanager
    def poll_in_background(self) -> Iterator[None]:
        """Refresh the dataset in a daemon thread, so that purges continue during a round."""
        stop_event = threading.Event()

        def poll_dataset() -> None:
            while not stop_event.wait(_POLL_INTERVAL_SECONDS):
                self._try_refresh()

        threading.Thread(target=poll_dataset, daemon=True).start()
        try:
            yield
        finally:
            stop_event.set()
            # Wait for a running sync: if interrupted, it loses the splits of the changed files.
            if self._lock.acquire(timeout=5):
                self._lock.release()

    def _try_refresh(self) -> bool:
        with suppress(DatasetError):
            self.refresh_dataset()
            return True
        return False

    def _sync_dataset(self) -> str | None:
        """Return an error message if no text is usable. It is exported, so it quotes no text."""
        try:
            dataset = self._dataset or LocalDataset(
                self.path,
                self._cache_directory,
                self._selection,
                load=False,
                deletion_tracker=self._deletion_tracker,
            )
            self._dataset = dataset
            dataset.sync_files()
        except Exception as error:
            self._retry_time = time.monotonic() + _RETRY_INTERVAL_SECONDS
            if isinstance(error, WordfleetError):
                return str(error)
            if isinstance(error, OSError):
                path = error.filename or self._cache_directory
                return f"{path}: {error.strerror}. Check its permissions and the free space."
            # The exception's message might quote the text.
            return f"Reading {self.path} failed with {type(error).__name__}. Check its files."
        if dataset.source_error:
            return dataset.source_error
        for warning in dataset.pop_warnings():
            if warning not in self._logged_warnings:
                log.warning("Skipped: %s", warning)
            self._logged_warnings.add(warning)
        problems, is_empty = dataset.problems, not any(dataset.words_by_split.values())
        if not problems:
            self._logged_warnings.clear()
            if is_empty and not self._is_loaded:
                log.warning("%s", readers.create_empty_corpus_error(self.path))
        self._is_loaded = True
        return problems[0] if problems and is_empty else None
