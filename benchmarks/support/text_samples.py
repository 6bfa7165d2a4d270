"""Generates files of any size in each format, from sentences of the built-in corpus."""

import html
import json
import random
from collections.abc import Callable, Iterator
from functools import cache
from itertools import count, islice
from pathlib import Path

from wordfleet import readers

_COMMENTS_PER_USER = 34  # The mean in LEAF's Reddit set.


@cache
def _load_sentences() -> list[str]:
    paragraphs = (message.text for message in islice(readers.read_corpus(None), 0, None, 3))
    return [
        f"{sentence.strip('.')}."
        for text in paragraphs
        for sentence in text.split(". ")
        if len(sentence) < 300
    ]


def _build_jsonl_record(index: int, text: str) -> dict[str, object]:
    return {"user": f"u{index % 500}", "text": text, "time": index}


def _build_reddit_comment(index: int, text: str) -> dict[str, object]:
    body = f"&gt; {text[:20]}\n\n**So** {text}" if index % 5 == 0 else text
    return {"author": f"u{index % 500}", "subreddit": "a", "body": body, "created_utc": index}


def _format_email(index: int, text: str) -> str:
    return (
        f"From a Wed Jan 31 21:05:33 2024\nFrom: Ann <u{index % 500}@example.org>\nSubject: Re\n"
        f"Date: Wed, 31 Jan 2024 21:05:33 +0000\n\n{text}\n\nBob wrote:\n> {text}\n\n"
    )


# Maps a file name to its header, a function that formats one message, and its footer.
FILE_TEMPLATES: dict[str, tuple[str, Callable[[int, str], str], str]] = {
    "text.txt": ("", lambda _, text: f"{text}\n", ""),
    "markdown.md": ("", lambda index, text: f"{'' if index % 5 else '- *So* '}{text}\n\n", ""),
    "jsonl.jsonl": (
        "",
        lambda index, text: json.dumps(_build_jsonl_record(index, text)) + "\n",
        "",
    ),
    "pushshift.jsonl": (
        "",
        lambda index, text: json.dumps(_build_reddit_comment(index, text)) + "\n",
        "",
    ),
    "csv.csv": (
        "user,text\n",
        lambda index, text: f'u{index % 500},"{text.replace(chr(34), "")}"\n',
        "",
    ),
    "whatsapp.txt": ("", lambda index, text: f"31/01/2024, 21:05 - u{index % 5}: {text}\n", ""),
    "telegram.json": (
        '{"messages": [',
        lambda index, text: (
            json.dumps({"from_id": "u", "from": f"u{index % 5}", "text": text}) + ","
        ),
        "{}]}",
    ),
    "mbox.mbox": ("", _format_email, ""),
    "stackexchange.xml": (
        "<posts>",
        lambda index, text: (
            f'<row OwnerUserId="{index % 500}" Body="&lt;p&gt;{html.escape(text)}"/>\n'
        ),
        "</posts>",
    ),
}


def write_sample_file(path: Path, message_count: int) -> Path:
    """Write `message_count` messages in the format that `FILE_TEMPLATES` has for `path.name`."""
    header, format_message, footer = FILE_TEMPLATES[path.name]
    rng = random.Random(0)
    with path.open("w", encoding="utf-8") as file:
        file.write(header)
        file.writelines(
            format_message(index, f"{index} {rng.choice(_load_sentences())}")
            for index in range(message_count)
        )
        file.write(footer)
    return path


def write_leaf_reddit(path: Path, size_bytes: int) -> Path:
    """Write the format of LEAF's preprocess.py: one line, with every token in both `x` and `y`."""
    rng, comment_pool, unique_numbers = random.Random(0), list(_iter_leaf_comments()), count()
    bytes_per_user = (
        _COMMENTS_PER_USER * sum(len(x) + len(y) + 8 for x, y in comment_pool) // len(comment_pool)
    )
    users = [str(user) for user in range(size_bytes // bytes_per_user + 1)]
    header = {"users": users, "num_samples": [_COMMENTS_PER_USER] * len(users)}
    with path.open("w") as file:
        file.write(json.dumps(header)[:-1] + ', "user_data": {')
        for user in users:
            comments = rng.choices(comment_pool, k=_COMMENTS_PER_USER)
            x = ", ".join(x.replace("<N>", str(next(unique_numbers))) for x, _ in comments)
            y = ", ".join(y for _, y in comments)
            file.write(f'{", " if user != "0" else ""}"{user}": {{"x": [{x}], "y": [{y}]}}')
        file.write("}}")
    return path


def _iter_leaf_comments() -> Iterator[tuple[str, str]]:
    def split_into_rows(tokens: list[object], padding: object) -> list[list[object]]:
        tokens += [padding] * (-len(tokens) % 10)
        return [tokens[offset : offset + 10] for offset in range(0, len(tokens), 10)]

    for sentence in _load_sentences()[::2]:
        tokens = ["<N>", *sentence.lower().replace(",", " ,").replace(".", " .").split(), "<EOS>"]
        label = {"subreddit": "AskReddit", "created_utc": 1512086400, "score": 1}
        label["target_tokens"] = split_into_rows([*tokens, "<PAD>"], "<PAD>")
        label["count_tokens"] = split_into_rows([1.0] * (len(tokens) + 1), 0.0)
        yield json.dumps(split_into_rows(["<BOS>", *tokens], "<PAD>")), json.dumps(label)
