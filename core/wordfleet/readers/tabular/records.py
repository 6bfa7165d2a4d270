"""Converts JSON records, from JSON Lines or from an array, to messages."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from wordfleet.errors import WordfleetError
from wordfleet.readers.document import Document
from wordfleet.readers.message import Message
from wordfleet.readers.tabular import columns
from wordfleet.readers.tabular.column_profile import ConversationDetector
from wordfleet.readers.tabular.json_records import stream_records
from wordfleet.readers.tabular.rows import EXAMPLE_RECORD, RowParser

# A file may start with records that have no text, such as a header, up to this limit.
_MAX_LEADING_TEXTLESS_RECORDS = 100
_MAX_CACHED_PARSERS = 1000


def read_json_lines(document: Document) -> Iterator[Any]:
    for line_number, line in document.lines():
        try:
            record = orjson.loads(line)
        except ValueError:
            if not (line := line.strip().lstrip("\ufeff")):
                continue
            try:  # Python writes NaN and lone surrogates, which orjson rejects.
                record = json.loads(line)
            except (ValueError, RecursionError):
                record = None
        if not isinstance(record, dict | str):
            raise WordfleetError(
                f"Line {line_number} of {document.name} is not a JSON object. "
                f"Each line should be like {EXAMPLE_RECORD}."
            )
        yield record


def read_json_arrays(document: Document) -> Iterator[Any]:
    """Yield the records of a JSON file: in an array, at top level, or in a list under a key."""
    return stream_records(document)


def parse_records(records: Iterable[Any], document: Document) -> Iterator[Message]:
    """Records may differ in their keys. A bare string is a message with no author."""
    parsers: dict[tuple[str, ...], RowParser] = {}
    detectors: dict[tuple[bool, bool], ConversationDetector] = {}
    textless_keys: list[tuple[str, ...]] = []
    for record in records:
        if isinstance(record, dict):
            if len(record) == 1 and isinstance(record.get("tweet"), dict):  # Twitter's archive.
                record = record["tweet"]
            keys, row = tuple(record), tuple(record.values())
        elif isinstance(record, str):
            keys, row = (document.selection.text_column or "text",), (record,)
        else:
            raise WordfleetError(f"{document.name} should hold records like {EXAMPLE_RECORD}.")
        if not (parser := parsers.get(keys)):
            if not columns.has_known_columns(keys, document)[0]:
                document.skip("rows with no text")
                textless_keys += [] if parsers else [keys]
                if len(textless_keys) > _MAX_LEADING_TEXTLESS_RECORDS:
                    break
                continue
            if len(parsers) == _MAX_CACHED_PARSERS:
                parsers.clear()
            parser = parsers[keys] = RowParser(keys, document, detectors)
        if message := parser.parse_row(row):
            yield message
    if textless_keys and not parsers:
        columns.find_columns(textless_keys[0], document)  # Raises an error that lists the keys.
    for parser in {parser.detector: parser for parser in parsers.values()}.values():
        parser.check_authorship()
