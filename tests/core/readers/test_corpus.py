import bz2
import gzip
import io
import lzma
import os
import zipfile

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from tests.support.local_errors import assert_raises_local_message
from tests.support.text_strategies import quick_settings
from wordfleet import WordfleetError, readers
from wordfleet.data import inspection
from wordfleet.readers import Selection, formats

ROWS = '{"user": "ann", "text": "café at six"}\n{"user": "bob", "text": "yes"}\n'
EXPECTED_MESSAGES = [("ann", "café at six"), ("bob", "yes")]
CHAT = "1/2/24, 10:00 - Ann\xa0Lee: mine\n1/2/24, 10:01 - +44 7700-900123: theirs\n"
COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": zstandard.compress,
}


def build_zip(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def read_texts(path, selection=readers.EVERYONE):
    return [message.text for message in readers.read_corpus(path, selection)]


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_files_complete_concatenated_and_truncated(corpus_files, suffix):
    compressed = COMPRESSORS[suffix](ROWS.encode())
    assert (
        corpus_files.read_authors_and_texts(f"A.JSONL.{suffix.upper()}", compressed)
        == EXPECTED_MESSAGES
    )
    assert (
        corpus_files.read_authors_and_texts(f"a.jsonl.{suffix}", compressed * 2)
        == EXPECTED_MESSAGES * 2
    )
    assert (
        corpus_files.read_authors_and_texts(
            "a.zip", build_zip({f"in/a.jsonl.{suffix}": compressed})
        )
        == EXPECTED_MESSAGES
    )
    with pytest.raises(WordfleetError, match="not a complete"):
        corpus_files.read_messages(f"a.jsonl.{suffix}", compressed[:-12])


def test_zstd_with_pushshifts_long_window(corpus_files):
    parameters = zstandard.ZstdCompressionParameters.from_level(1, window_log=31)
    compress = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    compressed = compress.compress(ROWS.encode()) + compress.flush()
    assert zstandard.get_frame_parameters(compressed).window_size == 1 << 31
    corpus_files.write_file("dumps/RC_2024-01.zst", compressed)
    assert read_texts(corpus_files.directory) == ["café at six", "yes"]


def test_plain_text_has_one_message_per_line(corpus_files):
    assert corpus_files.read_texts("notes.txt", "one two\r\n\r\n three\rfour") == [
        "one two",
        "three",
        "four",
    ]


@pytest.mark.parametrize("name", ["chat.txt", "chat", "chat.md", "chat.log"])
def test_content_decides_the_format_before_the_name_does(corpus_files, name):
    assert corpus_files.read_authors_and_texts(name, ROWS) == EXPECTED_MESSAGES
    assert corpus_files.read_texts(name, CHAT) == ["mine", "theirs"]


def test_directory_and_zip_yield_their_non_hidden_text_files(corpus_files):
    names = ("b.txt", "sub/a.txt", ".git/a.txt", "photo.jpg", "id_rsa", "__MACOSX/b.txt")
    for name in names:
        corpus_files.write_file(f"text/{name}", name)
    assert read_texts(corpus_files.directory / "text") == ["b.txt", "sub/a.txt"]
    assert corpus_files.read_texts("text.zip", build_zip({name: name for name in names})) == [
        "b.txt",
        "sub/a.txt",
    ]


def test_same_name_files_are_distinct_authors_and_generated_files_are_skipped(corpus_files, caplog):
    for name in ("ann/a.txt", "bob/a.txt", "a/rounds.jsonl", "a/x.txt", "s/sweep.json", "s/x.txt"):
        corpus_files.write_file(name, "hello")
    corpus_files.write_file("report.csv", "run,label,seed\na,b,0\n")
    assert [message.author for message in readers.read_corpus(corpus_files.directory)] == [
        "ann/a.txt",
        "bob/a.txt",
    ]
    assert not caplog.messages


@pytest.mark.parametrize(
    ("export", "chat", "attachment"),
    [
        ("WhatsApp Chat - Bob.zip", "_chat.txt", "00000012-essay.txt"),
        ("renamed.zip", "_chat.txt", "00000012-essay.txt"),
        ("WhatsApp Chat with Bob.zip", "WhatsApp Chat with Bob.txt", "essay.txt"),
    ],
)
def test_chat_attachments_are_skipped(corpus_files, export, chat, attachment):
    members = {chat: CHAT, attachment: "Bob's essay", "IMG-20240102-WA0001.jpg": b"\xff\xd8"}
    assert corpus_files.read_texts(export, build_zip(members), owner=("ann lee",)) == ["mine"]
    for name, content in members.items():
        directory = corpus_files.write_file(f"{export.removesuffix('.zip')}/{name}", content).parent
    assert read_texts(directory, Selection(("ann lee",))) == ["mine"]


def test_chat_requires_owner_or_everyone(corpus_files, caplog):
    chat = corpus_files.write_file("chat.txt", CHAT)
    with assert_raises_local_message(r"no owner is set.*Ann Lee, \+44 7700-900123"):
        read_texts(chat, Selection())
    with assert_raises_local_message(r"no message by the owner.*Ann Lee"):
        read_texts(chat, Selection(("Ann", "Ann Lee 🌻")))
    assert read_texts(chat, Selection(("nobody", "+447700900123"))) == ["theirs"]
    assert read_texts(chat, Selection(everyone=True)) == ["mine", "theirs"]

    corpus_files.write_file("notes.txt", "a note")
    corpus_files.write_file("rows.jsonl", ROWS)
    assert read_texts(corpus_files.directory, Selection()) == ["a note"]
    assert "no owner is set" in caplog.text
    assert read_texts(corpus_files.directory, Selection(("ANN LEE", "ann"))) == [
        "mine",
        "a note",
        "café at six",
    ]


TWO_AUTHORS = {
    "a.jsonl": '{"user": "ann", "text": "mine"}\n{"user": "bob", "text": "his"}',
    "a.json": '[{"text": "whose?"}, {"user": "ann", "text": "mine"}]',
    "discord.csv": "AuthorID,Author,Date,Content\n1,ann,,mine\n2,bob,,his\n",
    "assistant.jsonl": '{"role": "ann", "content": "mine"}\n{"role": "bot", "content": "its"}',
    "RC_2024": '{"author": "ann", "subreddit": "a", "body": "mine"}\n{"author": "b", "body": "x"}',
    "a.xml": '<comments><row UserId="ann" Text="mine"/><row UserId="2" Text="x"/></comments>',
    "leaf.json": '{"user_data": {"ann": {"x": ["mine"]}, "bob": {"x": ["his"]}}}',
}


@pytest.mark.parametrize("name", TWO_AUTHORS)
def test_multi_author_file_requires_owner_in_every_format(corpus_files, name):
    for path in (
        corpus_files.write_file(name, TWO_AUTHORS[name]),
        corpus_files.write_file("a.zip", build_zip(TWO_AUTHORS)),
    ):
        with assert_raises_local_message(r"no owner is set.*ann"):
            next(readers.read_corpus(path, Selection()))
    assert corpus_files.read_texts(name, TWO_AUTHORS[name], owner=("ann",)) == ["mine"]
    assert corpus_files.inspect_file(name, TWO_AUTHORS[name])["files"][0]["needs_owner"]


def test_single_author_file_needs_no_owner_unless_it_is_a_chat(corpus_files):
    rows = ROWS.replace("bob", "ann")
    assert corpus_files.read_texts("a.jsonl", rows, everyone=False) == ["café at six", "yes"]
    assert not corpus_files.inspect_file("a.jsonl", rows)["files"][0]["needs_owner"]
    with pytest.raises(WordfleetError, match="no owner is set"):
        corpus_files.read_messages(
            "a.jsonl", rows.replace('"yes"', '"yes", "channel": 1'), everyone=False
        )


@pytest.mark.parametrize("column", ["is_from_me", "address", "Posted by", "Contact Name"])
def test_ambiguous_authorship_requires_author_column(corpus_files, column):
    table = f"{column},body\n1,mine\n0,his\n"
    for owner in ((), ("1",)):
        with assert_raises_local_message(f"{column}, body.*--author-column"):
            corpus_files.read_messages("sms.csv", table, owner=owner)
    assert corpus_files.read_texts("sms.csv", table, owner=("1",), author_column=column) == ["mine"]
    assert corpus_files.read_texts("sms.csv", table) == ["mine", "his"]


def test_invalid_files_are_logged_and_others_are_read(corpus_files, caplog):
    corpus_files.write_file("a.zip", b"not a zip")
    corpus_files.write_file(
        "b.zip", build_zip({"bad.txt": b"\xff", "good.txt": "two", "more.zip": build_zip({})})
    )
    corpus_files.write_file("c.txt", "three")
    assert read_texts(corpus_files.directory) == ["two", "three"]
    expected_fragments = (
        "a.zip is not a complete zip",
        "bad.txt is not UTF-8",
        "has other zip files",
    )
    assert all(
        part in log_message
        for part, log_message in zip(expected_fragments, caplog.messages, strict=True)
    )


@pytest.mark.parametrize("suffix", ["txt", "md", "csv", "json", "jsonl", "mbox"])
def test_non_utf8_encoding_is_reported(corpus_files, suffix):
    with pytest.raises(WordfleetError, match="Save it as UTF-8"):
        corpus_files.read_messages(f"a.{suffix}", ROWS.encode("utf-16"))


def test_unreadable_corpus_raises_error(corpus_files):
    with pytest.raises(WordfleetError, match=r"Can't read \.pdf.*\.mbox"):
        corpus_files.read_messages("a.pdf", "x")
    with pytest.raises(WordfleetError, match="Save it as UTF-8"):
        corpus_files.read_messages("a.txt", "café".encode("cp1252"))
    with pytest.raises(WordfleetError, match=r"Line 2 of .* NUL"):
        corpus_files.read_messages("a.txt", "tea\n\0\0\0")
    os.mkfifo(corpus_files.directory / "pipe")
    with pytest.raises(WordfleetError, match="is a pipe"):
        read_texts(corpus_files.directory / "pipe")


def test_the_built_in_corpus_has_every_president():
    messages = list(readers.read_corpus(None))
    assert len({message.author for message in messages}) == 43
    assert sum(len(message.text.split()) for message in messages) > 1_900_000


def test_new_format_module_is_discovered(corpus_files, monkeypatch):
    corpus_files.write_file(
        "formats/shout.py",
        "from wordfleet.readers.formats import Format\n"
        "from wordfleet.readers.message import Message\n"
        "read = lambda document: (Message('', line.upper()) for _, line in document.lines())\n"
        "FORMAT = Format('shout', read, suffixes=('.shout',))\n",
    )
    monkeypatch.setattr(
        formats, "__path__", [*formats.__path__, str(corpus_files.directory / "formats")]
    )
    monkeypatch.setattr(formats, "load_formats", formats.load_formats.__wrapped__)
    assert corpus_files.read_texts("a.shout", "hey") == ["HEY"]


VALID_FILES = {
    "a.txt": CHAT,
    "a.md": "---\na: b\n---\n# Hi\n> q\n\n```\nx\n```\n<div><![if x]>y</div>\n",
    "a.jsonl": '{"author": "a", "subreddit": "s", "body": "*hi*", "created_utc": 1}\n' + ROWS,
    "a.csv": 'title\nuser;text;time\nann;"a\nb";1\n',
    "leaf.json": '{"users": ["a"], "user_data": {"a": {"x": [[["<BOS>", "hi"]]], "y": [1]}}}',
    "result.json": '{"messages": [{"from_id": "a", "text": ["a", {"text": "b"}], "date": "1"}]}',
    "a.xml": '<posts><row OwnerUserId="1" Body="&lt;p&gt;hi" CreationDate="2020-01-01"/></posts>',
    "a.mbox": "From a 1:00\nFrom: =?utf-8?q?A?= <a@b.c>\nDate: 1 Jan 2020 10:00 +0000\n"
    "Content-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: text/html; charset=ascii\n\n"
    "<p>hi\n--b--\n",
}


@pytest.mark.parametrize("name", VALID_FILES)
@quick_settings
@given(st.data())
def test_corrupt_file_yields_messages_or_wordfleet_error(module_corpus_files, name, data):
    content = bytearray(VALID_FILES[name].encode())
    for _ in range(data.draw(st.integers(1, 3))):
        offset = data.draw(st.integers(0, len(content)))
        fragments = st.sampled_from([b"", b'"', b"[", b"{", b"}", b"\n", b"<", b"null", b"9" * 30])
        content[offset : offset + data.draw(st.integers(0, 6))] = data.draw(
            fragments | st.binary(max_size=2)
        )
    summary = module_corpus_files.inspect_file(name, bytes(content))
    for problem in filter(None, (file["problem"] for file in summary["files"])):
        assert name in problem
        assert "could not be parsed" not in problem


def test_parser_bug_affects_only_its_file(corpus_files, monkeypatch, caplog):
    monkeypatch.setattr(
        "wordfleet.readers.parsers.markup.extract_markdown_paragraphs", lambda *_, **__: 1 / 0
    )
    corpus_files.write_file("a.md", "one")
    corpus_files.write_file("b.txt", "two")
    assert read_texts(corpus_files.directory) == ["two"]
    assert "a.md could not be parsed (ZeroDivisionError)" in caplog.text


def test_zip_without_top_level_directory_and_directory_symlink(corpus_files):
    assert corpus_files.read_texts("a.zip", build_zip({"./a.txt": "one", "./.b.txt": "two"})) == [
        "one"
    ]
    (corpus_files.directory / "link").symlink_to(corpus_files.directory)
    assert inspection.inspect_corpus(corpus_files.directory, Selection())["skipped"] == {
        "links to folders": 1
    }
