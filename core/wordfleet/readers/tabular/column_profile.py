"""Detecting from its values that a table is a conversation, whatever its columns are named."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from wordfleet.readers.message import SAMPLE_ROW_COUNT
from wordfleet.readers.tabular.columns import normalize_name
from wordfleet.readers.tabular.record_text import find_speaker

_MAX_COLUMN_COUNT = 200
_MAX_DISTINCT_VALUES = 500
_MAX_VALUE_LENGTH = 80
_INCOMING = re.compile(
    r"in|incoming|inbound|inbox|received?|recv|rcvd|rx|from|them|<-{1,2}|←|empfangen|eingehend|"
    r"erhalten|reçu|entrant|recibido|entrante|ricevuto|recebid[oa]|ontvangen|inkomend|mottaget|"
    r"odebrane|входящее|получено"
)
_OUTGOING = re.compile(
    r"out|outgoing|outbound|outbox|sent|send|tx|to|me|-{1,2}>|→|gesendet|ausgehend|envoyé|sortant|"
    r"enviad[oa]|saliente|inviato|verzonden|uitgaand|skickat|wysłane|исходящее|отправлено"
)
_MEDIUM = re.compile(r"[\s_-]*\b(?:sms|mms|imessage|message|msg|text)\b[\s_-]*")
_DIRECTION_COLUMN = re.compile(
    r"(?:is)?(?:fromme|me|mine|own|self|sen[dt]|sender|sentbyme|out|outgoing|incoming|received)|"
    r"dir|direction|inout"
)
_CODE = re.compile(r"[0-6]|true|false|yes|no|[a-z]")
_ADDRESS = re.compile(
    r"\+\d[\d ().-]{6}|^0\d[\d ]{7,}$|^\(?\d{3}\)?[ -]\d{3}-\d{4}$|[\w.+-]@[\w-]+\.\w"
)
_NAME = re.compile(r"[@~]?[^\W\d][\w.'’#-]*(?:,? [^\s/:]+){0,3}|\d{10,20}")
_NOT_A_NAME = re.compile(
    r"true|false|yes|no|none|null|nan|n/?a|(?:mon|tues|wednes|thurs|fri|satur|sun)day|"
    r"mon|tue|wed|thu|fri|sat|sun|work|home|personal|garden|happy|sad|good|bad|ok|low|medium|high"
)
# Attributes of a note or a post. Their values recur, and are not people.
_ATTRIBUTE_COLUMN = re.compile(
    r"categor|kategor|tags?$|label|mood|feeling|emotion|sentiment|folder|notebook|journal|status|"
    r"state|type|kind|priorit|title|titel|titre|t[ií]tulo|topic|theme|th[eè]ma|subject|weather|"
    r"wetter|stimmung|humeur|location|place|city|country|^ort$|lieu|day|month|season|date|time|"
    r"updated|modified|lang|source|project|colou?r|book|chapter|section|genre|meal|activit|course|"
    r"rating|split|format|version|app$|device|visibility|^list$|^area$|^class$|^context$|"
    r"osname|task|item|event|goal|habit|product|plant|crop|recipe|exercise|heading|group$"
)


class ConversationDetector:
    """Profiles a file's columns by name. A column with too many distinct values is dropped."""

    def __init__(self, has_author: bool, has_sender: bool) -> None:
        """`has_sender` is whether the author column's name cannot mean a chat's other party."""
        self._has_author, self._has_sender = has_author, has_sender
        # For each normalized column name, the row count of each pair of a value and an author.
        self._counts: dict[str, Counter[tuple[str, str]]] = {}
        self._dropped_names: set[str] = set()
        self._speakers: Counter[str] = Counter()
        self.row_count = 0

    def add_row(
        self, columns: Sequence[tuple[int, str]], row: Sequence[Any], author: str, text: str
    ) -> None:
        """`columns` has the index in `row` and the normalized name of each column to profile."""
        self.row_count += 1
        if not self._has_author and self.row_count <= SAMPLE_ROW_COUNT:
            self._speakers.update(filter(None, [find_speaker(text)]))
        for index, name in columns:
            if name in self._dropped_names:
                continue
            if isinstance(value := row[index], dict):
                for key, nested_value in value.items():
                    self._add_value(f"{name}.{normalize_name(key)}", nested_value, author)
            else:
                self._add_value(name, value, author)

    def _add_value(self, name: str, value: object, author: str) -> None:
        if type(value) is not str:
            if value is None or isinstance(value, list | dict):
                return
            value = str(value)
        if (counts := self._counts.get(name)) is None:
            column_count = len(self._counts) + len(self._dropped_names)
            if name in self._dropped_names or column_count >= _MAX_COLUMN_COUNT:
                return
            counts = self._counts[name] = Counter()
        counts[value[:_MAX_VALUE_LENGTH], author] += 1
        if len(counts) > _MAX_DISTINCT_VALUES:
            self._dropped_names.add(name)
            del self._counts[name]

    def has_several_authors(self) -> bool:
        return len({author for counts in self._counts.values() for _, author in counts}) > 1

    def find_cause(self) -> str | None:
        """Return why the rows so far need a named author column, as an error's cause."""
        values = {name: self._count_values(name) for name in self._counts}
        addresses = [name for name in values if _is_mostly(_ADDRESS.search, values[name])]
        names = [
            name
            for name in values
            if not any(map(_ATTRIBUTE_COLUMN.search, name.split(".")))
            and _is_mostly(_is_name, values[name])
        ]
        has_names = not self._has_author and any(
            len(values[name]) < values[name].total() for name in names
        )
        for name in values:
            if self._is_direction(name, values[name], bool(addresses), has_names) and not (
                self._has_sender and self._agrees_with_authors(name)
            ):
                return "has a column that separates sent from received messages"
        if self._has_author:
            return None
        if any(_has_recurring_values(values[name]) for name in names + addresses):
            return "has a column of recurring names beside the text"
        sample_size = min(self.row_count, SAMPLE_ROW_COUNT)
        if self._speakers.total() > 0.6 * sample_size and _has_recurring_values(self._speakers):
            return "has recurring names at the start of its text"
        return None

    def _count_values(self, name: str) -> Counter[str]:
        values: Counter[str] = Counter()
        for (value, _), row_count in self._counts[name].items():
            values[value.strip().casefold()] += row_count
        del values[""]
        return values

    def _is_direction(
        self, name: str, values: Counter[str], has_addresses: bool, has_names: bool
    ) -> bool:
        words: Counter[str] = Counter()
        for value, row_count in values.items():
            words[_MEDIUM.sub("", value)] += row_count
        if any(map(_INCOMING.fullmatch, words)):
            return _is_mostly(
                lambda word: _INCOMING.fullmatch(word) or _OUTGOING.fullmatch(word), words
            )
        if not values or not all(map(_CODE.fullmatch, values)):
            return False
        if _DIRECTION_COLUMN.fullmatch(name.rpartition(".")[2]):
            return True
        if self._has_sender:
            return False
        # Android numbers received messages 1, sent ones 2, and drafts and failures from 3.
        if has_addresses:
            return values.keys() >= {"1", "2"} or values.keys() == {"0", "1"}
        return has_names and values.keys() == {"1", "2"}

    def _agrees_with_authors(self, name: str) -> bool:
        """Whether each author has one direction, and each direction another author."""
        pairs = [
            (bool(_INCOMING.fullmatch(word)) or (word if _CODE.fullmatch(word) else ""), author)
            for value, author in self._counts[name]
            if (word := _MEDIUM.sub("", value.strip().casefold()))
        ]
        return len(set(pairs)) == len({author for _, author in pairs}) > 1


def _is_name(value: str) -> bool:
    return bool(_NAME.fullmatch(value)) and not _NOT_A_NAME.fullmatch(value)


def _is_mostly(predicate: Callable[[str], object], values: Counter[str]) -> bool:
    return sum(count for value, count in values.items() if predicate(value)) > 0.6 * values.total()


def _has_recurring_values(values: Counter[str]) -> bool:
    return 2 <= len(values) <= 0.75 * values.total()
