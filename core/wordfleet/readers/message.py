"""The `Message` type that every reader yields, and helpers that the readers share."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from wordfleet.readers import archives
from wordfleet.readers.document import Document

# The author of a message that has no name, in a file whose other messages do.
UNNAMED_AUTHOR = "(unnamed)"
# A table's columns are checked after this many rows, and again after its last row.
SAMPLE_ROW_COUNT = 200
# A longer message is split into segments, so that text with no line breaks can be held out too.
_MAX_MESSAGE_WORDS = 1000
_SEGMENT_PATTERN = re.compile(r"\S+(?:\s+\S+){0,99}")


class Message(NamedTuple):
    """One message. `time` is used only for ordering. `aliases` are the author's other names.

    `account_id` identifies the author's account, where `author` is a name that others may share.
    """

    author: str
    text: str
    time: float | None = None
    aliases: tuple[str, ...] = ()
    account_id: str = ""


def split_long_message(text: str) -> Iterator[tuple[str, list[str]]]:
    """Yield `text`, in segments if it is too long, each with its whitespace-delimited chunks."""
    if len(chunks := text.split(None, _MAX_MESSAGE_WORDS)) <= _MAX_MESSAGE_WORDS:
        yield text, chunks
        return
    for match in _SEGMENT_PATTERN.finditer(text):
        chunks = match[0].split()
        yield " ".join(chunks), chunks


def parse_timestamp(value: object) -> float | None:
    """Parse Unix time or ISO 8601. Other date formats are ambiguous, and return None."""
    if value is None:
        return None
    try:
        timestamp = float(value)  # type: ignore[arg-type]
    except (TypeError, OverflowError):
        return None
    except ValueError:
        try:
            parsed_time = datetime.fromisoformat(str(value).strip())
        except ValueError:
            return None
        return parsed_time.replace(tzinfo=parsed_time.tzinfo or UTC).timestamp()
    if abs(timestamp) < 1e11:
        return timestamp
    return timestamp / 1000 if abs(timestamp) < 1e20 else None  # Milliseconds; None for NaN.


def read_nonempty_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the line number and stripped text of each non-blank line in `path`."""
    for line_number, line in Document(str(path), archives.read_blocks(path)).lines():
        if line := line.strip():
            yield line_number, line
