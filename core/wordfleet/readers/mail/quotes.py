"""Finds quoted mail in a body by structure: header blocks, separators and attribution lines.

No rule requires a known language. Known words only add evidence where the structure is weak.
"""

import re
from dataclasses import dataclass

COLONS = (":", "\uff1a")
_VERB = re.compile(
    r"\b(?:wrote|writes|schrieb|écrit|escribió|escreveu|scritto|schreef|skrev|napisa[lł]\w*|"
    r"kirjoitti|yazdı|написал\w*|пишет)\b",
    re.IGNORECASE,
)
_ADDRESS = re.compile(r"\w@[\w-]|\w at [\w-]{1,60}\.[a-z]{2}")
_BRACKETED_ADDRESS = re.compile(r"[<\[(] ?[^\s<>@\[(]{1,80}@")
_TIME = re.compile(r"(?<![\d.])\d\d?(?:[:.h]| h |時|시 ?)\d\d(?!\d|\.\d{4})")
_DATE = re.compile(
    r"(?<!\d)(?:(?:19|20|25|14)\d\d(?!\d)|\d\d?([./-]) ?\d\d?\1 ?\d\d)|(?![0-9])\d{4}"
)
_FIELD = re.compile(
    r"\*{0,2}[^\W\d][^\s:\uff1a,!?]{0,24}(?: [^\s:\uff1a,!?]{1,15}){0,2}"
    r" {0,9}(?<!\d)[:\uff1a](?!//)"
)
_FIELD_COLON = re.compile(r"(?<![\d\W])(?<!mailto)\*? ?[:\uff1a](?!//)")
_SENDER_FIELD = re.compile(r"\**(?:from|von|de|da|van|från|fra|od|от|kimden) ?:", re.IGNORECASE)
_RULE = r"[-_=*~\u2014\u2500\u2501]"
_SEPARATOR = re.compile(rf"(?:{_RULE} ?){{3,}}")
_TITLED_SEPARATOR = re.compile(
    r"(?<![-_=\u2014\u2500])([-_=\u2014\u2500])\1{1,80} ?[^\W\d_].{1,200}?\1{2}|"
    r"(?<!\*)\*{4,80} ?[^\W\d_].{1,200}?\*{4}"
)
_KNOWN_TITLE = re.compile(r"original (?:message|mail)|forwarded|\bwrote\b", re.IGNORECASE)
_KNOWN_INTRODUCTION = re.compile(
    r"on .{0,40}(?:\d:\d\d|\d{4}).{0,150}wrote: +[^ >].*|"
    r"(?:begin forwarded message|anfang der weitergeleiteten nachricht|"
    r"début du message (?:réexpédié|transféré)|inicio del mensaje reenviado) ?:",
    re.IGNORECASE,
)
_REPLY_QUOTE_PREFIX = re.compile(r"\|(?!.*\|$)|\w{1,12}>(?: |$)")
_UNSPACED_SENTENCE_END = re.compile(r"[^\d@:<]{0,500} [^\d@:< ]{1,40}?[.!?](?=[A-Z])")
_SENTENCE_END = re.compile(r"(?:[!?。]|[^\W\d]{5}\.)$")
_MAX_LINE_LENGTH = 600
_MIN_WRAP_COLUMN = 38
_MIN_QUOTED_WRAP_COLUMN = 55
_DIGIT = re.compile(r"\d")
_DOUBLED_RULE = re.compile(r"--|__|==|\*\*|\u2014\u2014|\u2500\u2500")


@dataclass(frozen=True)
class MailContext:
    """Header data that helps to classify a mail's body. The strings are case-folded."""

    is_reply: bool = False
    subject: str = ""
    sender: str = ""
    participant_names: tuple[str, ...] = ()

    def has_participant(self, text: str) -> bool:
        folded = text.casefold()
        return any(name in folded for name in self.participant_names)


