"""Tracks a dataset's source files: their signatures, checksums and message hashes."""

import os
import time
import zlib
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from wordfleet import readers
from wordfleet.array_types import Array
from wordfleet.data.spool import HASH_MULTIPLIER, MessageSpool
from wordfleet.errors import WordfleetError
from wordfleet.readers import directories
from wordfleet.readers.file_reader import iter_file_readers
from wordfleet.readers.message import Message, split_long_message

# FAT's timestamps have this resolution, so a second write within it keeps a file's signature.
_TIMESTAMP_RESOLUTION_SECONDS = 2
_BLOCK_SIZE = 1 << 16


class SourceSignature(NamedTuple):
    size: int = 0
    mtime_ns: int = 0
    ctime_ns: int = 0
    inode: int = 0


class SourceScan(NamedTuple):
    """`unsupported_files` lists files of other formats. If `error` is set, no file is listed."""

    signatures: dict[Path, SourceSignature]
    unsupported_files: list[Path]
    error: str | None = None


@dataclass
class _TrackedFile:
    """`hashes` has an entry for each message. Until `settle_time`, `signature` may miss a write."""

    signature: SourceSignature
    checksum: int | None
    settle_time: float | None
    hashes: "array[int]" = field(default_factory=lambda: array("q"))
    problems: list[str] = field(default_factory=list)

    @classmethod
    def from_signature(cls, path: Path, signature: SourceSignature) -> Self:
        is_recent = abs(time.time() - signature.ctime_ns / 1e9) <= _TIMESTAMP_RESOLUTION_SECONDS
        settle_time = time.monotonic() + _TIMESTAMP_RESOLUTION_SECONDS if is_recent else None
        return cls(signature, _compute_checksum(path, signature.size), settle_time)


def scan_source(source: Path) -> SourceScan:
    scan = SourceScan({}, [])
    try:
        for path, skip_reason in directories.scan_directory(source):
            if skip_reason == directories.OTHER_FORMAT:
                scan.unsupported_files.append(path)
            if skip_reason:
                continue
            try:
                stat = path.stat()
            except FileNotFoundError:
                continue
            except OSError:
                scan.signatures[path] = SourceSignature()  # Reading the file reports the error.
                continue
            # A container's bind mount keeps a file readable after the host has unlinked it.
            if path == source and not stat.st_nlink:
                raise WordfleetError(
                    f"{path} was deleted or replaced after it was mounted. Restart the trainer."
                )
            scan.signatures[path] = SourceSignature(
                stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino
            )
    except WordfleetError as error:
        return SourceScan({}, [], str(error))
    except OSError as error:
        return SourceScan({}, [], f"Cannot read {source}: {error.strerror}. Check its permissions.")
    return scan


def read_last_change_time_ns(source: Path) -> int | None:
    """Return the latest ctime at or below `source`, or None if one cannot be read.

    Directories are included, because a deletion changes only the directory's timestamps.
    """
    paths = [source]
    for parent, directory_names, file_names in os.walk(source):
        paths += [Path(parent, name) for name in directory_names + file_names]
    try:
        return max(path.stat().st_ctime_ns for path in paths)
    except OSError:
        return None


