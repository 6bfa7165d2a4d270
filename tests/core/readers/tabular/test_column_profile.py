"""A table is skipped if its values show a conversation, and one person's notes are read."""

import json

import pytest

from wordfleet import WordfleetError, readers
from wordfleet.readers.file_reader import iter_file_readers


def write_table(files, suffix, names, rows):
    if suffix == "csv":
        return files.write_file("a.csv", "\n".join(map(",".join, [names, *rows])))
    records = [dict(zip(names, row, strict=True)) for row in rows]
    if suffix == "json":
        return files.write_file("a.json", json.dumps({"log": records}))
    return files.write_file("a.jsonl", "\n".join(map(json.dumps, records)))


@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl"])
@pytest.mark.parametrize("own_row_count", [2, 700])
@pytest.mark.parametrize(
    ("names", "owner_cells", "other_cells"),
    [
        (["status"], ["Sent"], ["Received"]),
        (["x"], ["out"], ["in"]),
        (["kind", "name"], ["outgoing", "Max"], ["incoming", "Max"]),
        (["type", "tel"], ["2", "+15550100999"], ["1", "+15550100999"]),
        (["is_from_me", "handle"], ["1", "Max"], ["0", "Max"]),
        (["wer"], ["Ida Roos"], ["Max"]),
    ],
)
def test_a_conversation_needs_a_named_column(
    corpus_files, suffix, own_row_count, names, owner_cells, other_cells
):
    rows = [[*owner_cells, "mine"]] * own_row_count + [[*other_cells, "theirs"]] * 2
    path = write_table(corpus_files, suffix, [*names, "text"], rows)
    for owner in ((), ("Max",)):
        with pytest.raises(WordfleetError, match="--author-column"):
            next(readers.read_corpus(path, readers.Selection(owner)))
    selection = readers.Selection((owner_cells[0],), author_column=names[0])
    assert [message.text for message in readers.read_corpus(path, selection)] == [
        "mine"
    ] * own_row_count


def test_a_sender_column_that_agrees_with_the_direction_is_used(corpus_files):
    table = "Type,Sender,Text\nOutgoing,Ida,mine\nIncoming,Max,theirs\n"
    assert corpus_files.read_texts("a.csv", table, owner=("Ida",)) == ["mine"]


@pytest.mark.parametrize(
    "nested", [[{"fromMe": True}, {"fromMe": False}], [{"by": "Ida"}, {"by": "Max"}]]
)
def test_nested_values_are_profiled(corpus_files, nested):
    content = json.dumps([{"key": value, "text": "hello"} for value in nested * 2])
    with pytest.raises(WordfleetError, match="--author-column"):
        corpus_files.read_messages("a.json", content, everyone=False)


def test_speakers_at_the_start_of_each_string_are_detected(corpus_files):
    with pytest.raises(WordfleetError, match="recurring names"):
        corpus_files.read_messages(
            "a.json", json.dumps(["Ida: one", "Max: two"] * 2), everyone=False
        )


@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl"])
def test_one_persons_notes_are_read(corpus_files, suffix):
    names = ["date", "category", "mood", "pinned", "stars", "note"]
    rows = [
        [f"2025-05-0{day}", "Bees" if day % 2 else "Car", "Calm", str(day % 2), str(day % 3), text]
        for day, text in enumerate(["Idea: a hive", "Todo: oil"] * 3, 1)
    ]
    messages = readers.read_corpus(
        write_table(corpus_files, suffix, names, rows), readers.Selection()
    )
    assert [message.text for message in messages] == [row[-1] for row in rows]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "Max,SECRET words\nIda,more\n"),
        ("a.csv", "Line,SECRET\n1,2\n"),
        ("a.jsonl", '{"SECRET": 1}'),
        ("a.jsonl", '{"user": "SECRET", "text": "a"}\n{"user": "b", "text": "a"}'),
        ("a.xml", '<?xml version="1.0" encoding="SECRET"?><posts/>'),
    ],
)
def test_only_the_local_message_quotes_content(corpus_files, name, content):
    path = corpus_files.write_file(name, content)
    (reader,) = iter_file_readers(path, path, readers.Selection())
    list(reader)
    assert "SECRET" in reader.describe_problem()
    assert name in reader.describe_problem(include_authors=False)
    assert "SECRET" not in reader.describe_problem(include_authors=False) + str(reader.get_error())
