"""Reads plain, compressed and zip files in blocks, with a limit on the expansion ratio."""

import io
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import IO, TYPE_CHECKING, Any

from wordfleet.errors import WordfleetError

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

BLOCK_BYTES = 1 << 16
_MAX_READ_AHEAD_BYTES = 1 << 13
# Text compresses by a factor of 3 to 15, and LEAF's sliding windows by about 50.
_MAX_EXPANSION_RATIO, _EXPANSION_MARGIN_BYTES = 200, 32 << 20
_CODEC_BY_SUFFIX = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "zstd"}


def get_content_suffix(name: str) -> str:
    """Return the suffix without any compression suffix: `.jsonl` for `A.JSONL.GZ`."""
    path = PurePosixPath(name.lower())
    return (path.with_suffix("") if path.suffix in _CODEC_BY_SUFFIX else path).suffix


def is_compressed(name: str) -> bool:
    return PurePosixPath(name.lower()).suffix in (*_CODEC_BY_SUFFIX, ".zip")


def read_blocks(path: Path) -> Iterator[bytes]:
    with _translate_read_errors(str(path)), _ExpansionLimitedFile(path) as file:
        yield from file.limit_expansion(_iter_decompressed_blocks(file, path.name))


class ZipArchive:
    def __init__(self, path: Path) -> None:
        self._path = path

    def __enter__(self) -> "ZipArchive":
        import zipfile

        with _translate_read_errors(str(self._path)):
            self._file = _ExpansionLimitedFile(self._path)
            try:
                self._zip: ZipFile = zipfile.ZipFile(self._file)
            except BaseException:
                self._file.close()
                raise
        self.members = {
            info.filename.replace("\\", "/"): info
            for info in sorted(self._zip.infolist(), key=lambda info: info.filename)
            if not info.is_dir()
        }
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def read_blocks(self, member: "ZipInfo") -> Iterator[bytes]:
        name = f"{self._path}/{member.filename}"
        if member.flag_bits & 1:
            raise WordfleetError(f"{name} has a password. Unpack the zip file first.")
        # For the other methods, `zipfile` does not limit the decompressed size of a read.
        if member.compress_type not in (0, zlib.DEFLATED):
            raise WordfleetError(f"{name} is not stored or deflated. Unpack the zip file first.")
        with _translate_read_errors(name), self._zip.open(member) as file:
            yield from self._file.limit_expansion(_iter_decompressed_blocks(file, member.filename))


class _ExpansionLimitedFile(io.FileIO):
    """A file that compares the decompressed byte count with the number of bytes read."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._file_size, self._compressed_bytes, self._decompressed_bytes = (
            path.stat().st_size,
            0,
            0,
        )

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        self._compressed_bytes = min(self._compressed_bytes + len(data), self._file_size)
        return data

    def limit_expansion(self, source: Iterator[bytes]) -> Iterator[bytes]:
        """Yield the blocks of `source`, and raise if they exceed the expansion limit.

        Blocks above the ratio are buffered, so that the error is raised before they are parsed.
        """
        pending_blocks: deque[bytes] = deque()
        for block in source:
            self._decompressed_bytes += len(block)
            pending_blocks.append(block)
            if (
                excess := self._decompressed_bytes - _MAX_EXPANSION_RATIO * self._compressed_bytes
            ) > _EXPANSION_MARGIN_BYTES:
                raise _create_expansion_error(str(self.name), "unpack it first")
            while pending_blocks and excess <= 0:
                yield pending_blocks.popleft()
        yield from pending_blocks


class _ShortReadFile(io.RawIOBase):
    """Limits a decompressor's read-ahead, which `_ExpansionLimitedFile` counts as consumed.

    Since Python 3.12, `gzip` reads 128 KiB at a time, which would admit 26 MB of any content.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def read(self, size: int = -1, /) -> bytes:
        return self._file.read(min(size, _MAX_READ_AHEAD_BYTES))


def check_expansion(name: str, compressed_size: int, decompressed_size: int) -> None:
    """Raise if the `decompressed_size` of `name` exceeds the limit for its `compressed_size`."""
    if decompressed_size - _MAX_EXPANSION_RATIO * compressed_size > _EXPANSION_MARGIN_BYTES:
        raise _create_expansion_error(name, "save it as plain text")


def _create_expansion_error(name: str, fix: str) -> WordfleetError:
    return WordfleetError(
        f"{name} decompresses to over {_MAX_EXPANSION_RATIO} times its size, which is the limit. "
        f"If you trust it, {fix}."
    )


def _iter_decompressed_blocks(file: IO[bytes], name: str) -> Iterator[bytes]:
    codec = _CODEC_BY_SUFFIX.get(PurePosixPath(name.lower()).suffix)
    if codec == "zstd":
        yield from _iter_zstd_blocks(file)
        return
    stream = import_module(codec).open(_ShortReadFile(file)) if codec else file
    while block := stream.read(BLOCK_BYTES):
        yield block


def _iter_zstd_blocks(file: IO[bytes]) -> Iterator[bytes]:
    """Decompress frame by frame, because `zstandard`'s file object does not detect truncation."""
    import zstandard

    decompressor = zstandard.ZstdDecompressor(max_window_size=1 << 31)  # Pushshift's window.
    frame: Any = None
    while compressed := file.read(256):  # 256 bytes decompress to at most 8 MB.
        while compressed:
            frame = decompressor.decompressobj() if frame is None or frame.eof else frame
            block = frame.decompress(compressed)
            yield from (
                block[offset : offset + BLOCK_BYTES] for offset in range(0, len(block), BLOCK_BYTES)
            )
            compressed = frame.unused_data if frame.eof else b""
    if frame and not frame.eof:
        raise EOFError


@contextmanager
def _translate_read_errors(name: str) -> Iterator[None]:
    try:
        yield
    except WordfleetError:
        raise
    except Exception as error:  # Each decompressor has its own exception types.
        if isinstance(error, OSError) and error.strerror:
            message = f"Can't read {name}: {error.strerror}. Check its permissions."
        elif isinstance(error, MemoryError) or "alloc" in str(error).lower():
            message = f"{name} takes more memory to unpack than there is. Unpack it elsewhere."
        else:
            codec = _CODEC_BY_SUFFIX.get(PurePosixPath(name.lower()).suffix, "zip")
            message = f"{name} is not a complete {codec} file. Copy it again."
        raise WordfleetError(message) from error
