"""JSON: the records of JSON Lines, in an array, in a list under a key, or on several lines."""

import re
from collections.abc import Iterator
from typing import Any

from wordfleet.readers.document import Document
from wordfleet.readers.formats import Format
from wordfleet.readers.message import Message

_DOCUMENT_START = re.compile(r'\s*(?:\[\s*\{\s*"|\{[ \t]*\n\s*")')
_OBJECT_START = re.compile(r'\s*(?:\[\s*)?\{\s*"')
_OBJECT_LIST = re.compile(r'"(\w{1,40})"\s*:\s*\[\s*\{')


def read_messages(document: Document) -> Iterator[Message]:
    from wordfleet.readers.tabular import records

    return records.parse_records(records.read_json_arrays(document), document)


def is_recognized(document: Document) -> bool:
    """An object on one line is JSON Lines, unless it may be a container for a list of records."""
    if _DOCUMENT_START.match(head := document.head):
        return True
    first_line, _, remainder = head.strip().partition("\n")
    list_keys = _OBJECT_LIST.findall(first_line) if first_line.startswith("{") else []
    return bool(list_keys) and (not remainder or "messages" in list_keys)


def has_keys(document: Document, *keys: str) -> bool:
    """Whether `document` is JSON whose head has all of `keys`."""
    head = document.head
    return bool(_OBJECT_START.match(head)) and all(re.search(rf'"{key}"\s*:', head) for key in keys)


def read_objects(document: Document) -> Iterator[dict[str, Any]]:
    """Yield the records of a file that is JSON or JSON Lines, without bare values."""
    from wordfleet.readers.tabular.json_records import stream_records

    return (record for record in stream_records(document) if isinstance(record, dict))


FORMAT = Format("json", read_messages, is_recognized, (".json",), is_generic=True)
