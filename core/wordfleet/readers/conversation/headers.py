"""Candidate message headers: every way in which a line can be read as naming a speaker."""

import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from wordfleet.readers.conversation.labels import is_proper_name
from wordfleet.readers.conversation.timestamps import TIME_OF_DAY, TIMESTAMP
from wordfleet.readers.parsers.direction_marks import INVISIBLE_CHARACTERS


class Order(Enum):
    """The order of a header's parts."""

    TIME_NAME = auto()
    NAME_TIME = auto()
    NAME_TEXT = auto()
    NAME_LINE = auto()
    SENDER_FIELD = auto()
    # In these two, the name cannot be separated from the message reliably.
    TIME_WORD = auto()
    TEXT_NAME = auto()


class Layout(NamedTuple):
    """What the headers of one conversation have in common. `separator` is "\n" between lines."""

    order: Order
    separator: str = ""
    is_quoted: bool = False


class Header(NamedTuple):
    """`text` is the part of the message that is on the header's line."""

    layout: Layout
    name: str
    text: str = ""
    timestamp: str = ""

    @property
    def has_time_of_day(self) -> bool:
        return bool(TIME_OF_DAY.search(self.timestamp))


class Line(NamedTuple):
    """A stripped line. `starts_with_time` is true for dividers and notices as well as headers."""

    number: int
    text: str
    headers: tuple[Header, ...] = ()
    starts_with_time: bool = False
    is_only_time: bool = False
    text_after_time: str = ""


_MAX_HEADER_LENGTH = 160
_MAX_NAME_LENGTH = 60
_MAX_NAME_WORDS = 6
# A fast pre-filter: most lines of prose fail it and skip the slower patterns.
_HEADER_HINT = re.compile(r"[\d:：>»›→|\t\]*_)–—~=•·/]")
_DIGIT = re.compile(r"\d")
_MARKER = re.compile(
    r"(?P<quote>(?:>\s?){1,9})?(?:[-*•+]\s|\d{1,5}[.)]\s(?!\d|\S{3,12} \d{4})|#{1,6}\s|[-=]{2,}\s)?"
)
_EMPHASIS = re.compile(r"\*{1,2}|(?<!\w)_{1,2}|_{1,2}(?!\w)|`")
_SEPARATOR = (
    r"(?:\s?[:：](?![:/]|\d\d)|\s{0,9}[>»›→|]{1,3}|\s(?:::|[-–—~=>•·/]{1,3})(?=\s|$)|\t|\s{2,9})"
)
_WRAPPED_NAME = re.compile(
    r"(?:<[ @+%]?(?P<angle>[^<>/]{1,60})>|\[(?P<square>[^][]{1,60})\](?!\()|"
    r"\((?P<round>[^()]{1,60})\)|\{(?P<curly>[^{}]{1,60})\})"
    rf"(?:{_SEPARATOR}|(?=\s|$))"
)
_BOLD_NAME = re.compile(rf"(\*\*|__)(?P<name>[^*]{{1,60}}?):?\1(?:{_SEPARATOR}|(?=\s|$))")
_PLAIN_NAME = re.compile(rf"((?:<[^<>]{{1,60}}>|[^<]){{1,60}}?)({_SEPARATOR})")
_DELIMITED_NAME = re.compile(r"([^,;]{1,60})([,;])")
_PADDING = " \t\u00a0\u202f,;:：|·•~/=>»–—-"
_LEADING_PADDING = re.compile(rf"(?:{_SEPARATOR}|[,;])?\s*")
_DIRECTION_ARROW = re.compile(r" (?:(<<?|<-|←)|>>?|->|→) (?![^\s>]{1,40}>|[^:>»]{1,40}[:>»] )")
_FIRST_WORD = re.compile(r"\+[\d ()-]{7,20}|\S{1,60}")
_PARENTHETICAL = re.compile(r"\([^()]*\)")
_TRAILING_NAME_HINT = re.compile(r"[—–~|(\[\t-]")
_TRAILING_NAME = re.compile(r"\w.*?(?:\s[—–~|-]{1,2}\s?|\s[(\[]|\t)([^\s()\[\]—–|-][^()\[\]—–|]*)")
_NAME_AFFIX = re.compile(
    r"^(?:From|By|from|by):? +| to (?:Everyone|Me|All|[A-Z]).*|"
    r" (?:says|said|wrote|writes|replied|sent|schrieb|a écrit|escribió)(?: on| at)?$|"
    r" \((?:pinned|edited|you|s?he/\w+|they/\w+)\)$"
)
_NOT_A_NAME = re.compile(r"[!?\"“”]|\w{3}\.$|[,;:]$|: |^[-–—(\[]|^[\W\d]{0,6}$(?<=[ -~])")
_SENDER_FIELD = re.compile(
    r"(?i)(?:from|sender|sent by|author|user(?:name)?|speaker|name|by|who|von|absender|de|da|van|"
    r"från|fra|od|от|发件人|差出人|direction) ?[:：=]\s*(\S.{0,90})"
)


