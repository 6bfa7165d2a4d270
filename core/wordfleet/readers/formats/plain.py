"""Plain text: each line is a message."""

from collections.abc import Iterator

from wordfleet.readers.document import Document
from wordfleet.readers.formats import Format
from wordfleet.readers.message import Message


def read_messages(document: Document) -> Iterator[Message]:
    for _, line in document.lines():
        if line := line.strip():
            yield Message("", line)


FORMAT = Format("text", read_messages, suffixes=(".txt", ".text", ""), anonymous=True)
