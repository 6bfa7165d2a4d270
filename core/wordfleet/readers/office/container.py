"""Shared code of the .docx and .odt readers: zip container, XML streaming and text output."""

import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from lxml import etree  # type: ignore[import-untyped]

from wordfleet.errors import WordfleetError
from wordfleet.readers import archives
from wordfleet.readers.document import MAX_LINE_LENGTH, Document

MAX_FILE_BYTES = 1 << 28
MAX_ELEMENT_COUNT = 1 << 17
_MAX_IN_MEMORY_BYTES = 1 << 24
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"  # Of an encrypted .docx file, and of a .doc file.
XmlElement = Any


class OfficePackage:
    """The zip container of `document`. Only the XML parts that are requested are decompressed."""

    def __init__(self, document: Document, file: IO[bytes]) -> None:
        self.document, self._size = document, file.tell()
        file.seek(0)
        if file.read(len(_OLE_SIGNATURE)) == _OLE_SIGNATURE:
            raise WordfleetError(
                f"{document.name} has a password, or is in the old .doc format. "
                f"Save a copy as {document.suffix} without a password."
            )
        self._zip = zipfile.ZipFile(file)
        self.part_names = set(self._zip.namelist())

    def iter_elements(
        self, part_name: str, tags: Collection[str], class_lookup: Any = None
    ) -> Iterator[XmlElement]:
        """Yield the outermost elements with one of `tags`. Each is freed after it is yielded."""
        parser = etree.XMLPullParser(
            ("start", "end"), resolve_entities=False, remove_comments=True, remove_pis=True
        )
        parser.set_element_class_lookup(class_lookup)
        outermost, element_count, byte_count = None, 0, 0
        for block in self._read_part(part_name):
            parser.feed(block)
            byte_count += len(block)
            for event, element in parser.read_events():
                if event == "start":
                    element_count += 1
                    if outermost is None and element.tag in tags:
                        outermost = element
                    elif element.getparent() is None and element.getroottree().docinfo.doctype:
                        raise zipfile.BadZipFile("XML with a DTD")
                elif outermost is None or element is outermost:
                    if element is outermost:
                        yield element
                    outermost, element_count, byte_count = None, 0, 0
                    element.clear(keep_tail=True)
                    while element.getprevious() is not None:
                        del element.getparent()[0]
            if element_count > MAX_ELEMENT_COUNT or byte_count > MAX_LINE_LENGTH:
                raise WordfleetError(
                    f"A paragraph of {self.document.name} has over {MAX_ELEMENT_COUNT:,} XML "
                    f"elements or {MAX_LINE_LENGTH:,} bytes. Save the file as plain text."
                )
        parser.close()

    def _read_part(self, part_name: str) -> Iterator[bytes]:
        member = self._zip.getinfo(part_name)
        if member.flag_bits & 1:
            raise create_password_error(self.document)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile("unsupported compression method")
        # zipfile never returns more than file_size bytes, so the declared size is a true bound.
        archives.check_expansion(self.document.name, self._size, member.file_size)
        _check_size(self.document, member.file_size)
        with self._zip.open(member) as part:
            while block := part.read(archives.BLOCK_BYTES):
                yield block


ParagraphReader = Callable[[OfficePackage], Iterator[str]]


@contextmanager
def open_text(document: Document, read_paragraphs: ParagraphReader) -> Iterator[Document]:
    """Yield the paragraphs of `document` as the lines of a .txt document."""
    with SpooledTemporaryFile(_MAX_IN_MEMORY_BYTES) as file:
        for paragraph in _encode_paragraphs(document, read_paragraphs):
            file.write(paragraph)
        reopen, path = partial(_read_blocks, file), document.relative_path.as_posix()
        text = Document(document.name, reopen(), document.selection, path, reopen)
        text.suffix, text.skipped_counts = ".txt", document.skipped_counts
        yield text


def _read_blocks(file: IO[bytes]) -> Iterator[bytes]:
    """Read `file` from its start, independently of other readers' offsets."""
    for offset in count(0, archives.BLOCK_BYTES):
        file.seek(offset)
        if not (block := file.read(archives.BLOCK_BYTES)):
            return
        yield block


def create_password_error(document: Document) -> WordfleetError:
    return WordfleetError(f"{document.name} has a password. Save a copy without one.")


def find_derived_styles(parents: dict[str, str], roots: set[str]) -> set[str]:
    """Return `roots` and all styles that inherit from one, given each style's parent."""
    children: dict[str, list[str]] = {}
    for style, parent in parents.items():
        children.setdefault(parent, []).append(style)
    styles, pending = set(roots), list(roots)
    while pending:
        derived = children.pop(pending.pop(), [])
        styles.update(derived)
        pending += derived
    return styles


def check_style_count(document: Document, style_count: int) -> None:
    if style_count > MAX_ELEMENT_COUNT:
        raise WordfleetError(
            f"{document.name} has over {MAX_ELEMENT_COUNT:,} styles. Save it as plain text."
        )


def _check_size(document: Document, byte_count: int) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise WordfleetError(
            f"{document.name} is over {MAX_FILE_BYTES >> 20} MiB. Save it as plain text."
        )


def _encode_paragraphs(document: Document, read_paragraphs: ParagraphReader) -> Iterator[bytes]:
    # zipfile needs to seek. A large file goes to a temporary file that has no directory entry.
    with SpooledTemporaryFile(_MAX_IN_MEMORY_BYTES) as file:
        try:
            for block in document.iter_blocks():
                file.write(block)
                _check_size(document, file.tell())
        except OSError as error:
            raise WordfleetError(
                f"Can't copy {document.name} to the temporary directory: {error.strerror}. "
                "Set TMPDIR to a writable directory with free space."
            ) from error
        try:
            for paragraph in read_paragraphs(OfficePackage(document, file)):
                yield f"{paragraph}\n".encode()
        except (
            zipfile.BadZipFile,
            zlib.error,
            etree.XMLSyntaxError,
            EOFError,
            KeyError,
            NotImplementedError,
            OSError,
            ValueError,
        ) as error:
            raise WordfleetError(
                f"{document.name} is damaged, or is not a {document.suffix} file. "
                "Copy it again, or open it and save it again."
            ) from error
