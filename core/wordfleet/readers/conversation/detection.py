"""Deciding whether lines hold a conversation, from the names that recur in their headers."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise

from wordfleet.readers.conversation.headers import Header, Layout, Line, Order
from wordfleet.readers.conversation.labels import is_account, is_label, is_proper_name
from wordfleet.readers.conversation.timestamps import TIME_OF_DAY
from wordfleet.readers.selection import Selection

# The maximum number of non-blank lines between consecutive headers of an exchange.
_MAX_GAP = 12
_MAX_TRAILING_NAME_GAP = 4
_FIRST_PERSON_NAMES = frozenset(("me", "you"))
_SENT_NAMES = frozenset(("sent", "outgoing", "out"))
_RECEIVED_NAMES = frozenset(("received", "incoming", "in", "inbox"))
_MAIL_FIELD = re.compile(r"(?i)\W{0,3}(?:sent|subject|received|cc|message|type|gesendet|objet) ?:")
_VERB_ENDING = re.compile(r"\w{3}(?:ed|ing|ly)$")


@dataclass(frozen=True)
class Exchange:
    """Consecutive headers of one layout. `indices` are their positions in the non-blank `lines`."""

    lines: Sequence[Line]
    indices: list[int]
    headers: list[Header]

    @property
    def layout(self) -> Layout:
        return self.headers[0].layout

    @cached_property
    def speakers(self) -> Counter[str]:
        """The message count per name, excluding labels and lowercase phrases that occur once."""
        counts = Counter(
            header.name
            for index, header in zip(self.indices, self.headers, strict=True)
            if self._is_speaker(header.name) and (header.text or self._is_followed_by_text(index))
        )
        return Counter(
            {
                name: count
                for name, count in counts.items()
                if count > 1 or is_proper_name(name) or " " not in name
            }
        )

    @cached_property
    def recurring_count(self) -> int:
        return sum(count for count in self.speakers.values() if count > 1)

    @property
    def has_separate_header_lines(self) -> bool:
        return self.layout.order is not Order.TIME_WORD and not any(
            header.text for header in self.headers
        )

    @property
    def has_readable_names(self) -> bool:
        """False if a name follows its message, or no separator ends it."""
        if self.layout.order in (Order.TIME_WORD, Order.TEXT_NAME):
            return False
        if not self.has_separate_header_lines:
            return True
        closing_count = sum(map(self._is_paragraph_end, self.indices))
        ends_the_text = self.indices[-1] == len(self.lines) - 1 and any(
            not line.is_only_time for line in self.lines[: self.indices[0]]
        )
        ends_paragraphs = 2 * closing_count > len(self.indices)
        return not (ends_the_text or (ends_paragraphs and self._is_paragraph_end(self.indices[0])))

    def is_conversation(self, selection: Selection) -> bool:
        order, header_count = self.layout.order, len(self.headers)
        if order is Order.SENDER_FIELD and self._has_mail_fields():
            return True
        if not self.speakers or self._has_numeric_values():
            return False
        turns = [
            name
            for name, _ in groupby(
                header.name for header in self.headers if header.name in self.speakers
            )
        ]
        is_alternating = len(turns) > len(self.speakers) > 1
        if order in (Order.TIME_WORD, Order.TEXT_NAME):
            if order is Order.TIME_WORD and not self.headers[0].has_time_of_day:
                return False
            names = [name for name in self.speakers if not _VERB_ENDING.search(name)]
            recurring_count = sum(count for name in names if (count := self.speakers[name]) > 1)
            return (
                is_alternating and len(names) > 1 and recurring_count >= max(4, 0.8 * header_count)
            )

        # A word alone on a line may as well be a title or a list item, so it is weak evidence.
        is_weak = order is Order.NAME_LINE
        has_known_name = any(
            selection.is_owner(name) or name.casefold() in _FIRST_PERSON_NAMES
            for name in self.speakers
        )
        is_timed = all(header.has_time_of_day for header in self.headers)
        is_majority = not is_weak and self.speakers.total() >= header_count / 2
        if (
            has_known_name
            and len({header.name for header in self.headers}) > 1
            and (is_timed or is_majority)
        ):
            return True
        if self._is_dated_form():
            return False
        if is_alternating and self.recurring_count >= (0.6 if is_weak else 0.4) * header_count:
            return self.speakers.total() > header_count / 2 or is_timed
        are_all_speakers = self.speakers.total() == header_count > 1
        is_short = header_count <= 3 and all(map(is_proper_name, self.speakers))
        if is_timed and any(map(is_account, self.speakers)) and len(self.lines) <= 4 * header_count:
            return True
        if is_timed or self.layout.separator == "<":
            is_inline = order is Order.TIME_NAME and all(header.text for header in self.headers)
            is_short_exchange = are_all_speakers and is_short and self.layout.separator != ","
            has_name = any(is_proper_name(name) or " " not in name for name in self.speakers)
            return (has_name and self.recurring_count >= header_count / 2) or (
                is_short_exchange and (is_inline or len(self.lines) <= 4 * header_count)
            )
        # Two speakers whose messages are not interleaved, or who have one line each and no more.
        is_pair = are_all_speakers and not is_weak and len(self.speakers) == 2
        return is_pair and (header_count > 2 or (is_short and len(self.lines) == 2))

    def get_line_range(self) -> range:
        """Return the line numbers that it may cover. Nothing marks the end of its last message."""
        indices = [
            index
            for index, line in enumerate(self.lines)
            if any(
                header.layout == self.layout and header.name in self.speakers
                for header in line.headers
            )
        ] + self.indices
        gaps = [following - index for index, following in pairwise(self.indices)]
        last_index = max(indices) + max([_MAX_GAP, *gaps])
        first_index = max(min(indices) - (self.layout.order is not Order.NAME_TEXT), 0)
        extra_line_count = 2 * max(0, last_index - len(self.lines) + 1)
        last_number = self.lines[min(last_index, len(self.lines) - 1)].number + extra_line_count
        return range(self.lines[first_index].number, last_number + 1)

    def _is_speaker(self, name: str) -> bool:
        return not is_label(name) or name.casefold() in self._direction_names

    @cached_property
    def _direction_names(self) -> set[str]:
        """Labels such as "Sent" and "Received" are speakers if both directions occur."""
        names = {header.name.casefold() for header in self.headers}
        is_bidirectional = names & _SENT_NAMES and names & _RECEIVED_NAMES
        if self.layout.order is Order.NAME_TIME and self._has_sender_fields():
            return set()  # These are the fields of one block: "Sent: 17:10", "Received: 17:11".
        return names if is_bidirectional and names <= _SENT_NAMES | _RECEIVED_NAMES else set()

    def _has_sender_fields(self) -> bool:
        lines = self.lines[max(0, self.indices[0] - 4) : self.indices[-1]]
        return any(
            header.layout.order is Order.SENDER_FIELD for line in lines for header in line.headers
        )

    def _is_dated_form(self) -> bool:
        """Return whether every date is followed by the same labels, once each, as in a log book."""
        names_by_index = dict(
            zip(self.indices, (header.name for header in self.headers), strict=True)
        )
        entries: list[list[str]] = [[]]
        for index in range(max(0, self.indices[0] - 1), self.indices[-1] + 1):
            line = self.lines[index]
            if index in names_by_index:
                entries[-1].append(names_by_index[index])
            elif line.is_only_time and not TIME_OF_DAY.search(line.text):
                entries.append([])
        if entries[0] or len(entries) < 3:
            return False
        return len(set(entries[1])) == len(entries[1]) > 1 and all(
            entry == entries[1] for entry in entries[2:]
        )

    def _is_followed_by_text(self, index: int) -> bool:
        following = [line for line in self.lines[index + 1 : index + 3] if not line.is_only_time]
        if self.layout.order is Order.NAME_LINE and following:
            # In a list of names or titles, no line is a message.
            headers = following[0].headers
            return not any(
                header.layout == self.layout and not is_label(header.name) for header in headers
            )
        if self.layout == Layout(
            Order.TIME_NAME
        ):  # Not a log of short entries: "09:00 fed the cat".
            return index + 1 < len(self.lines) and not self.lines[index + 1].starts_with_time
        return bool(following) or index == len(self.lines) - 1

    def _is_paragraph_end(self, index: int) -> bool:
        """Return whether the header has text directly above it and a blank line below it."""
        number = self.lines[index].number
        above = [line for line in self.lines[max(0, index - 2) : index] if not line.is_only_time]
        below = [line for line in self.lines[index + 1 : index + 3] if not line.is_only_time]
        indices = {line.number for line in self.lines[max(0, index - 2) : index + 3]}
        return bool(above and indices.issuperset(range(above[-1].number, number))) and not (
            below and indices.issuperset(range(number, below[0].number))
        )

    def _has_mail_fields(self) -> bool:
        return any(
            _MAIL_FIELD.match(line.text)
            for index in self.indices
            if not is_label(self.lines[index].headers[0].name)
            and self.lines[index].text.strip("*>").casefold().startswith(("from", "von", "de"))
            for line in self.lines[index + 1 : index + 4]
        )

    def _has_numeric_values(self) -> bool:
        """Return whether most entries are quantities, as in "Rice: 200 g"."""
        return 2 * sum(header.text[:1].isdigit() for header in self.headers) > len(self.headers)


def find_conversations(lines: Sequence[Line], selection: Selection) -> list[Exchange]:
    """Return the exchanges in the non-blank `lines` that are conversations, most likely first."""
    exchanges = [
        exchange for exchange in _iter_exchanges(lines) if exchange.is_conversation(selection)
    ]
    return sorted(exchanges, key=_get_rank, reverse=True)


def _get_rank(exchange: Exchange) -> tuple[float, bool, bool]:
    """Prefer more messages. At a tie, prefer the layout that explains more of each header."""
    layout = exchange.layout
    weight = {Order.SENDER_FIELD: 8, Order.TIME_WORD: 0.25, Order.TEXT_NAME: 0.5}.get(
        layout.order, 1
    )
    is_timed = all(header.timestamp for header in exchange.headers)
    message_count = exchange.recurring_count + exchange.speakers.total() / 100
    score = message_count * weight * (1.5 if is_timed else 1) / (4 if layout.is_quoted else 1)
    return score, layout.order is Order.TIME_NAME, layout.separator != ","


def _iter_exchanges(lines: Sequence[Line]) -> Iterator[Exchange]:
    """Yield each layout's dense groups of headers, and all of them if they span the text."""
    entries_by_layout: dict[Layout, list[tuple[int, Header]]] = defaultdict(list)
    for index, line in enumerate(lines):
        for header in line.headers:
            entries_by_layout[header.layout].append((index, header))
    for layout, entries in entries_by_layout.items():
        max_gap = _MAX_TRAILING_NAME_GAP if layout.order is Order.TEXT_NAME else _MAX_GAP
        groups = [[entries[0]]]
        for previous, entry in pairwise(entries):
            if entry[0] - previous[0] > max_gap:
                groups.append([])
            groups[-1].append(entry)
        if len(groups) > 1 and entries[0][0] < _MAX_GAP and layout.order is not Order.TEXT_NAME:
            groups.append(entries)
        for group in groups:
            yield Exchange(lines, [index for index, _ in group], [header for _, header in group])
