"""Signal Desktop's message objects, as `sigtop export-messages -f json` writes them."""

import re
from collections.abc import Iterator
from typing import Any

from wordfleet.readers.document import Document
from wordfleet.readers.formats import Format, json_array
from wordfleet.readers.message import UNNAMED_AUTHOR, Message

_DIRECTION = re.compile(r'"type"\s*:\s*"(?:incoming|outgoing)"')
_SOURCE_KEYS = ("source", "sourceServiceId", "sourceUuid")


def read_messages(document: Document) -> Iterator[Message]:
    from wordfleet.readers.tabular import records

    return records.parse_records(_convert_records(document), document)


def _convert_records(document: Document) -> Iterator[dict[str, Any]]:
    """An outgoing message's sender is "You", as in sigtop's text format."""
    for record in json_array.read_objects(document):
        if (direction := record.get("type")) not in ("incoming", "outgoing"):
            document.skip("system lines")
            continue
        source = next((record[key] for key in _SOURCE_KEYS if record.get(key)), UNNAMED_AUTHOR)
        is_outgoing = direction == "outgoing"
        yield {
            "sender": {"name": "You", "nickname": "Me"} if is_outgoing else source,
            "type": direction,
            "body": record.get("body"),
            "sent_at": record.get("sent_at"),
        }


def is_recognized(document: Document) -> bool:
    has_keys = json_array.has_keys(document, "conversationId", "sent_at")
    return has_keys and bool(_DIRECTION.search(document.head))


FORMAT = Format("signal", read_messages, is_recognized, private=True)
