"""The messages that a deploy selected for one Pi, as JSON Lines that are read verbatim.

The generic JSON Lines reader would decode HTML and drop placeholders a second time.
"""

import json
from collections.abc import Iterable, Iterator

from wordfleet.errors import WordfleetError
from wordfleet.readers.document import Document
from wordfleet.readers.formats import Format
from wordfleet.readers.message import Message

_VERSION_KEY, _VERSION = "wordfleet_upload", 1


def encode_messages(messages: Iterable[Message]) -> Iterator[bytes]:
    """Yield one line per message. Authors become numbers, since splits only group by them."""
    author_numbers: dict[str, int] = {}
    for message in messages:
        author_number = author_numbers.setdefault(message.author, len(author_numbers) + 1)
        record = {
            _VERSION_KEY: _VERSION,
            "user": f"author {author_number}",
            "text": message.text,
            "time": message.time,
        }
        yield json.dumps(record, ensure_ascii=False).encode(errors="replace") + b"\n"


def read_messages(document: Document) -> Iterator[Message]:
    for line_number, line in document.lines():
        try:
            record = json.loads(line)
            if record[_VERSION_KEY] != _VERSION:
                raise ValueError(_VERSION_KEY)
            yield Message(record["user"], record["text"], record["time"])
        except (KeyError, TypeError, ValueError) as error:
            raise WordfleetError(
                f"Line {line_number} of {document.name} is not a version {_VERSION} upload "
                "record. Run `wordfleet fleet deploy` again."
            ) from error


FORMAT = Format(
    "upload", read_messages, lambda document: document.head.startswith(f'{{"{_VERSION_KEY}":')
)
