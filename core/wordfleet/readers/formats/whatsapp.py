"""WhatsApp's "Export chat", from Android or an iPhone, in any language.

A chat is already in order, so its dates are only matched, and 01/02/24 is never interpreted.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from wordfleet.readers.document import MAX_LINE_LENGTH, Document
from wordfleet.readers.formats import Format
from wordfleet.readers.message import UNNAMED_AUTHOR, Message
from wordfleet.readers.parsers.direction_marks import INVISIBLE_CHARACTERS

_DATE = r"""(?: \d{1,4} [./年년-]\s? \d{1,2} [./月월-]\s? \d{1,4}
              | \d{1,2} [ ./-]{1,2} [^\W\d]{3,10} [ .,/-]{1,2} \d{2,4}
              | [^\W\d]{3,10} \.?\s \d{1,2} ,?\s \d{4} )"""
_TIME = r"\d{1,2} (?: [:.] | \s?h\s? ) \d\d (?: [:.]\d\d )?"
# Words such as "à", "klo", "p. m." and "오후" may precede or follow the time.
_TIME_AFFIX = r"[^\d\[\]:,;\t|\"–-]{0,20}?"
_DATE_TIME = (
    rf"(?: {_DATE} {_TIME_AFFIX} [,،]? {_TIME_AFFIX} {_TIME} "
    rf"| {_TIME} {_TIME_AFFIX} ,?\s {_DATE} ) {_TIME_AFFIX}"
)
_TIMESTAMP = re.compile(
    rf"\s* (?: (\[) {_DATE_TIME} \]\s* | {_DATE_TIME} (?: \s[–-](?:\s|$) | :\s ) )", re.X
)
_AUTHOR = re.compile(r"(.{1,70}?):\s|([^:]{1,70}):(?![/\d])")
_QUOTES = re.compile('["“”„«»]')
_GROUP_EVENT = re.compile(r" (?:changed (?:the|this)|created (?:the )?group|pinned a) ")
# iPhones number their attachments. Android names a nameless one by its date.
_ATTACHMENT = re.compile(r"\d{8}-.*|[A-Z]{3}-\d{8}-WA\d+.*")
# "notes.txt (file attached)" or "<attached: notes.txt>", in any language.
_FILE_REFERENCE = re.compile(r"^(.+\.\w{1,8}) [(<][^()<>]+[)>]$|<[^<>:]+: ([^<>]+\.\w{1,8})>")
_MAX_REFERENCE_LENGTH = 600


class _Entry(NamedTuple):
    author: str
    lines: list[str]


def read_messages(document: Document) -> Iterator[Message]:
    from wordfleet.readers.parsers.whatsapp_body import extract_user_text

    has_direction_marks = _has_marked_system_text(document.head)
    for author, lines in _iter_entries(document):
        if not author:
            document.skip("system lines")
        elif text := extract_user_text("\n".join(lines), has_direction_marks, document):
            yield Message(author, text)


def _iter_entries(document: Document) -> Iterator[_Entry]:
    entry, size, timestamp_style = None, 0, None
    for line_number, line in document.lines():
        if new_entry := _parse_entry_start(line := line.rstrip("\n")):
            # A continuation line may also start with a date, but rarely in the same format.
            line_style = re.sub(r"\d+", "0", INVISIBLE_CHARACTERS.sub("", line[:20]).lstrip())[:4]
            if new_entry.author or line_style == (timestamp_style or line_style):
                if entry:
                    yield entry
                entry, size, timestamp_style = new_entry, 0, line_style
                continue
        if entry:
            if (size := size + len(line) + 32) > MAX_LINE_LENGTH:
                raise document.create_length_error(f"The message at line {line_number}")
            entry.lines.append(line)
        elif line.strip():
            document.skip("lines above the first message")
    if entry:
        yield entry


def _parse_entry_start(line: str) -> _Entry | None:
    """Return the entry that starts at `line`, or None. A system line has an empty author."""
    visible = line if line.isascii() else INVISIBLE_CHARACTERS.sub("", line)
    if not (timestamp_match := _TIMESTAMP.match(visible[:100])):
        return None
    author_match = _AUTHOR.match(remainder := visible[timestamp_match.end() :])
    author = (author_match[1] or author_match[2]) if author_match else ""
    # The colon may be inside a group's name: Ann changed the subject to "Plan: B".
    if not author_match or len(_QUOTES.findall(author)) % 2 or _GROUP_EVENT.search(author):
        return _Entry("", [])
    colon_count = visible.count(":", 0, len(visible) - len(remainder) + author_match.end())
    return _Entry(
        " ".join(author.lstrip("~ ").split()) or UNNAMED_AUTHOR, [line.split(":", colon_count)[-1]]
    )


def _has_marked_system_text(head: str) -> bool:
    """Detect a recent iPhone export: system text has an author and a leading direction mark."""
    if not (lines := [line for line in head.split("\n")[:200] if _parse_entry_start(line)]):
        return False
    if any(line.startswith(("\u200e[", "\u200f[")) for line in lines):
        return True
    is_bracketed = INVISIBLE_CHARACTERS.sub("", lines[0]).startswith("[")
    return is_bracketed and all(entry and entry.author for entry in map(_parse_entry_start, lines))


def is_recognized(document: Document) -> bool:
    """Dated lines with no speakers are a diary, unless WhatsApp's name or notice is there."""
    entries = [
        _parse_entry_start(line) for line in document.head.split("\n", 300)[:300] if line.strip()
    ]
    if not (dated_count := sum(map(bool, entries))):
        return False
    from wordfleet.readers.conversation.labels import is_label, is_proper_name

    authors = Counter(entry.author for entry in entries if entry and entry.author)
    speaker_count = sum(
        count
        for author, count in authors.items()
        if author[0] not in "<[*" and not is_label(author) and (count > 1 or is_proper_name(author))
    )
    if not any(entries[:5]):
        return speaker_count >= max(3, len(entries) / 4)
    mentions_whatsapp = "whatsapp" in document.name.lower() or "end-to-end" in document.head[:200]
    return 4 * speaker_count >= dated_count or mentions_whatsapp


def find_attachments(directory_name: str, names: Collection[str]) -> Iterator[str]:
    """Yield the files that an export has beside its chat, as far as their names show."""
    if {"chat.txt", "chat.md"} <= set(names):  # WhatsApp Web writes the chat twice.
        yield from {"chat.md", "media"} & set(names)
    chats = [name for name in names if name == "_chat.txt" or "whatsapp" in name.lower()]
    has_own_chat = f"{directory_name.removesuffix('.zip')}.txt" in chats or "_chat.txt" in chats
    is_export = has_own_chat and "whatsapp" in directory_name.lower()
    for name in names:
        if chats and name not in chats and (is_export or _ATTACHMENT.fullmatch(name)):
            yield name


def list_referenced_files(document: Document) -> frozenset[str]:
    """Return the file names that a chat's messages refer to. They stay valid if it is renamed."""
    if document.suffix != ".txt" or not is_recognized(document):
        return frozenset()
    names = set()
    for _, line in document.preview_lines():
        if (
            (")" in line or ">" in line)
            and (entry := _parse_entry_start(line.rstrip()))
            and entry.author
        ):
            text = INVISIBLE_CHARACTERS.sub("", entry.lines[0][:_MAX_REFERENCE_LENGTH]).strip()
            if reference := _FILE_REFERENCE.search(text):
                names.add(reference[1] or reference[2])
    return frozenset(names)


FORMAT = Format(
    "whatsapp",
    read_messages,
    is_recognized,
    private=True,
    find_attachments=find_attachments,
)
