"""The `inspect` command, which summarizes the text in a file or directory."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from wordfleet.cli.options import (
    AuthorColumnOption,
    EveryoneOption,
    OwnerOption,
    TextColumnOption,
    build_device_selection,
)
from wordfleet.cli.output import JsonOption, print_result
from wordfleet.errors import WordfleetError, escape_control_characters

_MAX_LISTED_AUTHORS, _MAX_LISTED_FILES = 10, 20


def inspect(
    path: Annotated[Path, Argument(help="A file or directory of text.")],
    owner: OwnerOption = None,
    everyone: EveryoneOption = False,
    author_column: AuthorColumnOption = None,
    text_column: TextColumnOption = None,
    as_device: Annotated[
        bool, Option("--as-device", help="Read as a Pi does: nobody else's words.")
    ] = False,
    messages: Annotated[
        bool, Option("--messages", help="Print every message as it is read, as JSON Lines.")
    ] = False,
    json: JsonOption = False,
) -> None:
    from wordfleet import readers
    from wordfleet.data import inspection

    selection = build_device_selection(
        owner, everyone or not (owner or as_device), author_column, text_column
    )
    if messages:
        if json:
            raise WordfleetError("--messages prints JSON Lines, not one object. Omit --json.")
        message_count = 0
        for message in readers.read_corpus(path, selection):
            message_count += 1
            print_result(
                {"user": message.author, "text": message.text, "time": message.time}, "", True
            )
        if not message_count and not inspection.inspect_corpus(path, selection)["skipped"]:
            raise readers.create_empty_corpus_error(path)
        return
    # `fleet check` fetches the JSON from a Pi, so its problems quote no file content.
    summary = inspection.inspect_corpus(
        path,
        selection,
        lambda word_count: _print_progress(f"Read {word_count:,} words"),
        local_details=not json,
    )
    _print_progress("")
    problems = [file["problem"] for file in summary["files"] if file["problem"]]
    is_one_file = [file["path"] for file in summary["files"]] == [str(path)]
    if len(problems) == 1 and (is_one_file or not summary["messages"]):
        raise WordfleetError(problems[0])
    if not summary["messages"] and not problems and not summary["skipped"]:
        raise readers.create_empty_corpus_error(path)
    print_result(
        summary,
        "\n".join(
            map(escape_control_characters, _format_summary(summary, bool(owner or everyone)))
        ),
        json,
    )
    if problems and not summary["messages"]:
        sys.exit(1)


def _print_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def _format_summary(summary: Mapping[str, Any], has_author_selection: bool) -> Iterator[str]:
    yield f"Format    {summary['format'] or 'none'}"
    yield from (f"{key.title():9} {summary[key]:,}" for key in ("authors", "messages", "words"))
    yield from _format_table(
        "author", summary["by_author"][:_MAX_LISTED_AUTHORS], summary["authors"]
    )
    if len(files_with_messages := [file for file in summary["files"] if file["messages"]]) > 1:
        rows = [
            file | {"file": f"{file['path']} ({file['format']})"} for file in files_with_messages
        ]
        yield from _format_table("file", rows[:_MAX_LISTED_FILES], len(rows))
    problems = [file["problem"] for file in summary["files"] if file["problem"]]
    if summary["skipped"] or problems:
        yield from ("", "Skipped")
        yield from (
            f"{count:>9,}  {skip_reason}" for skip_reason, count in summary["skipped"].items()
        )
        yield from (f"  {problem}" for problem in problems)
    if not has_author_selection and any(file["needs_owner"] for file in files_with_messages):
        yield from (
            "",
            "On a Pi, a chat, mailbox or file of many authors needs --owner or --everyone.",
        )


def _format_table(key: str, rows: list[dict[str, Any]], total_row_count: int) -> Iterator[str]:
    if rows:
        yield from ("", f" messages       words  {key}")
        yield from (f"{row['messages']:>9,} {row['words']:>11,}  {row[key]}" for row in rows)
    if total_row_count > len(rows):
        yield f"{'':23}and {total_row_count - len(rows):,} more"
