"""The format readers. Each module in this package defines a `FORMAT`, found automatically."""

import pkgutil
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib import import_module

from wordfleet.readers.document import Document
from wordfleet.readers.message import Message


@dataclass(frozen=True)
class Format:
    """A file format. All format modules are always imported, so import parsers inside `read`."""

    name: str
    read: Callable[[Document], Iterator[Message]]
    # Detection by content precedes the suffix, so that a renamed chat is never read as prose.
    recognises: Callable[[Document], bool] = lambda _: False
    # The fallback for a file that no format recognizes by content.
    suffixes: tuple[str, ...] = ()
    # Other formats are special cases of this one, and are tried before it.
    is_generic: bool = False
    # A chat or mailbox, which is read only if the selection has `owner` or `everyone`.
    private: bool = False
    # The format has no author field.
    anonymous: bool = False
    # Given a directory's name and entries, returns the attachments, which may be by any author.
    find_attachments: Callable[[str, Collection[str]], Iterable[str]] = (
        lambda _directory_name, _names: ()
    )


@cache
def load_formats() -> list[Format]:
    modules = (
        import_module(f"{__name__}.{module_info.name}")
        for module_info in pkgutil.iter_modules(__path__)
    )
    return sorted((module.FORMAT for module in modules), key=lambda format: format.is_generic)


def detect_format(document: Document) -> Format | None:
    return next((format for format in load_formats() if format.recognises(document)), None)


def find_format_by_suffix(suffix: str) -> Format | None:
    return next((format for format in load_formats() if suffix in format.suffixes), None)


def read_extracted_text(document: Document, text: Document) -> Iterator[Message]:
    """Read `text`, which was extracted from `document`, exactly as a .txt file is read."""
    text_format = detect_format(text) or find_format_by_suffix(text.suffix)
    assert text_format
    text.private = document.private = document.private or text_format.private
    for message in text_format.read(text):
        document.private |= text.private
        yield message