class QuoteFinder:
    """Classifies the stripped `lines` of one body.

    `quoted_indices` holds the lines with a quote prefix, and `attribution_indices` the lines that
    introduce them. The sender's text may resume after these. It never resumes after `end_index`,
    where a mail without quote prefixes begins; `prefix` is the sender's text on that line.
    """

    def __init__(self, lines: list[str], context: MailContext) -> None:
        self._lines, self._context = [line[:_MAX_LINE_LENGTH] for line in lines], context
        self._full_lines = lines
        self.quoted_indices = {
            index for index, line in enumerate(lines) if self._has_quote_prefix(line)
        }
        self._include_unprefixed_continuations()
        self.attribution_indices: set[int] = set()
        for index in self.quoted_indices:
            if index - 1 not in self.quoted_indices:
                self.attribution_indices.update(self._find_attribution_above(index))
        self.end_index, self.prefix = self._find_unprefixed_mail()

    def _has_quote_prefix(self, line: str) -> bool:
        return line[:1] == ">" or (self._context.is_reply and bool(_REPLY_QUOTE_PREFIX.match(line)))

    def _include_unprefixed_continuations(self) -> None:
        """Add to `quoted_indices` each line between two quoted lines that lost its prefix."""
        lines, is_forwarded = self._lines, False
        for index in sorted(self.quoted_indices):
            if index - 1 not in self.quoted_indices:
                first_line = lines[index].lstrip("> ")
                is_forwarded = bool(
                    _FIELD.match(first_line) and _BRACKETED_ADDRESS.search(first_line)
                )
            if (
                index + 2 in self.quoted_indices
                and index + 1 not in self.quoted_indices
                and lines[index + 1]
            ):
                previous_line, line = lines[index], lines[index + 1]
                is_mid_sentence = line[0].islower() or (
                    previous_line[-1].isalpha() and line[-1].isalpha()
                )
                if is_forwarded or (
                    len(previous_line) >= _MIN_QUOTED_WRAP_COLUMN and is_mid_sentence
                ):
                    self.quoted_indices.add(index + 1)

    def _find_previous_line(self, index: int) -> int | None:
        return next(
            (
                previous_index
                for previous_index in range(index - 1, -1, -1)
                if self._lines[previous_index]
            ),
            None,
        )

    def _get_following_lines(self, index: int) -> list[str]:
        return [line for line in self._lines[index + 1 : index + 20] if line]

    def _find_attribution_above(self, quote_index: int) -> range:
        end = self._find_previous_line(quote_index)
        if end is None or end in self.quoted_indices:
            return range(0)
        start, text = self._unwrap_attribution(end)
        has_colon, has_time, has_date = (
            text.endswith(COLONS),
            _TIME.search(text),
            _DATE.search(text),
        )
        has_sender = _ADDRESS.search(text) or self._context.has_participant(text)
        if has_colon:
            first_quoted = self._lines[quote_index].lstrip("> ")
            is_attribution = bool(
                _VERB.search(text[-200:])
                or _ADDRESS.search(text)
                or (has_date and (has_time or has_sender))
                or (has_time and has_sender)
                or (has_sender and len(text.split()) <= 4 and "," not in text)
                or (_FIELD.match(first_quoted) and _ADDRESS.search(first_quoted))
            )
        else:
            is_attribution = bool(
                (has_sender and has_date and has_time)
                or (has_sender and text.endswith(">"))
                or (_VERB.search(text[-14:]) and (has_date or has_sender))
            )
        return range(start, end + 1) if is_attribution else range(0)

    def _unwrap_attribution(self, end: int) -> tuple[int, str]:
        """Return the first index and the text of a possibly wrapped line that ends at `end`."""
        lines, start = self._lines, end
        for index in range(end - 1, max(end - 4, -1), -1):
            line, tail = lines[index], " ".join(lines[start : end + 1])
            is_wrapped = len(line) + len(lines[index + 1].partition(" ")[0]) >= _MIN_WRAP_COLUMN
            if (
                not line
                or index in self.quoted_indices
                or not is_wrapped
                or _SENTENCE_END.search(line)
            ):
                break
            if tail[0] == "<" or any(
                pattern.search(line) and not pattern.search(tail)
                for pattern in (_ADDRESS, _DATE, _TIME)
            ):
                start = index
        return start, " ".join(lines[start : end + 1])

    def _find_unprefixed_mail(self) -> tuple[int, str]:
        ambiguous_separator = None
        for index, line in enumerate(self._lines):
            if not line:
                continue
            if index in self.quoted_indices:
                ambiguous_separator = None
            elif (prefix := self._match_titled_separator(index)) is not None:
                return index, prefix
            elif is_separator(line):
                if self._is_mail_separator(index):
                    return index, ""
                if (
                    self._context.is_reply
                    and not self.quoted_indices
                    and ambiguous_separator is None
                ):
                    ambiguous_separator = index
            elif not (":" in line or "\uff1a" in line or "@" in line or _DIGIT.search(line)):
                continue  # Every remaining rule needs one of these characters.
            elif self._is_header_block(index):
                return self._include_introduction(index), ""
            elif index in self.attribution_indices:
                continue
            elif self._has_inline_fields(index):
                return index, _get_unspaced_prefix(line)
            elif (start := self._match_attribution(index)) is not None:
                return start, _get_unspaced_prefix(self._lines[start])
        return len(self._lines) if ambiguous_separator is None else ambiguous_separator, ""

    def _match_titled_separator(self, index: int) -> str | None:
        """Return the text before a separator such as `--- Original message ---`, if any."""
        line = self._full_lines[index]
        if not (_DOUBLED_RULE.search(line) and (match := _TITLED_SEPARATOR.search(line))):
            return None
        prefix, suffix = line[: match.start()], line[match.end() :][:_MAX_LINE_LENGTH]
        suffix = suffix.lstrip(match[0][-1] + " ")
        following = suffix or next(iter(self._get_following_lines(index)), "")
        is_whole_line = not (prefix or suffix)
        has_fields = bool(_FIELD.match(following))
        if is_whole_line or len(set(match[0][:4])) == 1:
            is_known = _KNOWN_TITLE.search(match[0]) or _ADDRESS.search(match[0])
            if is_known or (self._context.is_reply and (has_fields or not prefix)):
                return prefix
        return prefix if has_fields and _ADDRESS.search(following) else None

    def _is_mail_separator(self, index: int) -> bool:
        if self._lines[index].startswith("_" * 20):  # Outlook's, or a mailing list's footer.
            return True
        following = " ".join(self._get_following_lines(index)[:2])
        has_timestamp = _DATE.search(following) and _TIME.search(following)
        return (
            self._context.is_reply
            and self.attribution_indices.isdisjoint(range(index, index + 5))
            and bool(has_timestamp or _BRACKETED_ADDRESS.search(following))
        )

    def _collect_fields(self, index: int) -> list[str]:
        """Return the consecutive header fields from `index`, each with its continuation lines."""
        fields, unmatched_count, is_after_blank = [self._lines[index]], 0, False
        for next_index in range(index + 1, min(index + 20, len(self._lines))):
            if not (line := self._lines[next_index]):
                continue
            if line[0] == ">" or _SEPARATOR.match(line) or unmatched_count > 1:
                break
            is_adjacent = bool(self._lines[next_index - 1])
            if _FIELD.match(line) and not (
                next_index in self.attribution_indices and line.endswith(COLONS)
            ):
                if len(fields) == 1:
                    is_after_blank = not is_adjacent
                elif len(fields) == 2 and is_after_blank and is_adjacent:
                    return fields[:1]  # It is a separate paragraph, such as a postscript.
                fields.append(line)
                unmatched_count = 0
            elif not line.endswith(COLONS) and (
                fields[-1].endswith(COLONS)  # An HTML table has the value in the next cell.
                or (is_adjacent and _BRACKETED_ADDRESS.search(line))
            ):
                fields[-1] += f" {line}"
            elif len(fields[-1]) >= _MIN_WRAP_COLUMN or len(fields) > 1:
                unmatched_count += 1
            else:
                break
        return fields

    def _is_header_block(self, index: int) -> bool:
        if not _FIELD.match(first_line := self._lines[index]):
            return False
        fields = self._collect_fields(index)
        if len(fields) > 1 and len(_FIELD_COLON.findall(fields[1])) >= 4:
            return False  # The next line is a complete header, with its fields run together.
        if len(fields) < 2:
            return False
        context, other_fields = self._context, " ".join(fields[1:])
        text = f"{first_line} {other_fields}"
        has_address = bool(_ADDRESS.search(text))
        has_timestamp = bool(_DATE.search(text) and _TIME.search(text))
        has_sender = bool(
            _SENDER_FIELD.match(first_line)
            or _ADDRESS.search(fields[0])
            or context.has_participant(fields[0])
        )
        has_subject = any(map(self._ends_with_subject, fields))
        if (
            len(fields) > 3
            and not (has_sender or _DATE.search(first_line) or self._ends_with_subject(first_line))
            and not self._lines[index + 1]
        ):
            return False  # It is the sender's paragraph. The block starts at the next field.
        if len(fields) == 2:
            is_dated = has_timestamp or (context.is_reply and _DATE.search(other_fields))
            return has_sender and bool(
                has_subject or (is_dated and (has_address or context.is_reply))
            )
        if _SENDER_FIELD.match(first_line) and (
            context.is_reply or has_address or _DATE.search(text)
        ):
            return True
        if not context.is_reply:
            return has_address + has_timestamp + has_subject + has_sender >= 3 or (
                len(fields) >= 4 and bool(_DATE.search(other_fields) and _TIME.search(other_fields))
            )
        return bool(
            has_address
            or has_subject
            or (has_sender and (_DATE.search(other_fields) or _TIME.search(other_fields)))
            or (_DATE.search(other_fields) and _TIME.search(other_fields))
            or (
                len(fields) >= 4
                and (_DATE.search(other_fields) or context.has_participant(other_fields))
            )
        )

    def _ends_with_subject(self, line: str) -> bool:
        return bool(self._context.subject) and line.casefold().endswith(f" {self._context.subject}")

    def _include_introduction(self, index: int) -> int:
        """Return the index of a line such as `Begin forwarded message:` above, or `index`."""
        previous_index = self._find_previous_line(index)
        if previous_index is not None and _TITLED_SEPARATOR.match(self._lines[previous_index]):
            return previous_index
        if previous_index is None or not self._lines[previous_index].endswith(COLONS):
            return index
        return previous_index if len(self._lines[previous_index].split()) <= 4 else index

    def _has_inline_fields(self, index: int) -> bool:
        """Return whether header fields run together from this line, which may be wrapped."""
        line = self._full_lines[index]
        if not (colon := _FIELD_COLON.search(line)):
            return False
        if len(line) < 100 and _FIELD.match(line):
            for next_index in range(index + 1, min(index + 4, len(self._lines))):
                if (
                    not self._lines[next_index]
                    or next_index in self.quoted_indices
                    or next_index in self.attribution_indices
                ):
                    break
                line += f" {self._lines[next_index]}"
        text = line[colon.start() - 1 :]
        if len(_FIELD_COLON.findall(text)) < 3:
            return False
        has_timestamp = bool(_DATE.search(text) and _TIME.search(text))
        if not self._context.is_reply:
            return has_timestamp and bool(_BRACKETED_ADDRESS.search(text))
        is_one_field = len(_FIELD_COLON.findall(self._full_lines[index])) < 2
        if is_one_field:
            return bool(_BRACKETED_ADDRESS.search(self._lines[index]))
        return has_timestamp or bool(_ADDRESS.search(text))

    def _match_attribution(self, index: int) -> int | None:
        """Return the first index of an attribution that ends at `index` before unprefixed text."""
        line, context = self._lines[index], self._context
        if _KNOWN_INTRODUCTION.fullmatch(line):
            return index
        has_colon = line.endswith(COLONS)
        if not (has_colon or (context.is_reply and ("@" in line or _TIME.search(line)))):
            return None
        start, text = self._unwrap_attribution(index)
        has_time, has_date = bool(_TIME.search(text)), bool(_DATE.search(text))
        has_address = bool(_BRACKETED_ADDRESS.search(text))
        has_verb = bool(_VERB.search(text))
        has_sender = bool(_ADDRESS.search(text)) or context.has_participant(text)
        if not context.is_reply:
            is_attribution = has_verb + has_address + (has_time or has_date) >= 2
        elif has_colon:
            is_attribution = (
                has_address
                or has_verb + has_sender + has_time + has_date >= 2
                or (has_verb and len(text.split()) <= 4)
            )
        else:
            previous_index = self._find_previous_line(index)
            if has_time and has_date and len(line) < 60 and previous_index is not None:
                name = self._lines[previous_index].casefold().partition(" <")[0]
                if (
                    name in context.participant_names
                    and previous_index not in self.attribution_indices
                ):
                    return previous_index
            is_sentence = text.endswith((".", "!", "?")) and not _FIELD_COLON.search(text)
            is_attribution = (has_address and has_date and has_time) or (
                has_date and has_time and (has_verb or has_sender) and not is_sentence
            )
        return start if is_attribution else None


def is_separator(line: str) -> bool:
    """Return whether `line` is a horizontal rule without a title."""
    return bool(_SEPARATOR.fullmatch(line[:_MAX_LINE_LENGTH]))


def _get_unspaced_prefix(line: str) -> str:
    """Return the sender's text in a line such as `See you then.On Monday, Bo wrote:`."""
    match = _UNSPACED_SENTENCE_END.match(line)
    return match[0] if match else ""
