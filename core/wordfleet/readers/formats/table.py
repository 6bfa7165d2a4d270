"""CSV and TSV as spreadsheets save them: any common separator, and an optional title."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from wordfleet.errors import WordfleetError
from wordfleet.readers.document import MAX_LINE_LENGTH, Document
from wordfleet.readers.formats import Format
from wordfleet.readers.message import Message
from wordfleet.readers.tabular import columns

_SEPARATORS = ",;\t|"
_HEADER_SEARCH_LINES = 30
_MISSING_VALUES = frozenset({"NA", "N/A", "#N/A", "NaN", "NULL", "null", "\\N"})
_LETTER = re.compile(r"[^\W\d]")


class _Header(NamedTuple):
    """A candidate header row. Candidates are ranked by their first three fields."""

    has_text: bool
    has_author: bool
    width: int
    separator: str
    line_number: int
    names: list[str]


def read_messages(document: Document) -> Iterator[Message]:
    from wordfleet.readers.tabular.rows import RowParser

    if "\0" in document.head:
        raise document.create_encoding_error()
    if not (header := _find_header(document)):
        return
    if not header.has_text and (document.selection.text_column or "").isdigit():
        column_numbers = [str(index + 1) for index in range(len(header.names))]
        header = header._replace(names=column_numbers, line_number=header.line_number - 1)
    parser = RowParser(header.names, document, {})
    column_indices, width = parser.columns, len(header.names)
    has_words: bool | None = None
    for line_number, row in _iter_rows(document, header):
        if row == header.names or not "".join(row).strip():
            continue
        if any(row[width:]):
            if column_indices.text != width - 1:
                raise WordfleetError(
                    f"Line {line_number} of {document.name} has more cells than the header. "
                    f"Put quotes around text that holds {header.separator!r}."
                )
            row[column_indices.text] = f"{header.separator} ".join(row[column_indices.text :])
        row += [""] * (width - len(row))
        if (text := row[column_indices.text]).strip() in _MISSING_VALUES:
            row[column_indices.text] = ""
        if message := parser.parse_row(row):
            has_words = has_words or bool(_LETTER.search(text))
            yield message
    parser.check_authorship()
    if has_words is False:  # Such as a play's "Line", or a count of "Comments".
        local_cause = f'has no words in its column "{header.names[column_indices.text]}"'
        cause = "has no words in its text column"
        raise columns.create_column_error("text", cause, header.names, document, local_cause)


def _find_header(document: Document) -> _Header | None:
    top_lines = document.head.split("\n", _HEADER_SEARCH_LINES)[:_HEADER_SEARCH_LINES]
    candidates = []
    for separator in _SEPARATORS:
        max_width = 0
        for line_number, line in enumerate(top_lines, 1):
            with suppress(csv.Error):
                names = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                width = sum(bool(name.strip()) for name in names)
                has_text, has_author = (
                    columns.has_known_columns(names, document) if width else (False, False)
                )
                # Rows above a header are narrower than it. In rows below it, "message" is ordinary
                # text.
                if width > max_width or (has_text and has_author and max_width <= 2):
                    candidates.append(
                        _Header(has_text, has_author, width, separator, line_number, names)
                    )
                max_width = max(max_width, width)
    # Below a single-column "text" header, a row such as "See you, read my note, too" is data.
    if first_text_line := min(
        (candidate.line_number for candidate in candidates if candidate.has_text), default=0
    ):
        candidates = [
            candidate
            for candidate in candidates
            if candidate.line_number <= first_text_line
            or _is_plausible_header(candidate, top_lines)
        ]
    # A title may be a known column name, such as "Messages", above a header of unknown names.
    if any(candidate.width > 1 and candidate.has_author for candidate in candidates):
        candidates = [candidate for candidate in candidates if candidate.width > 1]
    recognized_candidates = [
        candidate for candidate in candidates if candidate.has_text or candidate.has_author
    ]
    fallback_candidates = [
        candidate for candidate in candidates if candidate.width > 1
    ] or candidates
    if recognized_candidates:
        return max(recognized_candidates, key=lambda candidate: candidate[:3])
    return min(
        fallback_candidates,
        key=lambda candidate: (candidate.line_number, -candidate.width),
        default=None,
    )


def _is_plausible_header(candidate: _Header, top_lines: list[str]) -> bool:
    """Return whether `candidate` has an author column, or most later rows are at least as wide."""
    widths: list[int] = []
    with suppress(csv.Error):
        widths += map(
            len,
            filter(
                None, csv.reader(top_lines[candidate.line_number :], delimiter=candidate.separator)
            ),
        )
    return candidate.has_author or 2 * sum(width >= candidate.width for width in widths) > len(
        widths
    )


def _iter_rows(document: Document, header: _Header) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(MAX_LINE_LENGTH)
    row_lines: list[str] = []
    line_number = row_length = 0

    def iter_lines() -> Iterator[str]:
        nonlocal line_number, row_length
        for line_number, line in islice(document.lines(), header.line_number, None):
            if (row_length := len(line) + (row_length if row_lines else 0)) > MAX_LINE_LENGTH:
                raise document.create_length_error(
                    f"The row at line {line_number - len(row_lines)}"
                )
            row_lines.append(line)
            yield line

    separator = header.separator
    reader = csv.reader(iter_lines(), delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        row_lines.clear()
        try:
            if (row := next(reader, None)) is None:
                return
            yield line_number, row
        except csv.Error:
            if separator == "\t":  # Most programs write TSV with no quoting at all.
                yield from ((line_number, line.rstrip("\n").split("\t")) for line in row_lines)
            elif len(row_lines) == 1 and row_lines[0].count('"') % 2 == 0:
                yield (
                    line_number,
                    next(csv.reader(row_lines, delimiter=separator, skipinitialspace=True)),
                )
            else:
                raise WordfleetError(
                    f"Line {line_number - len(row_lines) + 1} of {document.name} opens a quote "
                    "that isn't closed. Close it, or save the table again from a spreadsheet."
                ) from None


def is_recognized(document: Document) -> bool:
    """Detect a table with a .txt suffix or none, such as Excel's tab-delimited export."""
    if document.suffix not in (".txt", "") or document.head.lstrip()[:1] in "[{":
        return False
    header = _find_header(document)
    if not (header and header.has_text and header.has_author):
        return False
    return all(len(name.split()) <= 3 and "." not in name[-1:] for name in header.names)


FORMAT = Format("csv", read_messages, is_recognized, (".csv", ".tsv"), is_generic=True)
