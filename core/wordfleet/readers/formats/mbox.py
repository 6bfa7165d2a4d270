"""Mailboxes, as Gmail's Takeout, Thunderbird, Apple Mail and list archives write them."""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, groupby, pairwise
from operator import itemgetter

from wordfleet.errors import WordfleetError
from wordfleet.readers.document import MAX_LINE_LENGTH, Document
from wordfleet.readers.formats import Format
from wordfleet.readers.message import Message

_SEPARATOR = re.compile(rb"From (?:.{0,300}\d:\d\d|-?\s*$)")
_FIELD = re.compile(rb"[A-Za-z][\w-]*:")
_ESCAPED_FROM_LINE = re.compile(rb">+From ")
_SENDER_FIELD = re.compile("^From:", re.MULTILINE)
_CHAT_FIELDS = {"from", "to", "date", "time", "type", "sent"}
_LEADING_HEADERS = re.compile(r"\s*(?:From .*\n)?((?:[A-Za-z][\w-]*:.*\n(?:[ \t].*\n)*)+)")


def read_messages(document: Document) -> Iterator[Message]:
    from wordfleet.readers.mail import parser

    if "\0" in document.head[:100]:
        raise document.create_encoding_error()
    if document.head.strip() and not _LEADING_HEADERS.match(document.head):
        raise WordfleetError(f"{document.name} doesn't begin with a mail. Export it again as mbox.")
    for _, group in groupby(_index_lines(document), itemgetter(0)):
        if message := parser.parse_email(map(itemgetter(1), group), document):
            yield message


def _index_lines(document: Document) -> Iterator[tuple[int, bytes]]:
    """Yield each line with the index of its mail.

    Python's mailbox module needs a seekable file, and splits at any line that starts with "From ".
    """
    lines = iter(partial(document.open_stream().readline, MAX_LINE_LENGTH), b"")
    first_line = next(lines, b"").removeprefix(codecs.BOM_UTF8)
    if b"\r" in first_line.strip():
        raise WordfleetError(f"{document.name} has CR line endings. Convert them to LF.")
    mail_index, has_content = 0, False
    for line, next_line in pairwise(chain([first_line], lines, [b""])):
        if len(line) == MAX_LINE_LENGTH:
            raise document.create_length_error("A line")
        if line.startswith(b"From ") and _SEPARATOR.match(line) and _FIELD.match(next_line):
            mail_index += 1
        elif has_content := has_content or bool(line.strip()):
            yield (
                mail_index,
                line[1:] if line[:1] == b">" and _ESCAPED_FROM_LINE.match(line) else line,
            )


def is_recognized(document: Document) -> bool:
    if not (header_match := _LEADING_HEADERS.match(document.head)):
        return False
    fields = set(re.findall(r"^[\w-]+", header_match[1].lower(), re.MULTILINE))
    # A chat export may have a "From" field too, but a mail has an address or a separator line.
    is_chat = fields <= _CHAT_FIELDS and len(_SENDER_FIELD.findall(document.head)) > 1
    is_mail = (
        header_match[0].lstrip().startswith("From ")
        or document.suffix in FORMAT.suffixes
        or ("@" in header_match[0] and not is_chat)
    )
    return is_mail and "from" in fields and bool(fields & {"date", "subject", "to", "message-id"})


FORMAT = Format("mbox", read_messages, is_recognized, (".mbox", ".mbx", ".eml"), private=True)
