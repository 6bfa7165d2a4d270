"""Streaming traversal of a JSON file of any size, with one small value in memory at a time."""

import codecs
from collections.abc import Iterator
from itertools import chain
from typing import Any

from wordfleet.errors import WordfleetError
from wordfleet.readers.document import MAX_LINE_LENGTH, MAX_NESTING_DEPTH, Document

JsonEvent = tuple[str, Any]
_START_EVENTS = ("start_map", "start_array")
_DEPTH_CHANGE = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
_MAX_PART_COUNT = 1 << 18


class JsonStream:
    """A JSON event stream. A value, identified by its first event, must be consumed in order.

    ijson's higher-level iterators store a path per level and build values of unbounded size.
    """

    def __init__(self, document: Document) -> None:
        self._document = document
        self.events: Iterator[JsonEvent] = chain.from_iterable(self._iter_event_batches())
        self.part_count = 0

    def iter_fields(self, start_event: JsonEvent) -> Iterator[tuple[str, JsonEvent]]:
        """Yield an object's keys and their values' first events. Skip any other value."""
        if start_event[0] != "start_map":
            return self.skip_value(start_event)
        for event_type, key in self.events:
            if event_type == "end_map":
                break
            yield key, next(self.events)
        return None

    def iter_items(self, start_event: JsonEvent) -> Iterator[JsonEvent]:
        """Yield the first event of each array item. Skip any other value."""
        if start_event[0] != "start_array":
            return self.skip_value(start_event)
        for event in self.events:
            if event[0] == "end_array":
                break
            yield event
        return None

    def read_value(self, start_event: JsonEvent) -> Any:
        self.part_count = 0
        return self.build_field(start_event)

    def build_field(self, start_event: JsonEvent) -> Any:
        """Like `read_value`, but without resetting `part_count`, which has a limit."""
        return self._build_value(start_event, 0)

    def count_part(self) -> None:
        self.part_count += 1
        if self.part_count > _MAX_PART_COUNT:
            raise self._create_size_error()

    def read_leaves(self, start_event: JsonEvent) -> list[Any]:
        """Return the scalar values inside nested arrays, in order."""
        if start_event[0] not in _START_EVENTS:
            return [start_event[1]]
        leaves, depth = [], 1
        for event_type, value in self.events:
            if event_type not in _DEPTH_CHANGE:
                leaves.append(value)
            elif not (depth := depth + _DEPTH_CHANGE[event_type]):
                break
            elif depth > MAX_NESTING_DEPTH:
                raise self._document.create_nesting_error()
            if len(leaves) > _MAX_PART_COUNT:
                raise self._create_size_error()
        return leaves

    def skip_value(self, start_event: JsonEvent) -> None:
        if start_event[0] in _START_EVENTS:
            depth = 1
            for event_type, _ in self.events:
                if event_type in _DEPTH_CHANGE:
                    if not (depth := depth + _DEPTH_CHANGE[event_type]):
                        break
                    if depth > MAX_NESTING_DEPTH:
                        raise self._document.create_nesting_error()

    def _build_value(self, start_event: JsonEvent, depth: int) -> Any:
        self.count_part()
        if start_event[0] not in _START_EVENTS:
            return start_event[1]
        if depth == MAX_NESTING_DEPTH:
            raise self._document.create_nesting_error()
        if start_event[0] == "start_array":
            return [self._build_value(item, depth + 1) for item in self.iter_items(start_event)]
        return {
            key: self._build_value(field, depth + 1) for key, field in self.iter_fields(start_event)
        }

    def _create_size_error(self) -> WordfleetError:
        return WordfleetError(
            f"A record of {self._document.name} has over {_MAX_PART_COUNT:,} parts. "
            "Give each message a record of its own."
        )

    def _iter_event_batches(self) -> Iterator[list[JsonEvent]]:
        import ijson

        events = ijson.sendable_list()
        parser = ijson.basic_parse_coro(events, multiple_values=True)
        blocks, unparsed_bytes = self._document.iter_blocks(), 0
        try:
            for block in chain([next(blocks).removeprefix(codecs.BOM_UTF8)], blocks):
                if block:
                    parser.send(block)
                if (
                    unparsed_bytes := 0 if events else unparsed_bytes + len(block)
                ) > MAX_LINE_LENGTH:
                    raise self._document.create_length_error("A value")
                yield events
                events.clear()
            parser.close()
        except (ijson.JSONError, ValueError, ArithmeticError) as error:
            if isinstance(error, UnicodeError) or "UTF8" in str(error) or "\0" in self._head:
                raise self._document.create_encoding_error() from error
            raise WordfleetError(
                f"{self._document.name} is truncated or invalid JSON. Copy or export it again."
            ) from error
        yield events

    @property
    def _head(self) -> str:
        return self._document.head[:100]
