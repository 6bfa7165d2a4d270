"""LEAF's JSON (Caldas et al. 2018): its Reddit, Shakespeare and Sent140 data sets."""

import html
import re
from collections.abc import Iterator
from typing import Any

from wordfleet.errors import WordfleetError
from wordfleet.readers.document import Document
from wordfleet.readers.formats import Format
from wordfleet.readers.message import Message
from wordfleet.readers.parsers.json_stream import JsonEvent, JsonStream

_DOCUMENT_START = re.compile(r'\s*\{\s*"(?:users|num_samples|hierarchies|user_data)"\s*:\s*[\[{]')
_SAMPLE_LENGTH, _MAX_PASSAGE_LENGTH = 80, 1 << 17
_PADDING_TOKENS = frozenset({"<BOS>", "<EOS>", "<PAD>", "<UNK>"})
# LEAF's placeholders, mapped to text that the tokenizer converts to its own placeholders.
_PLACEHOLDER_REPLACEMENTS = {
    "<url>": "http://link",
    "<user>": "u/user",
    "<subreddit>": "r/subreddit",
}
_PLACEHOLDER_PATTERN = re.compile("|".join(_PLACEHOLDER_REPLACEMENTS), re.IGNORECASE | re.ASCII)
_SENTENCE_END = re.compile(r"(?<=[.?!]) +")


def read_messages(document: Document) -> Iterator[Message]:
    stream = JsonStream(document)
    for root_event in stream.events:
        for key, field_event in stream.iter_fields(root_event):
            if key != "user_data":
                stream.skip_value(field_event)
                continue
            for user, user_event in stream.iter_fields(field_event):
                yield from (
                    Message(user, text) for text in _iter_user_texts(stream, user_event, document)
                )


def _iter_user_texts(
    stream: JsonStream, user_event: JsonEvent, document: Document
) -> Iterator[str]:
    """Yield one user's texts. Shakespeare's samples, sliding windows of stride 1, are merged."""
    passage: list[str] = []
    previous_text = last_character = ""
    for key, field in stream.iter_fields(user_event):
        if key == "x":
            for sample in map(stream.read_leaves, stream.iter_items(field)):
                text = _decode_sample(sample, document)
                if (
                    len(text) == len(previous_text) == _SAMPLE_LENGTH
                    and text[:-1] == previous_text[1:]
                ):
                    passage.append(text[-1])
                    if len(passage) > _MAX_PASSAGE_LENGTH and text[-1] == " ":
                        yield from _split_passage(passage)
                        passage = [""]
                else:
                    yield from _split_passage(passage)
                    passage = [text]
                previous_text = text
        elif (
            key == "y" and len(previous_text) == _SAMPLE_LENGTH
        ):  # The last label is the text's last character.
            for label in stream.iter_items(field):
                stream.skip_value(label)
                last_character = (
                    label[1] if isinstance(label[1], str) and len(label[1]) == 1 else ""
                )
        else:
            stream.skip_value(field)
    yield from _split_passage([*passage, last_character] if last_character else passage)


def _split_passage(passage: list[str]) -> list[str]:
    """Merged windows have no speech boundaries, so each sentence becomes a message."""
    text = "".join(passage).strip()
    return _SENTENCE_END.split(text) if len(passage) > 1 else [text]


def _decode_sample(sample: list[Any], document: Document) -> str:
    try:
        if len(sample) in (5, 6) and sample[0] != "<BOS>" and str(sample[0]).isdigit():
            from wordfleet.readers.tabular.record_text import remove_retweet

            # Sent140: id, date, query, user, text, set.
            return remove_retweet(html.unescape(sample[4]), document)
        text = " ".join([token for token in sample if token not in _PADDING_TOKENS])
    except TypeError:
        raise WordfleetError(
            f"{document.name} is a LEAF file of numbers, not text. "
            "Give Reddit, Shakespeare or Sent140."
        ) from None
    return (
        _PLACEHOLDER_PATTERN.sub(lambda match: _PLACEHOLDER_REPLACEMENTS[match[0].lower()], text)
        if "<" in text
        else text
    )


def is_recognized(document: Document) -> bool:
    """A long user list may fill the head, whereas a JSON Lines record would end within it."""
    head = document.head
    return bool(_DOCUMENT_START.match(head)) and ('"user_data"' in head or "}" not in head)


FORMAT = Format("leaf", read_messages, is_recognized)
