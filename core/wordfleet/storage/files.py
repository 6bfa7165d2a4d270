"""Atomic file writes, and JSON files that carry a format version."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from wordfleet.errors import WordfleetError


def expand_user_path(path: str | os.PathLike[str]) -> Path:
    """Expand `~` to the home directory. Unlike `Path.expanduser`, accept a name like `~notes`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def write_atomically(path: Path, content: bytes, mode: int = 0o666) -> None:
    with replace_atomically(path, mode) as temporary_path:
        temporary_path.write_bytes(content)


@contextmanager
def replace_atomically(
    path: Path, mode: int = 0o666, backup_path: Path | None = None
) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` on exit.

    After a crash or a full disk, `path` is either the old file or the new one. If `backup_path` is
    given, the old file is moved there first, so a crash may leave no file at `path`.
    """
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with _translate_write_errors(path):
            temporary_path.touch(mode)
            permissions = temporary_path.stat().st_mode
            yield temporary_path
            # The writer may have replaced the file with one that only its owner can read.
            temporary_path.chmod(permissions)
            _fsync_path(temporary_path)
            if backup_path and path.exists():
                path.replace(backup_path)
            temporary_path.replace(path)
            _fsync_path(path.parent)
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def append_bytes(path: Path, content: bytes) -> None:
    """Append `content` to `path`. A crash or a full disk may leave a partial write."""
    with _translate_write_errors(path):
        with path.open("ab") as file:
            file.write(content)
        _fsync_path(path)


@contextmanager
def _translate_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WordfleetError(
            f"Can't write {path}: {error.strerror or error}. "
            "Check the directory's space and permissions."
        ) from error


def _fsync_path(path: Path) -> None:
    """Flush `path` to disk, so that the order of writes is preserved after a power failure."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_json(path: Path, version: int, data: Mapping[str, Any]) -> None:
    write_atomically(path, json.dumps({"format": version, **data}, indent=1).encode() + b"\n")


def read_json(path: Path, version: int) -> dict[str, Any]:
    try:
        data: dict[str, Any] = json.loads(path.read_bytes())
        check_version(path, data, version)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise create_corrupt_file_error(path) from error
    return data


def check_version(path: Path, data: dict[str, Any], version: int) -> None:
    """Pop the "format" key from `data`, and raise if it is newer than `version`."""
    if data.pop("format") > version:
        raise WordfleetError(f"{path} was written by a newer wordfleet. Upgrade to open it.")


def create_corrupt_file_error(path: Path) -> WordfleetError:
    return WordfleetError(f"{path} is damaged or isn't wordfleet's. Restore it from a copy.")
