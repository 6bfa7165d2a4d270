"""Messenger's and Instagram's JSON, whose escapes are UTF-8 bytes and not code points."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from wordfleet.readers.document import Document
from wordfleet.readers.formats import Format, json_array
from wordfleet.readers.message import Message

_ACTIVITY_DIRECTORIES = frozenset(
    {"your_facebook_activity", "your_instagram_activity", "your_activity_across_facebook"}
)
_NOTICE_KEYS = frozenset({"call_duration", "missed", "users"})
# What follows the subject in a notice that has no key of its own.
_NOTICE_PREDICATE = re.compile(
    r" (?:sent (?:an? |\d+ )(?:attachment|photo|video|link|sticker|GIF|voice message|"
    r"(?:live )?location)s?|shared a (?:story|post|reel)|unsent a message|pinned a message|"
    r"(?:left|created) the group|(?:added|removed) .{1,200} (?:to|from) the group|"
    r"named the group .*|changed the (?:group photo|(?:chat )?theme.*)|created a poll.*|"
    r"(?:set|cleared) (?:the|your|his|her|their)(?: own)? (?:nickname|emoji|quick reaction).*|"
    r"voted for .* in the poll.*|(?:started|joined|missed) (?:an?|the) (?:\w+ )?(?:call|chat)|"
    r"reacted .{1,20} to your message|liked a message)\W*\Z"
)


def read_messages(document: Document) -> Iterator[Message]:
    from wordfleet.readers.tabular import records

    return records.parse_records(_decode_records(document), document)


def _decode_records(document: Document) -> Iterator[dict[str, Any]]:
    for encoded in json_array.read_objects(document):
        record = {key: _decode_value(value) for key, value in encoded.items()}
        if "content" not in record and "sender_name" in record and _NOTICE_KEYS.isdisjoint(record):
            document.skip("media")
        elif reason := _find_skip_reason(record):
            document.skip(reason)
        else:
            yield record


def _decode_value(value: object) -> object:
    try:
        return value.encode("latin-1").decode() if isinstance(value, str) else value
    except UnicodeError:  # Another program has already decoded the export.
        return value


def _find_skip_reason(record: dict[str, Any]) -> str | None:
    content, sender = str(record.get("content") or ""), str(record.get("sender_name") or "")
    subjects = [name for name in (sender, sender.partition(" ")[0], "You") if name]
    subjects = [name for name in subjects if content.startswith(f"{name} ")]
    if isinstance(share := record.get("share"), dict):
        # In any language, the placeholder for a shared item starts with its sender's name.
        is_placeholder = set(subjects) - {"You"} and content.endswith(".")
        if is_placeholder or content in map(_decode_value, share.values()):
            return "shared items"
    is_notice = any(_NOTICE_PREDICATE.match(content, len(name)) for name in subjects)
    return "system lines" if is_notice or not _NOTICE_KEYS.isdisjoint(record) else None


def find_attachments(directory_name: str, names: Collection[str]) -> Collection[str]:
    """Of a whole account's export, only the conversations are read, without their files."""
    if directory_name in _ACTIVITY_DIRECTORIES:
        return set(names) - {"messages"}
    if not _ACTIVITY_DIRECTORIES.isdisjoint(names):
        return set(names) - _ACTIVITY_DIRECTORIES
    return {"files"} if "message_1.json" in names else ()


FORMAT = Format(
    "messenger",
    read_messages,
    lambda document: json_array.has_keys(document, "sender_name", "timestamp_ms"),
    private=True,
    find_attachments=find_attachments,
)
