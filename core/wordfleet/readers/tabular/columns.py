"""Finding the author, text and time among a table's columns or a JSON record's keys."""

import html
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from wordfleet.errors import WordfleetError
from wordfleet.readers.document import Document
from wordfleet.readers.message import UNNAMED_AUTHOR, Message, parse_timestamp
from wordfleet.readers.parsers import markup
from wordfleet.readers.selection import AuthorColumnError


def _build_priority_groups(*name_groups: str) -> list[set[str]]:
    return [set(names.split()) for names in name_groups]


# Two matches in one group are ambiguous. A later group applies only if no earlier one matches.
_TEXT_COLUMNS = _build_priority_groups(
    "text body message content contents comment dialogue dialog tweet utterance msg fulltext "
    "messagetext messagebody commenttext commentbody tweettext reviewtext playerline "
    "nachricht inhalt texte texto testo tekst mensaje mensagem messaggio bericht текст сообщение",
    "sentence post review speech selftext transcript quote messages comments",
    "line note notes entry",
)
_SENDER_COLUMNS = (
    "from sender sendername fromname sentby von absender expéditeur remitente mittente"
)
_AUTHOR_COLUMNS = _build_priority_groups(
    "user author username authorname speaker character player writer screenname nick nickname "
    f"autor auteur autore benutzer usuario utilisateur автор {_SENDER_COLUMNS}",
    "userid authorid speakerid senderid fromid clientid owner handle login person who creator",
    "name displayname participant nom nombre nome naam имя",
    "role",
)
_ACCOUNT_ID_COLUMNS = _build_priority_groups("authorid senderid fromid userid speakerid")
_TIME_COLUMNS = _build_priority_groups(
    "time timestamp datetime createdutc createdat created creationdate ts timestampms sentat",
    "date datum",
)
_CHAT_COLUMNS = {
    *_SENDER_COLUMNS.split(),
    *_build_priority_groups(
        "senderid to recipient receiver isfromme fromme direction role clientmsgid threadts "
        "channel channelid chat chatid conversation conversationid room roomid"
    )[0],
}
# Such a column may identify a row's author, but is too ambiguous to use as the author column.
_PERSON_COLUMN = re.compile(
    "author|sender|speaker|user|contact|phone|address|email|member|edby$|^uid$|^by$|wrote|writtenby"
)
_SKIP_CATEGORY_BY_PLACEHOLDER = {"[deleted]": "deleted messages", "[removed]": "deleted messages"}
_SKIP_CATEGORY_BY_PLACEHOLDER["[stage direction]"] = "stage directions"
_SKIP_CATEGORY_BY_PLACEHOLDER["<media omitted>"] = "media"
# Text about HTML may contain "<br>" or "<b>", but rarely these patterns.
_HTML = re.compile(r"</(?:p|div)>\s*$|<br ?/>|<br><br>|^<(b|i|em|strong)>[^<]*</\1>")
_ENTITY = re.compile(r"&(?:amp|quot|lt|gt|nbsp|#39|#x27);")


class ColumnIndices(NamedTuple):
    """Indices into the column names."""

    text: int
    author: int | None
    time: int | None
    account_id: int | None


def has_known_columns(names: Sequence[str], document: Document) -> tuple[bool, bool]:
    """Return whether `names` has a candidate text column, and a candidate author column."""
    selection = document.selection
    return (
        bool(_find_candidates(names, selection.text_column, _TEXT_COLUMNS)),
        bool(_find_candidates(names, selection.author_column, _AUTHOR_COLUMNS)),
    )


