"""JSON Lines: one object per line, with a text and optionally an author and a time."""

import re
from collections.abc import Iterator

from wordfleet.readers.document import Document
from wordfleet.readers.formats import Format
from wordfleet.readers.message import Message

_OBJECT_START = re.compile(r'\s*\{[ \t]*"')


def read_messages(document: Document) -> Iterator[Message]:
    from wordfleet.readers.tabular import records

    return records.parse_records(records.read_json_lines(document), document)


def is_recognized(document: Document) -> bool:
    return bool(_OBJECT_START.match(document.head))


FORMAT = Format("jsonl", read_messages, is_recognized, (".jsonl", ".ndjson"), is_generic=True)