class FileTracker:
    def __init__(self, source: Path, selection: readers.Selection) -> None:
        self._source, self._selection = source, selection
        self._files: dict[Path, _TrackedFile] = {}
        # These may name authors, so they are for this device's log only.
        self.warnings: list[str] = []

    @property
    def problems(self) -> list[str]:
        return [problem for file in self._files.values() for problem in file.problems]

    def drop_stale_files(self, signatures: dict[Path, SourceSignature]) -> bool:
        """Drop files that were deleted or changed other than by appending. Return True if any."""
        stale_paths = [
            path
            for path, file in self._files.items()
            if _is_stale(path, file, signatures.get(path))
        ]
        for path in stale_paths:
            del self._files[path]
        return bool(stale_paths)

    def has_removed_text(self, signatures: dict[Path, SourceSignature]) -> bool:
        """Return whether a file of `signatures` has since been deleted, or edited."""
        current_signatures = scan_source(self._source).signatures
        for path, signature in signatures.items():
            if not (current_signature := current_signatures.get(path)):
                return True
            if current_signature == signature:
                continue
            if file := self._files.get(path):
                if _compute_checksum(path, file.signature.size) != file.checksum:
                    return True
            elif (
                current_signature.inode != signature.inode
                or current_signature.size <= signature.size
            ):
                return True  # It has no checksum, and did not merely grow.
        return False

    def find_changed_files(
        self, signatures: dict[Path, SourceSignature]
    ) -> dict[Path, SourceSignature]:
        return {
            path: signature
            for path, signature in signatures.items()
            if path not in self._files or self._files[path].signature != signature
        }

    def read_changed_files(
        self,
        changed_files: dict[Path, SourceSignature],
        temporary_directory: Path,
        poll_for_removal: Callable[[], None],
    ) -> tuple[MessageSpool, Array]:
        """Parse `changed_files` in full. Return the messages that may be new, and their keys.

        A key identifies the nth occurrence of a text in a file, so two exports of one chat have
        the same keys. `poll_for_removal` is called for each message, and may raise to abort.
        """
        # Every checksum is computed first, so that an edit to a file not yet parsed is detected.
        previous_hashes = {}
        for path, signature in changed_files.items():
            poll_for_removal()
            if path in self._files:
                previous_hashes[path] = self._files[path].hashes
            self._files[path] = _TrackedFile.from_signature(path, signature)
        messages = (
            Message(f"{index} {message.author}", message.text, message.time)
            for index, path in enumerate(changed_files)
            for message in self._read_file(
                path, iter(previous_hashes.pop(path, ())), poll_for_removal
            )
        )
        spool = MessageSpool(messages, temporary_directory)
        file_indices = np.array([int(name.partition(" ")[0]) for name in spool.author_names], int)
        message_counts = np.bincount(
            file_indices[spool.author_indices], minlength=len(changed_files)
        )
        keys = (_compute_keys(self._files[path]) for path in changed_files)
        new_keys = (
            file_keys[len(file_keys) - message_count :]
            for file_keys, message_count in zip(keys, message_counts, strict=True)
        )
        return spool, np.concatenate([_NO_KEYS, *new_keys])

    def get_signatures(self) -> dict[Path, SourceSignature]:
        return {path: file.signature for path, file in self._files.items()}

    def get_file_keys(self, paths: list[Path]) -> Array:
        return np.concatenate([_compute_keys(self._files[path]) for path in paths])

    def get_keys(self) -> Array:
        """Return the sorted keys of every message in every file."""
        return np.sort(np.concatenate([_NO_KEYS, *map(_compute_keys, self._files.values())]))

    def _read_file(
        self, path: Path, previous_hashes: Iterator[int], poll_for_removal: Callable[[], None]
    ) -> Iterator[Message]:
        """Yield the messages starting at the first whose hash differs from `previous_hashes`."""
        file, is_unchanged = self._files[path], True
        for reader in iter_file_readers(path, self._source, self._selection, poll_for_removal):
            for message in reader:
                poll_for_removal()
                for text, _ in split_long_message(message.text):
                    file.hashes.append(text_hash := hash(text))
                    if not (
                        is_unchanged := is_unchanged and text_hash == next(previous_hashes, None)
                    ):
                        yield Message(message.author, text, message.time)
            if problem := reader.describe_problem(include_authors=False):
                file.problems.append(problem)
                # A parse error's local message may quote text, and the log outlives the file.
                self.warnings.append(str(reader.describe_problem(include_authors=not reader.error)))


_NO_KEYS = np.zeros(0, np.uint64)


def _is_stale(path: Path, file: _TrackedFile, signature: SourceSignature | None) -> bool:
    if signature is None:
        return True
    if file.settle_time is not None and time.monotonic() >= file.settle_time:
        file.settle_time = None
    elif signature == file.signature:
        return False
    return _compute_checksum(path, file.signature.size) != file.checksum


def _compute_keys(file: _TrackedFile) -> Array:
    hashes = np.array(file.hashes, np.int64).view(np.uint64)
    sort_indices = np.argsort(hashes, kind="stable")
    sorted_hashes, keys = hashes[sort_indices], np.empty_like(hashes)
    occurrence_numbers = np.arange(1, len(sort_indices) + 1) - np.searchsorted(
        sorted_hashes, sorted_hashes
    )
    keys[sort_indices] = sorted_hashes + occurrence_numbers.astype(np.uint64) * HASH_MULTIPLIER
    return keys


def _compute_checksum(path: Path, size: int) -> int | None:
    """Return the CRC-32 of the first `size` bytes, or None if they cannot be read."""
    checksum = 0
    try:
        with path.open("rb") as file:
            while size and (block := file.read(min(size, _BLOCK_SIZE))):
                checksum, size = zlib.crc32(block, checksum), size - len(block)
    except OSError:
        return None
    return None if size else checksum
