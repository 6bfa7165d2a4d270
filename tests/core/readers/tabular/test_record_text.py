"""What is removed from a message, in every record format."""

import csv
import io
import json

import pytest


def write_csv(texts):
    csv.writer(buffer := io.StringIO()).writerows([("text",), *((text,) for text in texts)])
    return buffer.getvalue()


def write_telegram(texts):
    records = [{"type": "message", "from": "Ida", "from_id": "u1", "text": text} for text in texts]
    return json.dumps({"messages": records})


WRITERS = {
    "a.csv": write_csv,
    "a.jsonl": lambda texts: "\n".join(json.dumps({"text": text}) for text in texts),
    "a.json": json.dumps,
    "result.json": write_telegram,
}
EXPECTED_BY_INPUT = {
    "RT @max: the ferry is late": None,
    "typical RT @max: the ferry is late": "typical",
    "Loved “the ferry is late”": None,
    "Reacted 🎉 to “the ferry is late”": None,
    "Pinned a message.": None,
    "Fwd: the ferry is late": None,
    "> the ferry is late\nthen we walk": "then we walk",
    "read this\n>>> the ferry\nis late": "read this",
    "read this\n---------- Forwarded message ---------\nthe ferry is late": "read this",
    "**very** _nice_ :tada::+1: work <:party:123>": "very nice work",
    "<@U1> see <https://example.org|the map> <!here>": "@user see the map",
    "try ```rm x``` later": "try  later",
    "Ida: where are you\nMax: on the ferry\nIda: fine": None,
    "[10:00] Ida: where are you\n[10:01] Max: on the ferry": None,
}
UNCHANGED_INPUTS = [
    ">_< oops",
    "Loved the play last night",
    "at 10:30:15 set max_row_count to 2 * 3 * 4",
    "Breakfast: eggs\nLunch: soup\nBreakfast: toast",
    "Oven: hot\nTin: round",
]


@pytest.mark.parametrize("name", WRITERS)
def test_only_typed_text_is_kept(corpus_files, name):
    content = WRITERS[name]([*EXPECTED_BY_INPUT, *UNCHANGED_INPUTS])
    expected = [*filter(None, EXPECTED_BY_INPUT.values()), *UNCHANGED_INPUTS]
    assert corpus_files.read_texts(name, content, owner=("Ida",)) == expected


@pytest.mark.parametrize(
    ("column", "unset", "flagged"),
    [
        ("retweeted_status_id", "", "5"),
        ("associated_message_type", "0", "2001"),
        ("isForwarded", "false", "true"),
        ("type", "text", "service"),
    ],
)
def test_a_flagged_row_is_skipped(corpus_files, column, unset, flagged):
    table = f"user,{column},text\nida,{unset},kept\nida,{flagged},dropped\n"
    assert corpus_files.read_texts("a.csv", table) == ["kept"]
    assert corpus_files.read_texts("a.json", json.dumps([*csv.DictReader(io.StringIO(table))])) == [
        "kept"
    ]
