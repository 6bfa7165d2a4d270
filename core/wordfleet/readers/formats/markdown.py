"""Markdown: each paragraph, heading and list item is a message."""

import re
from collections.abc import Iterator
from itertools import islice

from wordfleet.readers.document import Document
from wordfleet.readers.formats import Format
from wordfleet.readers.message import Message

_FRONT_MATTER = re.compile(
    r"\s*(---|\+\+\+) *\n(?:(?:#[^\n]*)?\n)*[\w\" -]+[:=].*?\n(?:\1|\.\.\.) *\n", re.DOTALL
)
_LIST_MARKER = r"[ \t]*(?:[-+*]|\d{1,9}[.)])[ \t]{1,4}"
_LIST_ITEM = re.compile(_LIST_MARKER)
_FENCE = re.compile(rf"(?:({_LIST_MARKER})|[ \t]*)(`{{3,}}+(?!.*`)|~~~+|\$\$(?=\s*$))")
_EMBEDDED_FILE = re.compile(r"data:[\w/+.-]{1,60};base64,[\w+/=]+")
_TARGET_SECTION_LENGTH = 1 << 15


def read_messages(document: Document) -> Iterator[Message]:
    from wordfleet.readers.parsers import markup

    for section in _iter_sections(document):
        for paragraph in markup.extract_markdown_paragraphs(section, document, allow_html=True):
            yield Message("", paragraph)


def _iter_sections(document: Document) -> Iterator[str]:
    """Yield parts that are small enough to parse whole, split between blocks where possible."""
    from wordfleet.readers.parsers import note_metadata

    if note_metadata.is_joplin_non_note(document):
        document.skip(note_metadata.METADATA)
        return
    section: list[str] = []
    open_markers: list[str] = []  # Markers of the list items that contain the current line.
    size = 0
    for line in note_metadata.remove_metadata(_read_lines_without_code(document), document):
        item = _LIST_ITEM.match(line)
        if item or (line.strip() and section and section[-1].isspace()):
            indent = len(line[: len(line) - len(line.lstrip())].expandtabs(4))
            while open_markers and len(open_markers[-1]) > indent:
                open_markers.pop()
        is_block_start = size > _TARGET_SECTION_LENGTH and (
            item or (section[-1].isspace() and line.strip())
        )
        if is_block_start or size > 4 * _TARGET_SECTION_LENGTH:
            yield "".join(section)
            # Reopen the list items with empty headings, or indented lines would parse as code.
            section, size = [f"{marker}#\n" for marker in open_markers], 0
        if item:
            open_markers.append(item[0].expandtabs(4))
        section.append(line)
        size += len(line)
    yield "".join(section)


def _read_lines_without_code(document: Document) -> Iterator[str]:
    """Yield the lines without front matter, fenced code and embedded files."""
    if front_matter := _FRONT_MATTER.match(document.head):
        document.skip("front matter")
    fence = ""
    for _, line in islice(
        document.lines(), front_matter[0].count("\n") if front_matter else 0, None
    ):
        if fence:
            text = line.strip()
            if text.endswith(fence) and (fence == "$$" or not text.strip(fence[0])):
                fence = ""
        elif fence_match := _FENCE.match(line):
            document.skip("code blocks")
            fence = fence_match[2]
            yield f"{fence_match[1]}#\n" if fence_match[1] else "\n"
        else:
            yield _EMBEDDED_FILE.sub("file", line)


FORMAT = Format("markdown", read_messages, suffixes=(".md", ".markdown"), anonymous=True)