def find_columns(names: Sequence[str], document: Document) -> ColumnIndices:
    """Return the column indices, and mark `document` as private if it has chat columns."""
    selection = document.selection
    text_indices = _find_candidates(names, selection.text_column, _TEXT_COLUMNS)
    author_indices = [
        index
        for index in _find_candidates(names, selection.author_column, _AUTHOR_COLUMNS)
        if index not in text_indices
    ]
    if len(text_indices) != 1:
        raise _create_unresolved_column_error(
            "text", selection.text_column, text_indices, names, document
        )
    other_names = [
        normalize_name(name) for index, name in enumerate(names) if index not in text_indices
    ]
    document.private |= (is_chat := not _CHAT_COLUMNS.isdisjoint(other_names))
    may_have_other_authors = not selection.everyone and (
        is_chat or any(map(_PERSON_COLUMN.search, other_names))
    )
    if len(author_indices) > 1 or (
        not author_indices and (selection.author_column or may_have_other_authors)
    ):
        raise _create_unresolved_column_error(
            "author", selection.author_column, author_indices, names, document
        )
    time_indices = _find_candidates(names, None, _TIME_COLUMNS)
    # A time of day alone does not order the rows, so prefer a date column.
    if time_indices and normalize_name(names[time_indices[0]]) == "time":
        time_indices = _find_candidates(names, "date", []) or time_indices
    # A named author column may be a direction, which the ids of accounts would subdivide.
    has_names = author_indices and (
        not selection.author_column
        or _find_candidates([names[author_indices[0]]], None, _AUTHOR_COLUMNS)
    )
    account_indices = _find_candidates(names, None, _ACCOUNT_ID_COLUMNS) if has_names else []
    account_index = (
        account_indices[0] if account_indices and author_indices[0] not in account_indices else None
    )
    return ColumnIndices(
        text_indices[0],
        author_indices[0] if author_indices else None,
        time_indices[0] if time_indices else None,
        account_index,
    )


def is_sender(name: str) -> bool:
    """Whether a column's name means a message's author, and never the other party of a chat."""
    return normalize_name(name) in _AUTHOR_COLUMNS[0]


def create_message(
    author: str | None, text: str, time: object, document: Document
) -> Message | None:
    """Return a row's message, or None to skip it. `author` is None without an author column."""
    author = "" if author is None else author.strip() or UNNAMED_AUTHOR
    if (text := text.strip())[:1] in "[<" or author[:1] == "[":  # noqa: SIM102 (for speed)
        if category := _SKIP_CATEGORY_BY_PLACEHOLDER.get(
            text.lower()
        ) or _SKIP_CATEGORY_BY_PLACEHOLDER.get(author.lower()):
            document.skip(category)
            return None
    if not text:
        document.skip("rows with no text")
        return None
    if (timestamp := parse_timestamp(time)) is None and time:
        document.skip("times that are neither Unix nor ISO 8601 (the file's order stands)")
    return Message(author, text, timestamp)


def strip_html(cell: str, document: Document) -> str:
    """Return `cell` without HTML, in which posts, reviews and tweets are often stored."""
    if "<" in cell and _HTML.search(cell):
        return "\n".join(markup.extract_html_lines(cell, document))
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), cell) if "&" in cell else cell


@lru_cache(maxsize=1024)
def normalize_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _find_candidates(
    names: Sequence[str], requested_name: str | None, priority_groups: list[set[str]]
) -> list[int]:
    if requested_name in names:
        return [names.index(requested_name)]
    normalized_names = list(map(normalize_name, names))
    for group in [{normalize_name(requested_name)}] if requested_name else priority_groups:
        if candidate_indices := [
            index for index, name in enumerate(normalized_names) if name in group
        ]:
            return candidate_indices
    return []


def _create_unresolved_column_error(
    role: str,
    requested_name: str | None,
    candidate_indices: list[int],
    names: Sequence[str],
    document: Document,
) -> WordfleetError:
    if candidate_indices:
        cause = f"has more than one column that could be the {role}"
    else:
        cause = (
            f'has no column "{requested_name}"'
            if requested_name
            else f"has no column with a usual {role} name"
        )
    if role == "author" and not (candidate_indices or requested_name):
        cause += ", and is read without one only with --everyone"
    return create_column_error(role, cause, names, document)


def create_column_error(
    role: str, cause: str, names: Sequence[str], document: Document, local_cause: str = ""
) -> WordfleetError:
    """`names` and `local_cause` may be file content, so only the local message has them."""
    name_list = ", ".join(name.strip()[:30] for name in names[:40] if name.strip())
    fix = f"Name one with --{role}-column."
    return (AuthorColumnError if role == "author" else WordfleetError)(
        f"{document.name} {cause}. {fix}",
        local_message=f"{document.name} {local_cause or cause}. "
        f"Its columns are: {name_list}. {fix}",
    )