def parse_lines(lines: Iterable[tuple[int, str]]) -> Iterator[Line]:
    """Yield each line with its headers. A name and a time on adjacent lines form one header."""
    previous: Line | None = None
    for number, text in lines:
        line = _parse_line(number, text.strip())
        if previous:
            if previous.is_only_time and not line.starts_with_time:
                line = _add_two_line_header(line, previous.text, Order.TIME_NAME)
            elif line.is_only_time and not previous.starts_with_time:
                previous = _add_two_line_header(previous, line.text, Order.NAME_TIME)
            yield previous
        previous = line
    if previous:
        yield previous


def _add_two_line_header(line: Line, timestamp: str, order: Order) -> Line:
    if not (name := _unwrap_name(_EMPHASIS.sub("", line.text).lstrip("# "))):
        return line
    header = Header(Layout(order, "\n"), name, "", timestamp)
    return line._replace(headers=(*line.headers, header))


def _may_be_header(text: str) -> bool:
    line_ends = text if len(text) <= 90 else text[:_MAX_NAME_LENGTH] + text[-30:]
    if _HEADER_HINT.search(line_ends) or " -" in line_ends or "  " in line_ends:
        return True
    is_sentence = text.endswith((".", "?", "!", '"')) and text[-3:-2] != " "
    return bool(text) and not is_sentence and line_ends.count(" ") < _MAX_NAME_WORDS


def _parse_line(number: int, text: str) -> Line:
    if not _may_be_header(text):
        return Line(number, text)
    visible = text if text.isascii() else INVISIBLE_CHARACTERS.sub("", text)
    marker = _MARKER.match(visible)
    assert marker
    body = visible[marker.end() :]
    has_digit = _DIGIT.search(body, 0, _MAX_HEADER_LENGTH)
    unstyled = _EMPHASIS.sub("", body[:_MAX_HEADER_LENGTH]) + body[_MAX_HEADER_LENGTH:]
    time = TIMESTAMP.search(unstyled, 0, _MAX_HEADER_LENGTH) if has_digit else None
    starts_with_time, is_only_time = bool(time and not time.start()), False
    remainder = ""
    if time and starts_with_time:
        remainder = unstyled[time.end() :].lstrip(_PADDING)
        if arrow := _DIRECTION_ARROW.match(unstyled, time.end()):
            remainder = f"{'Received' if arrow[1] else 'Sent'}: {unstyled[arrow.end() :]}"
        elif (bold := _BOLD_NAME.search(body, 0, _MAX_HEADER_LENGTH)) and remainder.startswith(
            f"{bold['name']} "
        ):
            text_after_name = body[bold.end() :].strip()
            remainder = f"{bold['name']}: {text_after_name}" if text_after_name else remainder
        is_only_time = not remainder.strip(_PADDING) or bool(
            " " in remainder and _PARENTHETICAL.fullmatch(remainder) and not remainder.istitle()
        )
        headers = [] if is_only_time else list(_find_names_after_time(remainder, time[0]))
    else:
        headers = list(_find_untimed_names(body, unstyled, marker[0]))
        if time and (header := _find_name_before_time(unstyled, time)):
            headers.append(header)
    headers += _find_trailing_name(unstyled)
    if marker["quote"]:
        headers = [
            header._replace(layout=header.layout._replace(is_quoted=True)) for header in headers
        ]
    return Line(number, text, tuple(headers), starts_with_time, is_only_time, remainder)


