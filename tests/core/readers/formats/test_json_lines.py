import json

import pytest
from hypothesis import given

from tests.support.local_errors import assert_raises_local_message
from tests.support.text_strategies import chats, quick_settings

VALID_CONTENT = (
    '{"user": "ann", "text": "café at six", "time": 86400}\n{"user": "7", "text": "yes"}\n'
)
RECORDS = [json.loads(line) for line in VALID_CONTENT.splitlines()]
EXPECTED = [("ann", "café at six", 86400), ("7", "yes", None)]


@pytest.mark.parametrize(
    "content",
    [
        VALID_CONTENT,
        "\ufeff" + VALID_CONTENT.replace("\n", "\r\n"),
        "\n\n" + VALID_CONTENT.replace("\n", "\n  \n").rstrip(),
        VALID_CONTENT.replace("user", "User").replace("text", " TEXT"),
        VALID_CONTENT.replace("user", "screen_name").replace("text", "body"),
        VALID_CONTENT.replace('"7"', "7").replace("86400", '"86400"'),
        VALID_CONTENT.replace('"7"', '{"id": 1, "name": "7"}'),
        VALID_CONTENT.replace("86400", '"1970-01-02"'),
        VALID_CONTENT.replace("86400", '"1970-01-02T01:00:00+01:00"'),
        VALID_CONTENT
        + '{"user": "ann", "text": null}\n{"user": "a", "text": NaN}\n{"user": "ann"}\n',
        '{"exported": "today"}\n' + VALID_CONTENT + '{"user": "ann", "text": "[deleted]"}',
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    ],
)
def test_record_variants_are_parsed(corpus_files, content):
    assert [message[:3] for message in corpus_files.read_messages("a.json", content)] == EXPECTED


@quick_settings
@given(chats)
def test_messages_round_trip(module_corpus_files, chat):
    lines = (json.dumps({"author": name, "message": text}) for name, text in chat)
    assert module_corpus_files.read_authors_and_texts("a.jsonl", "\n".join(lines)) == chat


def test_ambiguous_date_is_ignored_and_reported(corpus_files):
    content = VALID_CONTENT.replace("86400", '"01/02/2024"')
    assert corpus_files.read_messages("a.jsonl", content)[0].time is None
    assert "neither Unix nor ISO" in next(
        iter(corpus_files.inspect_file("a.jsonl", content)["skipped"])
    )


def test_column_options_select_keys(corpus_files):
    content = '{"a": "ann", "b": "hi", "text": "no"}'
    selection = {"author_column": "a", "text_column": "B"}
    assert corpus_files.read_authors_and_texts("a.jsonl", content, **selection) == [("ann", "hi")]


def test_record_without_author_is_not_attributed_to_owner(corpus_files):
    content = VALID_CONTENT + '{"text": "whose?"}\n{"user": null, "text": "whose?"}'
    assert corpus_files.read_texts("a.jsonl", content, owner=("ann",)) == ["café at six"]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (VALID_CONTENT + "{oops\n", "Line 3 .* not a JSON object"),
        ('{"user": "ann", "words": "hi"}', "columns are: user, words. .*--text-column"),
        ('{"user": "a", "author": "b", "text": "hi"}', "more than one .* the author"),
        ('{"user": "ann", "text": ["hi"]}', "several values"),
        ('[{"text": "hi"}, {"text"', "truncated or invalid JSON"),
    ],
)
def test_invalid_file_reports_cause(corpus_files, content, expected_message):
    with assert_raises_local_message(expected_message):
        corpus_files.read_messages("a.jsonl", content)
