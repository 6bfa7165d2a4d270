"""Finding the records of a JSON file: at its top level, or in a list such as `messages`."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from wordfleet.readers.document import MAX_NESTING_DEPTH, Document
from wordfleet.readers.parsers.json_stream import JsonEvent, JsonStream
from wordfleet.readers.tabular import columns

# These hold records at any depth. Any other list does so only outside every record.
_MESSAGE_LISTS = frozenset({"messages", "messagelist", "chats", "conversations", "threads"})
# Their items may have text, but belong to a record or describe the export.
_METADATA_KEYS = frozenset(
    {"attachments", "embeds", "reactions", "blocks", "files", "mentions", "entities", "links"}
    | {"participants", "members", "users", "contacts", "quote", "quotes", "replyto", "comments"}
    | {"replies", "includes", "errors", "pinned", "guild", "channel", "meta", "metadata"}
)
# Each list is checked against the fields before it, which is quadratic without this limit.
_MAX_SEARCHED_FIELDS = 100
_CHAT_KEYS = frozenset({"participants", "members", "contact", "recipient", "recipients", "with"})


def stream_records(document: Document) -> Iterator[Any]:
    """Yield each record, holding only one in memory at a time."""
    stream = JsonStream(document)
    for start_event in stream.events:
        walker = _RecordWalker(stream, document)
        if start_event[0] == "start_array":
            for item in stream.iter_items(start_event):
                yield from walker.walk_value(item, is_item=True, depth=1)
        else:
            yield from walker.walk_value(start_event, is_item=False, depth=0)


class _RecordWalker:
    def __init__(self, stream: JsonStream, document: Document) -> None:
        self._stream, self._document = stream, document
        self._list_count = 0  # The number of lists with records found so far.

    def walk_value(self, start_event: JsonEvent, is_item: bool, depth: int) -> Iterator[Any]:
        """Yield the records in a value's lists or, if it has none, the value itself."""
        stream = self._stream
        if start_event[0] != "start_map":
            yield stream.read_value(start_event)
            return
        if depth >= MAX_NESTING_DEPTH:
            raise self._document.create_nesting_error()
        fields: dict[str, Any] = {}
        has_records = False
        if is_item or not depth:
            stream.part_count = 0
        for key, field in stream.iter_fields(start_event):
            if field[0][:5] != "start" or not self._may_hold_records(key, fields, is_item):
                fields[key] = stream.build_field(field)
                continue
            stream.count_part()
            if field[0] == "start_array":
                records = self._walk_list(key, field, fields, is_item, depth + 1)
            else:
                records = self._walk_object(key, field, fields, depth + 1)
            for record in records:
                has_records = True
                yield record
        if not has_records:
            yield fields

    def _may_hold_records(self, key: str, fields: dict[str, Any], is_item: bool) -> bool:
        if len(fields) > _MAX_SEARCHED_FIELDS:
            return False
        if (name := columns.normalize_name(key)) in _MESSAGE_LISTS:
            return True
        if is_item or (name in _METADATA_KEYS and (name != "comments" or fields)):
            return False
        return name == "data" or not self._has_text(fields)

    def _walk_object(
        self, key: str, start_event: JsonEvent, parent: dict[str, Any], depth: int
    ) -> Iterator[Any]:
        """An object outside every list is no record. It is stored in `parent`."""
        list_count = self._list_count
        for value in self.walk_value(start_event, is_item=False, depth=depth):
            if self._list_count == list_count:
                parent[key] = value
            else:
                yield value

    def _walk_list(
        self, key: str, start_event: JsonEvent, parent: dict[str, Any], is_item: bool, depth: int
    ) -> Iterator[Any]:
        # A record with no author inherits the keys of `parent` that may name one.
        inherited = {
            name: value
            for name, value in parent.items()
            if is_item
            and isinstance(value, str)
            and columns.has_known_columns([name], self._document)[1]
        }
        is_chat = not _CHAT_KEYS.isdisjoint(map(columns.normalize_name, parent))
        if is_chat or (self._list_count and not is_item):
            inherited["conversation"] = key
        parent[key] = []
        items = (
            self.walk_value(item, True, depth) for item in self._stream.iter_items(start_event)
        )
        has_text, parent_part_count = False, self._stream.part_count
        for record in chain.from_iterable(items):
            if not isinstance(record, dict):
                continue
            if not has_text:
                if not (has_text := self._has_text(record)):
                    continue
                self._list_count += 1
            if inherited and not columns.has_known_columns(tuple(record), self._document)[1]:
                record = inherited | record
            yield record
        self._stream.part_count = parent_part_count

    def _has_text(self, fields: dict[str, Any]) -> bool:
        names = [key for key, value in fields.items() if not isinstance(value, list)]
        return columns.has_known_columns(names, self._document)[0]
