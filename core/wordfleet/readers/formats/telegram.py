"""Telegram Desktop's result.json, of one chat or of a whole account."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from wordfleet.readers.document import Document
from wordfleet.readers.formats import Format
from wordfleet.readers.message import UNNAMED_AUTHOR, Message, parse_timestamp
from wordfleet.readers.parsers.json_stream import JsonEvent, JsonStream

_ACCOUNT_EXPORT = re.compile(
    r'"(?:chats|left_chats|personal_information)"\s*:\s*\{|"contacts"\s*:\s*\{\s*"about"'
)
_CHAT_EXPORT = re.compile(
    r'"messages"\s*:\s*\[\s*(?:\]|\{.*?"(?:from_id|actor|date_unixtime|text_entities)"\s*:'
    r'|\{(?=.*?"from"\s*:).*?"type"\s*:\s*"message")',
    re.DOTALL,
)
_SKIP_CATEGORY_BY_ENTITY_TYPE = {
    "pre": "code blocks",
    "blockquote": "quotations",
    "bot_command": "commands to bots",
}
_MEDIA_DIRECTORIES = {"chats", "files", "lists"}


def read_messages(document: Document) -> Iterator[Message]:
    from wordfleet.readers.tabular.record_text import extract_authored_text

    stream = JsonStream(document)
    for root_event in stream.events:
        for record in _iter_records(stream, root_event, ("chats", "left_chats")):
            if record.get("type") == "service":
                document.skip("system lines")
            elif "forwarded_from" in record:
                document.skip("forwarded messages")
            elif "via_bot" in record:
                document.skip("messages by bots")
            elif not (text := _extract_text(record.get("text"), document)):
                document.skip("media")
            elif text := extract_authored_text(text, document):
                account_id = str(record.get("from_id") or "")
                timestamp = parse_timestamp(record.get("date_unixtime") or record.get("date"))
                author = str(record.get("from") or account_id or UNNAMED_AUTHOR)
                yield Message(author, text, timestamp, (account_id,), account_id)


def _iter_records(
    stream: JsonStream, start_event: JsonEvent, chat_list_keys: Collection[str]
) -> Iterator[dict[str, Any]]:
    """Yield the message records of a chat, or of each chat under `chat_list_keys`."""
    for key, field in stream.iter_fields(start_event):
        if key == "messages":
            records = map(stream.read_value, stream.iter_items(field))
            yield from (record for record in records if isinstance(record, dict))
        elif key in chat_list_keys:
            for _, chats in stream.iter_fields(field):
                for chat in stream.iter_items(chats):
                    yield from _iter_records(stream, chat, ())
        else:
            stream.skip_value(field)


def _extract_text(text: Any, document: Document) -> str:
    """`text` is a string, or a list of strings and entities such as links and bold words."""
    text_parts = []
    for part in text if isinstance(text, list) else [text]:
        entity = part if isinstance(part, dict) else {"text": part}
        if skip_category := _SKIP_CATEGORY_BY_ENTITY_TYPE.get(str(entity.get("type"))):
            document.skip(skip_category)
            text_parts.append(" ")
        else:
            text_parts.append(str(entity.get("text") or ""))
    return "".join(text_parts).strip()


def is_recognized(document: Document) -> bool:
    head = document.head.lstrip()
    if not head.startswith("{") or re.match(r"[^\n]*\} *\n\s*\{", head):
        return False
    if (offset := head.find('"messages"')) >= 0 and _CHAT_EXPORT.match(
        head[offset : offset + 4096]
    ):
        return True
    return bool(_ACCOUNT_EXPORT.search(head))


FORMAT = Format(
    "telegram",
    read_messages,
    is_recognized,
    private=True,
    find_attachments=lambda _, names: _MEDIA_DIRECTORIES if "result.json" in names else (),
)