def _find_names_after_time(remainder: str, timestamp: str) -> Iterator[Header]:
    def create_header(name: str, separator: str, text: str) -> Header:
        return Header(Layout(Order.TIME_NAME, separator), name, text.strip(), timestamp)

    if parts := _split_name(remainder):
        yield create_header(*parts)
    elif name := _clean_name(remainder):
        yield create_header(name, "", "")
    if (match := _DELIMITED_NAME.match(remainder)) and (name := _clean_name(match[1])):
        yield create_header(name, match[2], remainder[match.end() :])
    if word := _FIRST_WORD.match(remainder):
        name, text = word[0].strip(_PADDING), remainder[word.end() :]
        yield Header(Layout(Order.TIME_WORD), name, text, timestamp)


def _find_name_before_time(text: str, time: re.Match[str]) -> Header | None:
    before, after = text[: time.start()], text[time.end() :]
    if not (name := _unwrap_name(before)):
        return None
    padding = _LEADING_PADDING.match(after)
    assert padding
    return Header(Layout(Order.NAME_TIME), name, after[padding.end() :], time[0])


def _find_untimed_names(body: str, unstyled: str, marker: str) -> Iterator[Header]:
    if (field := _SENDER_FIELD.fullmatch(unstyled)) and (name := field[1].strip().replace('"', "")):
        yield Header(Layout(Order.SENDER_FIELD), name)
    parts = _split_name(unstyled)
    if (bold := _BOLD_NAME.match(body)) and (name := _clean_name(bold["name"])):
        parts = name, "*", body[bold.end() :]
    if parts:
        name, separator, text = parts
        text, timestamp = _remove_outer_timestamp(text.strip())
        yield Header(Layout(Order.NAME_TEXT, separator), name, text, timestamp)
    elif (name := _clean_name(unstyled.lstrip("—–~ "))) and (
        is_proper_name(name) or name.isalpha()
    ):
        yield Header(Layout(Order.NAME_LINE, marker.strip("> 0123456789")), name)


def _find_trailing_name(text: str) -> list[Header]:
    """Find a name after the message, as in "see you (Ann, 17:10)"."""
    suffix = text[-2 * _MAX_NAME_LENGTH :].lstrip(f"{_PADDING}.!?'\"()")
    if suffix[-1:] in ".?!":
        return []
    if not _TRAILING_NAME_HINT.search(suffix):
        return []
    if _DIGIT.search(suffix):
        suffix = TIMESTAMP.sub("", suffix)
    match = _TRAILING_NAME.fullmatch(suffix.rstrip(f"{_PADDING})]"))
    name = match and _clean_name(match[1])
    if not (name and is_proper_name(name)):
        return []
    return [Header(Layout(Order.TEXT_NAME), name, text)]


def _split_name(text: str) -> tuple[str, str, str] | None:
    """Split "Ann: hi" or "<ann> hi" into the name, the kind of separator and the message."""
    if match := _WRAPPED_NAME.match(text):
        name, separator = match[match.lastgroup or 0], text[0]
    elif match := _PLAIN_NAME.match(text):
        name, separator = match[1], match[2].strip() or "\t"
    else:
        return None
    name = _clean_name(name)
    return (name, separator, text[match.end() :]) if name else None


def _remove_outer_timestamp(text: str) -> tuple[str, str]:
    """Split a bracketed timestamp from the end of `text`."""
    if text.endswith((")", "]")):
        start = max(text.rfind("("), text.rfind("["))
        if start > 0 and TIMESTAMP.fullmatch(text[start:]):
            return text[:start].rstrip(), text[start:]
    return text, ""


def _unwrap_name(text: str) -> str:
    """As `_clean_name`, for a name that may have brackets around it and separators after it."""
    wrapped = _WRAPPED_NAME.match(text.replace(",", " "))
    if wrapped and not text[wrapped.end() :].strip(_PADDING):
        return _clean_name(wrapped[wrapped.lastgroup or 0])
    return _clean_name(text.strip(_PADDING))


def _clean_name(text: str) -> str:
    """Return the name in `text`, or "" if `text` is too long or has a sentence's punctuation."""
    if len(text) > _MAX_NAME_LENGTH:
        return ""
    words = _NAME_AFFIX.sub("", text.strip()).lstrip("~ \u202f").split()
    name = " ".join(words)
    return "" if not words or len(words) > _MAX_NAME_WORDS or _NOT_A_NAME.search(name) else name
