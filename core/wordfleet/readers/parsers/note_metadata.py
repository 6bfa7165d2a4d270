"""Removes the metadata that notes programs write into Markdown, and counts it."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from wordfleet.readers.document import Document

METADATA = "metadata of notes programs"
_MAX_COMMENT_LENGTH = 1 << 20
_COMMENT_DELIMITER = re.compile(r"(?<![`\d])%%|(?<=\d)%%(?=\s*$)")
_INDENT = r"([ \t]*+(?:[-+*] ++)?)"
# Logseq and Dataview properties, and Org-style planning lines.
_PROPERTY = re.compile(
    rf"{_INDENT}(?:[*_]{{0,2}}\w[\w./-]{{0,60}}(?: [\w-]{{1,30}}){{0,2}}[*_]{{0,2}}::(?:\s|$)|"
    r"(?:SCHEDULED|DEADLINE|CLOSED|CLOCK): [<\[]\d{4}-|#\+[a-zA-Z_]{1,30}:)"
)
_BLOCK_START = re.compile(rf"{_INDENT}(?::(?!END)[A-Z_]{{2,30}}:\s*$|#\+BEGIN_[A-Z]+)")
_BLOCK_END = re.compile(r"\s*+(?::END:|#\+END_)")
_TASK_MARKER = re.compile(
    r"^([ \t]*+- )(?:TODO|DOING|DONE|LATER|NOW|WAITING|CANCELL?ED) (?:\[#[A-C]\] )?"
)
_INLINE_METADATA = re.compile(
    r"\(\([\da-f-]{36}\)\)|"  # Logseq block reference.
    r"\{\{(?:embed|query|video|youtube|tweet|renderer|\[\[)[^{}]{0,500}\}\}|"  # Macro.
    r"\[\w[\w -]{0,40}:: (?:[^][]|\[\[[^][]{0,200}\]\]){0,200}+\]|"  # Dataview inline fields.
    r"\(\w[\w -]{0,40}:: [^()]{0,200}\)|`\$?= [^`]{0,500}`|"
    r"(?<!\S)\^[A-Za-z\d-]{4,40}(?=\s*$)|"  # Obsidian block identifier.
    r"[📅⏳🛫✅➕❌] \d{4}-\d\d-\d\d|"  # Dates of the Obsidian Tasks plugin.
    r"<%[^%]{0,500}%>"  # Templater command.
)
_JOPLIN_ID = re.compile(r"id: [\da-f]{32}\s*$")
_JOPLIN_FIELD = re.compile(r"[a-z_]{1,60}:(?:\s|$)")
_JOPLIN_TYPE = re.compile(r"^type_: (\d+)\s*\Z", re.MULTILINE)
_NOTION_FILE = re.compile(r" [\da-f]{32}\.")
_NOTION_FIELD = re.compile(r"[^\s:#>*-][^:]{0,40}: \S")
_NOTION_TIMESTAMP = re.compile(r": @?(?:\w+ \d\d?, \d{4}|\d\d? \w+ \d{4}|\d{4}[/-]\d\d[/-]\d\d)")


def is_joplin_non_note(document: Document) -> bool:
    """Return whether `document` is a Joplin notebook, tag, resource or revision."""
    item_type = _JOPLIN_TYPE.search(document.head)
    has_id = item_type and any(map(_JOPLIN_ID.match, document.head.split("\n")))
    return bool(item_type and has_id and item_type[1] != "1")


def remove_metadata(lines: Iterator[str], document: Document) -> Iterator[str]:
    """Yield `lines` without metadata. A list item that held only metadata is left empty."""
    is_in_joplin_fields = is_in_block = is_drawer = False
    for line in _remove_comments(_remove_notion_properties(lines, document), document):
        if is_in_block:
            # A new list item ends a block whose terminator is missing.
            is_in_block = not (_BLOCK_END.match(line) or (is_drawer and line.lstrip()[:2] == "- "))
            if is_in_block or _BLOCK_END.match(line):
                continue
        if is_in_joplin_fields and _JOPLIN_FIELD.match(line):
            continue
        if is_in_joplin_fields := bool(_JOPLIN_ID.match(line)):
            document.skip(METADATA)
        elif match := _BLOCK_START.match(line) or _PROPERTY.match(line):
            document.skip(METADATA)
            is_in_block, is_drawer = match.re is _BLOCK_START, "#+" not in line
            if match[1].strip():
                yield f"{match[1]}#\n"
        else:
            line, removed_count = _INLINE_METADATA.subn("", _TASK_MARKER.sub(r"\1", line))
            for _ in range(removed_count):
                document.skip(METADATA)
            yield line


def _remove_notion_properties(lines: Iterator[str], document: Document) -> Iterator[str]:
    """Remove the `Name: value` paragraph that Notion writes directly below a page's title."""
    head = list(islice(lines, 100))
    if len(head) > 2 and head[0].startswith("# ") and head[1].isspace():
        end = next((index for index in range(2, len(head)) if head[index].isspace()), len(head))
        block = head[2:end]
        is_export = _NOTION_FILE.search(document.name.rpartition("/")[2]) or (
            len(block) > 1 and any(map(_NOTION_TIMESTAMP.search, block))
        )
        if block and is_export and all(map(_NOTION_FIELD.match, block)):
            document.skip(METADATA)
            del head[2:end]
    return chain(head, lines)


def _remove_comments(lines: Iterator[str], document: Document) -> Iterator[str]:
    """Remove Obsidian's `%%` comments. A delimiter that is never closed is ordinary text."""
    pending: list[str] = []  # The lines from an open delimiter on.
    prefix, pending_size = "", 0
    for line in lines:
        if pending and ("%%" not in line or pending_size > _MAX_COMMENT_LENGTH):
            pending.append(line)
            if (pending_size := pending_size + len(line)) > _MAX_COMMENT_LENGTH:
                yield from pending
                pending = []
            continue
        if pending:
            document.skip("comments")
            line, pending = prefix + line.partition("%%")[2], []
        if "%%" not in line:
            yield line
            continue
        segments = _COMMENT_DELIMITER.split(line)
        for _ in range((len(segments) - 1) // 2):
            document.skip("comments")
        if len(segments) % 2:
            yield "".join(segments[::2])
        else:
            prefix = "".join(segments[::2])
            pending, pending_size = [f"{prefix}%%{segments[-1]}"], len(line)
    yield from pending
