"""Hard-wrapped plain text, as in a book or from an old editor: each paragraph is a message."""

from collections.abc import Iterator
from itertools import pairwise

from wordfleet.readers.document import Document
from wordfleet.readers.formats import Format
from wordfleet.readers.message import Message

_WRAP_WIDTHS = range(50, 133)
# Manually wrapped or balanced lines may be this many characters shorter than the wrap width.
_WIDTH_TOLERANCE = 10
_MIN_WRAPPED_LINES, _MAX_PARAGRAPH_LINES = 3, 1000


def is_recognized(document: Document) -> bool:
    """Detect paragraphs separated by blank lines, with most lines wrapped mid-sentence."""
    if (
        document.suffix not in (".txt", ".text")
        or (wrap_width := _estimate_wrap_width(document)) not in _WRAP_WIDTHS
    ):
        return False
    lines = [line.rstrip() for line in document.head.strip().split("\n")]
    line_pairs = [(line, next_line) for line, next_line in pairwise(lines) if line and next_line]
    wrapped_count = sum(
        _is_wrapped(line, next_line, wrap_width) and line[-1] not in ".?!"
        for line, next_line in line_pairs
    )
    return "" in lines and wrapped_count >= max(_MIN_WRAPPED_LINES, 0.6 * len(line_pairs))


def read_messages(document: Document) -> Iterator[Message]:
    wrap_width, paragraph_lines = _estimate_wrap_width(document), list[str]()
    for _, line in document.lines():
        line = line.rstrip()
        if paragraph_lines and not (
            line
            and _is_wrapped(paragraph_lines[-1], line, wrap_width)
            and len(paragraph_lines) < _MAX_PARAGRAPH_LINES
        ):
            yield Message("", " ".join(map(str.lstrip, paragraph_lines)))
            paragraph_lines = []
        paragraph_lines += [line] if line else []
    if paragraph_lines:
        yield Message("", " ".join(map(str.lstrip, paragraph_lines)))


def _estimate_wrap_width(document: Document) -> int:
    """Return the 95th percentile of line length, since lines with a URL may be longer."""
    lengths = sorted(filter(None, (len(line.rstrip()) for line in document.head.split("\n"))))
    return lengths[len(lengths) * 19 // 20] if lengths else 0


def _is_wrapped(line: str, next_line: str, wrap_width: int) -> bool:
    return len(line) + 1 + len(next_line.split(None, 1)[0]) > wrap_width - _WIDTH_TOLERANCE


FORMAT = Format("text", read_messages, is_recognized, is_generic=True, anonymous=True)
