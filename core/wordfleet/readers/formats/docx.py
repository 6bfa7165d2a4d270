"""Word documents: the paragraphs are read as the lines of a text file."""

from collections.abc import Iterator

from wordfleet.readers.document import Document
from wordfleet.readers.formats import Format
from wordfleet.readers.message import Message


def read(document: Document) -> Iterator[Message]:
    from wordfleet.readers import docx_text, office

    return office.read_messages(document, docx_text.read_paragraphs)


def recognises(document: Document) -> bool:
    return document.suffix == ".docx"


FORMAT = Format("docx", read, recognises, (".docx",))
