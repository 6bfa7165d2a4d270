"""Stack Exchange's XML dumps: the questions and answers of Posts.xml, and Comments.xml."""

import re
from collections.abc import Collection, Iterator

from wordfleet.errors import WordfleetError
from wordfleet.readers.document import MAX_LINE_LENGTH, MAX_NESTING_DEPTH, Document
from wordfleet.readers.formats import Format
from wordfleet.readers.message import UNNAMED_AUTHOR, Message, parse_timestamp

_DOCUMENT_START = re.compile(
    r"\s*(?:<\?xml.*?\?>\s*)?(?:<!--.*?-->\s*)?<(?:posts|comments)\b", re.S | re.I
)
_OTHER_TABLES = ("badges", "posthistory", "postlinks", "tags", "users", "votes")
_DOCUMENTATION_FILES = ("authors.txt", "license.txt", "readme.txt")
_QUESTION_AND_ANSWER_TYPE_IDS = ("1", "2")
_COMMUNITY_USER_ID = "-1"
_AUTOMATIC_COMMENT = re.compile(r"(?:[Pp]ossible duplicate of|Does this answer your question\?) \[")


def read_messages(document: Document) -> Iterator[Message]:
    from wordfleet.readers.parsers import markup

    # User IDs are unique per site, and each site has its own directory.
    site = document.relative_path.parent.name
    for row in _iter_rows(document):
        user_id = row.get("owneruserid") or row.get("userid") or ""
        name = row.get("ownerdisplayname") or row.get("userdisplayname") or ""
        if row.get("posttypeid", "1") not in _QUESTION_AND_ANSWER_TYPE_IDS:
            document.skip("tag descriptions and the like")
        elif user_id == _COMMUNITY_USER_ID or _AUTOMATIC_COMMENT.match(row.get("text", "")):
            document.skip("automatic messages")
        else:
            lines = [
                row.get("title", ""),
                markup.strip_inline_markdown(row.get("text", ""), document),
            ]
            lines += markup.extract_html_lines(row["body"], document) if "body" in row else []
            yield Message(
                f"{site}/{user_id or name or UNNAMED_AUTHOR}".lstrip("/"),
                "\n".join(filter(None, lines)).strip(),
                parse_timestamp(row.get("creationdate")),
                (user_id, name),
            )


def _iter_rows(document: Document) -> Iterator[dict[str, str]]:
    from xml.parsers import expat

    rows: list[dict[str, str]] = []
    open_tags: list[str] = []

    def handle_start_tag(tag: str, attributes: dict[str, str]) -> None:
        open_tags.append(tag.lower())
        if len(open_tags) > MAX_NESTING_DEPTH:
            raise document.create_nesting_error()
        if open_tags[0] not in ("posts", "comments"):
            reject_document()
        if open_tags[-1] == "row":
            rows.append({key.lower(): value for key, value in attributes.items()})

    def reject_document(*_: object) -> None:
        raise WordfleetError(
            f"{document.name} is XML, but not Stack Exchange's Posts.xml or Comments.xml. "
            "Give one of those, or save the text as CSV."
        )

    parser, unparsed_bytes = expat.ParserCreate(), 0
    parser.StartElementHandler, parser.EndElementHandler = (
        handle_start_tag,
        lambda _: open_tags.pop(),
    )
    parser.StartDoctypeDeclHandler = reject_document  # Its entities could expand without bound.
    try:
        for block in document.iter_blocks():
            parser.Parse(block)
            if (unparsed_bytes := 0 if rows else unparsed_bytes + len(block)) > MAX_LINE_LENGTH:
                raise document.create_length_error("A row")
            yield from rows
            rows.clear()
        parser.Parse(b"", True)
        yield from rows
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise WordfleetError(
            f"{document.name} is truncated or invalid XML. Copy it again.",
            local_message=f"{document.name} is truncated or invalid XML ({error}). Copy it again.",
        ) from error


def find_attachments(_: str, names: Collection[str]) -> Iterator[str]:
    is_dump = any(name.lower().startswith(("posts.xml", "comments.xml")) for name in names)
    attachment_prefixes = (*(f"{table}.xml" for table in _OTHER_TABLES), *_DOCUMENTATION_FILES)
    return (name for name in names if is_dump and name.lower().startswith(attachment_prefixes))


def is_recognized(document: Document) -> bool:
    return bool(_DOCUMENT_START.match(document.head[:4096]))


FORMAT = Format(
    "stackexchange", read_messages, is_recognized, (".xml",), find_attachments=find_attachments
)
