"""OpenDocument text documents: the paragraphs are read as the lines of a text file."""

from collections.abc import Iterator

from wordfleet.readers.document import Document
from wordfleet.readers.formats import Format, read_extracted_text
from wordfleet.readers.message import Message


def read_messages(document: Document) -> Iterator[Message]:
    from wordfleet.readers.office import container, odt_text

    with container.open_text(document, odt_text.read_paragraphs) as text:
        yield from read_extracted_text(document, text)


def is_recognized(document: Document) -> bool:
    return document.suffix == ".odt"


FORMAT = Format("odt", read_messages, is_recognized, (".odt",))
