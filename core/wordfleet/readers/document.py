"""The input of a format reader: one file, or one member of a zip archive."""

import io
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain
from pathlib import PurePosixPath
from typing import Any

from wordfleet.errors import WordfleetError
from wordfleet.readers import archives
from wordfleet.readers.selection import EVERYONE, Selection

# In characters. It also limits any other value that a reader must buffer completely.
MAX_LINE_LENGTH = 1 << 23
MAX_NESTING_DEPTH = 100
HEAD_BYTES = 1 << 16


class Document:
    """A stream that can be consumed once, by `iter_blocks`, `open_stream` or `lines`."""

    def __init__(
        self,
        name: str,
        blocks: Iterator[bytes],
        selection: Selection = EVERYONE,
        relative_path: str = "",
        reopen: Callable[[], Iterator[bytes]] | None = None,
    ) -> None:
        """`name` is for error messages, and `relative_path` is the path inside the corpus.

        `reopen` returns the same blocks again, for `preview_lines`.
        """
        self.name, self.selection = name, selection
        self.relative_path = PurePosixPath(relative_path)
        self.suffix = archives.get_content_suffix(name)
        self.private = False
        self.skipped_counts: Counter[str] = Counter()
        # Line numbers of conversations pasted into notes, which `lines` yields as blank.
        self.excluded_ranges: list[range] = []
        self._blocks, self._reopen = blocks, reopen

    @cached_property
    def head(self) -> str:
        """The first `HEAD_BYTES` bytes as text, for format detection."""
        text = self._initial_bytes[:HEAD_BYTES].decode("utf-8-sig", "replace")
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def iter_blocks(self) -> Iterator[bytes]:
        return chain([self._initial_bytes], self._blocks)

    def open_stream(self) -> io.BufferedReader:
        return io.BufferedReader(_BlockStream(self.iter_blocks()), archives.BLOCK_BYTES)

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yield each line number and line, including its line break."""
        file = io.TextIOWrapper(self.open_stream(), "utf-8-sig")
        ranges = sorted(self.excluded_ranges, key=lambda line_range: line_range.start, reverse=True)
        try:
            for line_number, line in enumerate(
                iter(partial(file.readline, MAX_LINE_LENGTH), ""), 1
            ):
                if "\0" in line:
                    raise (
                        self.create_encoding_error()
                        if line_number == 1
                        else self._create_nul_error(line_number)
                    )
                if len(line) == MAX_LINE_LENGTH:
                    raise self.create_length_error(f"Line {line_number}")
                while ranges and ranges[-1].stop <= line_number:
                    ranges.pop()
                if ranges and line_number in ranges[-1] and not line.isspace():
                    self.skip("lines in or after a pasted conversation")
                    line = "\n"
                yield line_number, line
        except UnicodeError as error:
            raise self.create_encoding_error() from error

    def preview_lines(self) -> Iterator[tuple[int, str]]:
        """Yield what `lines` would, without consuming it. With no `reopen`, yield only `head`."""
        if not self._reopen:
            yield from enumerate(self.head.split("\n"), 1)
            return
        with suppress(WordfleetError):  # `lines` stops at the same error, and reports it.
            yield from Document(self.name, self._reopen()).lines()

    def skip(self, category: str) -> None:
        """Count one skipped item. `category` is a plural noun, such as "system lines"."""
        self.skipped_counts[category] += 1

    def is_author_selected(self, *names: str) -> bool:
        """Return whether the selection includes the author with these `names`."""
        if self.selection.owner:
            return self.selection.is_owner(*names)
        return self.selection.everyone or not self.private

    def create_encoding_error(self) -> WordfleetError:
        return WordfleetError(f"{self.name} is not UTF-8 text. Save it as UTF-8.")

    def create_length_error(self, subject: str, limit: int = MAX_LINE_LENGTH) -> WordfleetError:
        return WordfleetError(
            f"{subject} of {self.name} is over {limit:,} characters. Break it into shorter ones."
        )

    def create_nesting_error(self) -> WordfleetError:
        return WordfleetError(
            f"{self.name} is nested over {MAX_NESTING_DEPTH} levels deep. Export it again."
        )

    def _create_nul_error(self, line_number: int) -> WordfleetError:
        return WordfleetError(
            f"Line {line_number} of {self.name} has a NUL character, as a power cut can leave. "
            "Delete it."
        )

    @cached_property
    def _initial_bytes(self) -> bytes:
        buffer = bytearray()
        while len(buffer) < HEAD_BYTES and (block := next(self._blocks, None)) is not None:
            buffer += block
        return bytes(buffer)


class _BlockStream(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._remaining = filter(None, blocks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._remaining = self._remaining or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(self._remaining))
        buffer[:size], self._remaining = self._remaining[:size], self._remaining[size:]
        return size
