"""Any other conversation in a text file: a chat log or export, or a chat that was pasted."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from wordfleet.errors import WordfleetError
from wordfleet.readers.document import Document
from wordfleet.readers.formats import Format
from wordfleet.readers.message import Message

if TYPE_CHECKING:
    from wordfleet.readers.conversation.detection import Exchange

_SUFFIXES = ("", ".txt", ".text", ".md", ".markdown", ".log")
# Non-blank lines that are analyzed together. Consecutive windows overlap.
_WINDOW_LINES, _OVERLAP_LINES = 1000, 50
_MAX_RETAINED_LINE_LENGTH = 400
# A file with this many lines outside its conversations, and no fewer than inside, is notes.
_MIN_PROSE_LINES = 12


def is_recognized(document: Document) -> bool:
    """Return whether `document` is a conversation. In notes, exclude any pasted conversation."""
    if document.suffix not in _SUFFIXES:
        return False
    for window_index, conversations in enumerate(_scan_windows(document)):
        ranges = [conversation.get_line_range() for conversation in conversations]
        if conversations and not window_index:
            lines = conversations[0].lines
            prose_count = sum(
                not any(line.number in line_range for line_range in ranges) for line in lines
            )
            if prose_count < max(_MIN_PROSE_LINES, len(lines) / 2):
                return _is_readable(conversations) or not document.selection.everyone
        if document.selection.everyone:
            break
        document.excluded_ranges += ranges
    return False


def read_messages(document: Document) -> Iterator[Message]:
    from wordfleet.readers.conversation.messages import read_conversation

    conversations = next(_scan_windows(document))
    if not _is_readable(conversations):
        raise WordfleetError(
            f"{document.name} looks like a conversation, but its speakers can't be told apart. "
            'Start each message with "Name: ", or read all of it with --everyone.'
        )
    layouts = [conversation.layout for conversation in conversations]
    return read_conversation(document, layouts[0], set(layouts[1:]))


def _is_readable(conversations: list["Exchange"]) -> bool:
    """Return whether the best layout, and each that matches as many headers, has readable names."""
    best = conversations[0]
    return best.has_readable_names and all(
        other.has_readable_names
        for other in conversations
        if other.recurring_count >= best.recurring_count and other.has_separate_header_lines
    )


def _scan_windows(document: Document) -> Iterator[list["Exchange"]]:
    """Yield the conversations in each window of lines."""
    from wordfleet.readers.conversation.detection import find_conversations
    from wordfleet.readers.conversation.headers import parse_lines

    lines = (line for line in parse_lines(_iter_shortened_lines(document)) if line.text)
    window = list(islice(lines, _WINDOW_LINES))
    while True:
        yield find_conversations(window, document.selection)
        if not (new_lines := list(islice(lines, _WINDOW_LINES - _OVERLAP_LINES))):
            return
        window = window[-_OVERLAP_LINES:] + new_lines


def _iter_shortened_lines(document: Document) -> Iterator[tuple[int, str]]:
    """Yield the lines without the middle of long ones, and without Markdown's fenced code."""
    is_in_code, half_length = False, _MAX_RETAINED_LINE_LENGTH // 2
    for line_number, line in document.preview_lines():
        if line.startswith("```") and document.suffix in (".md", ".markdown"):
            is_in_code = not is_in_code
        elif not is_in_code:
            yield (
                line_number,
                line if len(line) <= 2 * half_length else line[:half_length] + line[-half_length:],
            )


FORMAT = Format("transcript", read_messages, is_recognized, is_generic=True, private=True)
