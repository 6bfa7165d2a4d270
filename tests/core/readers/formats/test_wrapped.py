import random
import textwrap

import pytest

from tests.support import generate_sentence
from wordfleet import readers


def generate_paragraphs(count):
    rng = random.Random(count)
    return [
        " ".join(generate_sentence(rng) for _ in range(rng.randint(1, 6))) for _ in range(count)
    ]


def read_texts(path, content, newline="\n"):
    path.write_text(content, newline=newline)
    return [message.text for message in readers.read_corpus(path)]


@pytest.mark.parametrize("count", [5, 1000])
@pytest.mark.parametrize(("width", "indent", "newline"), [(60, "", "\n"), (72, "  ", "\r\n")])
def test_wrapped_lines_are_joined_into_paragraphs(tmp_path, count, width, indent, newline):
    expected = ["CHAPTER I", *generate_paragraphs(count)]
    wrapped = (textwrap.fill(text, width, initial_indent=indent) for text in expected)
    assert read_texts(tmp_path / "book.txt", "\n\n".join(wrapped), newline) == expected


def test_a_short_line_ends_a_message(tmp_path):
    prose, verse = generate_paragraphs(20), ["Roses are red", "and violets blue"]
    content = "\n\n".join([*(textwrap.fill(text) for text in prose), "\n".join(verse)])
    assert read_texts(tmp_path / "book.txt", content) == prose + verse


def test_single_line_messages_are_not_joined(tmp_path):
    rng = random.Random(0)
    sentences = [generate_sentence(rng) for _ in range(200)]
    chat_lines = [" ".join(line.lower().split()[: rng.randint(1, 14)]) for line in sentences]
    for lines in (sentences, chat_lines):
        content = "\n".join([*lines[:100], "", *lines[100:]])
        assert read_texts(tmp_path / "notes.txt", content) == lines
