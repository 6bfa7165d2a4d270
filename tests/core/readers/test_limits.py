"""Input that exceeds a limit is rejected after a bounded amount of it has been read."""

import gzip
import re
import zipfile
from itertools import chain, repeat

import pytest
import zstandard

from wordfleet import WordfleetError
from wordfleet.readers import EVERYONE
from wordfleet.readers.document import MAX_LINE_LENGTH
from wordfleet.readers.file_reader import FileReader

LEAF_PREFIX = b'{"users": ["a"], "user_data": {"a": {"x": '


@pytest.mark.parametrize(
    ("name", "start", "unit", "expected_message"),
    [
        ("a.txt", b"ok\n", b"x ", "Line 2 .* over 8,388,608"),
        ("a.txt", b"1/2/24, 10:00 - Ann: hi\n", b"and more and more of the same\n", "The message"),
        ("a.csv", b'user,text\nann,"', b"x" * 99 + b"\n", "The row at line 2"),
        ("a.mbox", b"From: a@b.c\nTo: b\n\n", b"x", "A line"),
        ("a.json", b"", b"[", "nested over 100"),
        ("a.json", b'[{"text": [', b"0,", "over 262,144 parts"),
        ("a.json", LEAF_PREFIX, b"[", "nested over 100"),
        ("a.json", LEAF_PREFIX + b'["', b"x", "A value"),
        ("a.json", b'{"chats": {"x": ', b'{"x": ', "nested over 100"),
        ("a.xml", b"<posts>", b"<a>", "nested over 100"),
        ("a.xml", b'<posts><row Body="', b"x", "A row"),
    ],
)
def test_unbounded_input_is_rejected(name, start, unit, expected_message):
    block = unit * (2**19 // len(unit))
    blocks = chain([start], repeat(block, 40), ["never reached"])
    list(reader := FileReader(name, lambda: blocks, EVERYONE, name))
    assert re.search(expected_message, reader.error_message)


def test_the_objects_around_a_list_of_records_have_a_size_limit(corpus_files):
    fields = ",".join(f'"k{index}": {{"a": {{"b": {list(range(9))}}}}}' for index in range(30_000))
    with pytest.raises(WordfleetError, match="over 262,144 parts"):
        corpus_files.read_messages("a.json", f"{{\n{fields}}}")


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("a.jsonl", '{"text": ' + "[" * 100_000, "not a JSON object"),
        ("a.md", "*a " * 100_000, "A paragraph"),
        ("a.xml", '<!DOCTYPE p [<!ENTITY a "b">]><posts>&a;</posts>', "not Stack Exchange"),
    ],
    ids=["brackets", "emphasis", "entities"],
)
def test_input_that_would_exhaust_parser_memory_is_rejected(
    corpus_files, name, content, expected_message
):
    with pytest.raises(WordfleetError, match=expected_message):
        corpus_files.read_messages(name, content)


def test_deeply_nested_mail_is_skipped(corpus_files):
    parts = "".join(f"Content-Type: multipart/mixed; boundary={n}\n\n--{n}\n" for n in range(200))
    summary = corpus_files.inspect_file("a.mbox", f"From: a@b.c\nTo: d\n{parts}\nhi\n")
    assert summary["skipped"]["mails nested over 100 deep"] == 1


@pytest.mark.parametrize("suffix", ["gz", "zst", "zip"])
def test_decompression_bomb_is_rejected_before_parsing(corpus_files, suffix):
    lines = b"a\n" * MAX_LINE_LENGTH
    if suffix == "zip":  # Each member alone would pass.
        with zipfile.ZipFile(
            corpus_files.directory / "a.zip", "w", zipfile.ZIP_DEFLATED
        ) as archive:
            for index in range(4):
                archive.writestr(f"{index}.txt.zst", zstandard.compress(b" " * 2**22 + b"\n") * 4)
        content = (corpus_files.directory / "a.zip").read_bytes()
    else:
        content = (gzip.compress if suffix == "gz" else zstandard.compress)(lines) * 8
    summary = corpus_files.inspect_file(f"a.txt.{suffix}", content)
    assert "decompresses to over 200 times" in summary["files"][-1]["problem"]
    assert summary["messages"] < 1_000_000
