"""Temporary files with no directory entry, which the kernel frees however the process ends."""

import tempfile
import weakref
from contextlib import suppress
from pathlib import Path
from typing import IO


class UnnamedFiles:
    """`close_all` closes every open file, and also runs on garbage collection."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._open_files: list[IO[bytes]] = []
        self.close_all = weakref.finalize(self, _close_files, self._open_files)

    def create_file(self) -> IO[bytes]:
        self._open_files.append(tempfile.TemporaryFile(dir=self._directory))  # noqa: SIM115
        return self._open_files[-1]

    def close_file(self, file: IO[bytes]) -> None:
        self._open_files.remove(file)
        _close_files([file])


def _close_files(files: list[IO[bytes]]) -> None:
    for file in files:
        with suppress(OSError):  # On a full disk the flush fails, but the descriptor is closed.
            file.close()
