"""Pushshift's dumps of Reddit comments and submissions: JSON records whose text is Markdown."""

import html
import re
from collections.abc import Iterator

from wordfleet.readers.document import Document
from wordfleet.readers.formats import Format, json_array, json_lines
from wordfleet.readers.message import Message
from wordfleet.readers.tabular import columns

_REQUIRED_KEY_PATTERNS = (r'"subreddit(?:_id)?"\s*:', r'"author"\s*:', r'"(?:body|selftext)"\s*:')
_DELETED_MARKER = re.compile(r"\[ ?(?:deleted|removed)(?: by [\w ]+)? ?\]", re.IGNORECASE)
_BOT_SIGNATURE = re.compile(r"I(?: am|'m) a bot\b|this action was performed automatically")
# Reddit-specific markup: spoilers and superscripts.
_REDDIT_MARKUP = re.compile(r">!|!<|\^+(?=[\w(\[|])|&#x200B;")


def read_messages(document: Document) -> Iterator[Message]:
    from wordfleet.readers.parsers import markup
    from wordfleet.readers.tabular import records

    json_records = (
        records.read_json_arrays if json_array.is_recognized(document) else records.read_json_lines
    )(document)
    if document.selection.text_column or document.selection.author_column:
        yield from records.parse_records(json_records, document)
        return
    for record in json_records:
        fields = record if isinstance(record, dict) else {}
        author, title, body = (
            str(fields.get(key) or "")
            for key in ("author", "title", "body" if "body" in fields else "selftext")
        )
        if author == "AutoModerator" or _BOT_SIGNATURE.search(body):
            document.skip("messages by bots")
            continue
        text_parts = [part for part in (title, body) if part and not _DELETED_MARKER.match(part)]
        if (title or body) and not text_parts:
            document.skip("deleted messages")
            continue
        if document.is_author_selected(author):
            text_parts = [html.unescape(title)] if title in text_parts else []
            if not _DELETED_MARKER.match(body):
                text_parts += markup.extract_markdown_paragraphs(
                    _REDDIT_MARKUP.sub("", _unescape_entities(body)), document
                )
        if message := columns.create_message(
            author, "\n".join(text_parts), fields.get("created_utc"), document
        ):
            yield message


def _unescape_entities(body: str) -> str:
    """The dumps escape these three characters, even where they are Markdown syntax."""
    return body.replace("&gt;", ">").replace("&lt;", "<").replace("&amp;", "&")


def is_recognized(document: Document) -> bool:
    is_json = json_lines.is_recognized(document) or json_array.is_recognized(document)
    return is_json and all(re.search(key, document.head) for key in _REQUIRED_KEY_PATTERNS)


FORMAT = Format("pushshift", read_messages, is_recognized)
