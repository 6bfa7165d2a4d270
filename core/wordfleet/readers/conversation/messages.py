"""Splitting a conversation into its speakers' messages, once its layout is known."""

import re
from collections.abc import Collection, Iterator

from wordfleet.readers.conversation.headers import Header, Layout, Line, Order, parse_lines
from wordfleet.readers.conversation.labels import is_label, is_proper_name
from wordfleet.readers.document import MAX_LINE_LENGTH, Document
from wordfleet.readers.message import Message
from wordfleet.readers.parsers.whatsapp_body import extract_user_text
from wordfleet.readers.tabular.record_text import extract_authored_text

_ACCOUNT = re.compile(r"(.+?) [(<](\+?[\d ()-]{7,20}|\S+@\S+)[)>]")
_FIELD = re.compile(r"\W{0,2}([^\W\d][\w -]{0,20}?)\W{0,2} ?[:：=]\W{0,2}?(?:\s+|$)")
_TEXT_FIELDS = frozenset(("message", "text", "body", "content", "msg", "nachricht", "mensaje"))
# From such a line on, the message is a program's or another person's.
_MESSAGE_END = re.compile(
    r"\{[\w ]+\}$|https?://\S+$|"  # An embed, or a link whose preview follows.
    r"(?:Tapbacks|Reactions|Attachments?|Stickers?|Reaction|Quote|Replying to)\b.{0,40}:|"
    r"[-=_]{3,}|(?:\*{1,3}|-!-|<--|-->) |\[?Forwarded\b|```|From: "
)
_METADATA_LINE = re.compile(
    r"\[In reply to .*\]|\d+ (?:repl(?:y|ies)|reactions?)\b.{0,40}|\(?[Ee]dited\)?|"
    r"(?:Read|Delivered|Seen)(?: (?:by|at) .{1,60})?|"
    r"This message responded to an earlier message\.|"
    r"(?:Loved|Liked|Disliked|Laughed|Emphasized|Questioned) by .{1,60}|"
    r"Sent with \w+(?: \w+)?|(?:Reacted|Replying) to \".*|\[[^][]{1,20}\]|.{1,40}님이 .*니다\.|"
    r"!?\[[^][]*\]\([^()]*\)|\S*/\S*\.\w{2,5}"
)
_TRAILING_METADATA = re.compile(r" \(edited\)$")


def read_conversation(
    document: Document, layout: Layout, other_layouts: Collection[Layout]
) -> Iterator[Message]:
    """Yield each line that a speaker typed. Lines of unknown authorship are counted and skipped.

    Only headers of `layout` name an author. One of `other_layouts` ends the message before it.
    """
    author, message_lines, length, is_in_fields = "", list[str](), 0, False
    for line in parse_lines(document.lines()):
        is_awaiting_text = bool(author and not message_lines)
        header = next((header for header in line.headers if header.layout == layout), None)
        if header and not (is_awaiting_text and _is_first_text_line(header)):
            yield from _extract_messages(author, message_lines, document)
            author, message_lines, length = header.name, [], 0
            is_in_fields, text = layout.order is Order.SENDER_FIELD, header.text
        elif is_in_fields and (field := _FIELD.match(line.text)):
            is_in_fields = field[1].casefold() not in _TEXT_FIELDS
            text = "" if is_in_fields else line.text[field.end() :]
        elif is_awaiting_text and line.is_only_time:
            text = ""
        elif is_awaiting_text and line.starts_with_time and _has_name_above_time(line, layout):
            text = line.text_after_time
        elif _is_boundary(line, layout, other_layouts, is_awaiting_text):
            yield from _extract_messages(author, message_lines, document)
            author, message_lines, text = "", [], line.text
        else:
            is_in_fields, text = False, line.text
        if text and not author:
            document.skip("system lines")
        elif text:
            if (length := length + len(text) + 32) > MAX_LINE_LENGTH:
                raise document.create_length_error(f"The message at line {line.number}")
            message_lines.append(text)
    yield from _extract_messages(author, message_lines, document)


def _is_first_text_line(header: Header) -> bool:
    """Return whether a line directly after a header is the message, as "see you at 10:30" is."""
    if header.layout.order is Order.SENDER_FIELD:
        return True  # A second sender field in one block, such as "Name" after "From".
    return is_label(header.name) and not (header.timestamp and is_proper_name(header.name))


def _has_name_above_time(line: Line, layout: Layout) -> bool:
    """Return whether `line` is the time and the text of a message whose name is above it."""
    return layout.order in (Order.NAME_LINE, Order.NAME_TEXT) and not any(
        header.layout.separator and is_proper_name(header.name) for header in line.headers
    )


def _is_boundary(
    line: Line, layout: Layout, other_layouts: Collection[Layout], is_awaiting_text: bool
) -> bool:
    """Return whether `line` is a notice, a divider, or a header that does not fit `layout`."""
    if line.text.startswith(">") and not layout.is_quoted:
        return False  # A quotation, which `_extract_messages` removes.
    if layout.order is Order.SENDER_FIELD and not is_awaiting_text and _FIELD.match(line.text):
        return True  # The next block may have other fields before its sender.
    return line.starts_with_time or any(
        not header.layout.is_quoted
        and not (is_awaiting_text and header.layout.order is Order.NAME_LINE)
        and not is_label(header.name)
        and (header.layout in other_layouts or (header.timestamp and is_proper_name(header.name)))
        for header in line.headers
    )


def _extract_messages(author: str, lines: list[str], document: Document) -> Iterator[Message]:
    typed_lines = []
    for line in lines:
        if _MESSAGE_END.match(line):
            document.skip("system lines")
            break
        if _METADATA_LINE.fullmatch(line):
            document.skip("system lines")
        else:
            typed_lines.append(_TRAILING_METADATA.sub("", line))
    if not typed_lines:
        return
    text = extract_authored_text(
        extract_user_text("\n".join(typed_lines), False, document), document
    )
    account = _ACCOUNT.fullmatch(author)
    for line in filter(None, map(str.strip, text.split("\n"))):
        if account:
            yield Message(account[1], line, None, (account[2],), account[2])
        else:  # IRC marks an operator's name with "@".
            yield Message(author, line, None, (author[1:],) if author[0] == "@" else ())
