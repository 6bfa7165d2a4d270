import json
import subprocess
import sys

from tests.support import run_wordfleet

CHAT = "1/2/24, 10:00 - Ann: tea at 6\n1/2/24, 10:01 - Bob\x1b[2J: ok\n1/2/24, 10:02 - Ann: <A b>\n"


def test_inspect_directory_with_chat_notes_and_invalid_file(corpus_files):
    for name, content in {
        "a.txt": CHAT,
        "b.md": "# My notes",
        "c.txt": b"\xff",
        "d.jpg": "",
    }.items():
        corpus_files.write_file(name, content)
    summary = run_wordfleet("inspect", corpus_files.directory, "--json").json
    counts = [summary[key] for key in ("format", "authors", "messages", "words")]
    assert counts == ["markdown, whatsapp", 3, 3, 5]
    assert summary["skipped"] == {"media": 1, "files of other formats": 1}
    assert "c.txt is not UTF-8" in summary["files"][2]["problem"]

    stdout = run_wordfleet("inspect", corpus_files.directory).stdout
    assert all(part in stdout for part in ("Words     5", "1  media", "not UTF-8", "--owner"))
    assert "\x1b" not in stdout

    summary = run_wordfleet("inspect", corpus_files.directory, "--as-device", "--json").json
    assert (summary["words"], summary["skipped"]["messages by others"]) == (2, 2)


def test_messages_option_prints_selected_messages_and_invalid_table_fails(corpus_files):
    stdout = run_wordfleet(
        "inspect", corpus_files.write_file("a.txt", CHAT), "--owner", "ann", "--messages"
    ).stdout
    assert json.loads(stdout) == {"user": "Ann", "text": "tea at 6", "time": None}
    table = corpus_files.write_file("a.csv", "a,b\n1,2")
    assert "columns are: a, b" in run_wordfleet("inspect", table, expected_status=1).stderr


def test_lone_surrogate_in_author_is_printed(corpus_files):
    path = corpus_files.write_file("a.jsonl", '{"user": "Ann\\ud83d", "text": "hi"}')
    assert "1  Ann\\ud83d\n" in run_wordfleet("inspect", path).stdout


def test_inspect_imports_only_required_modules(corpus_files):
    command = [sys.executable, "-X", "importtime", "-m", "wordfleet", "inspect"]
    completed_process = subprocess.run(
        [*command, corpus_files.write_file("a.txt", CHAT)], capture_output=True, check=True
    )
    imported_modules = {
        line.rpartition("|")[2].strip() for line in completed_process.stderr.decode().splitlines()
    }
    assert "regex" in imported_modules
    assert not imported_modules & {"numpy", "tensorflow", "markdown_it", "ijson", "zstandard"}


def test_messages_fails_on_an_empty_file_as_the_summary_does(corpus_files):
    path = corpus_files.write_file("a.txt", "\n")
    summary = run_wordfleet("inspect", path, expected_status=1)
    assert run_wordfleet("inspect", path, "--messages", expected_status=1).stderr == summary.stderr
    assert not run_wordfleet(
        "inspect", corpus_files.write_file("a.csv", "text\n[deleted]"), "--messages"
    ).stdout


def test_json_output_quotes_no_content_and_text_output_is_escaped(corpus_files):
    records = [{"user": user, "text": "hi"} for user in ("SECRET\x1b[2J\n\u202e", "b")]
    path = corpus_files.write_file("a\x9b.json", json.dumps(records))
    corpus_files.write_file("notes.txt", "a note")
    for corpus, status in ((path, 1), (corpus_files.directory, 0)):
        result = run_wordfleet("inspect", corpus, "--as-device", "--json", expected_status=status)
        assert "no owner is set" in result.stdout
        assert "SECRET" not in result.stdout + result.stderr
        for options in ((), ("--messages",)):
            result = run_wordfleet(
                "inspect", corpus, "--as-device", *options, expected_status=status
            )
            output = result.stdout + result.stderr
            assert r"a\x9b.json" in output
            assert r"SECRET\x1b[2J\n\u202e" in output
