"""One module per `wordfleet fleet` command. Each returns a `CommandReport`."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rich.console import Console
from rich.table import Table

from wordfleet.errors import escape_control_characters
from wordfleet_deploy.outcome import Outcome


@dataclass(frozen=True)
class CommandReport:
    """A command's result. `json_fields` is for `--json`; `is_success` sets the exit status."""

    is_success: bool
    json_fields: dict[str, Any]
    text: str


def build_outcome_report(
    outcomes: Mapping[str, Outcome], *notes: str, **json_fields: Any
) -> CommandReport:
    rows = ((name, *outcome) for name, outcome in outcomes.items())
    hosts = {name: outcome.to_json() for name, outcome in outcomes.items()}
    text = "\n".join([format_table(("Host", "Result", ""), rows), *notes])
    return CommandReport(
        all(outcome.is_success for outcome in outcomes.values()),
        {"hosts": hosts, **json_fields},
        text,
    )


def format_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Format a table, wrapped on a terminal and otherwise with one searchable line per row."""
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        # Text from a Pi must not inject terminal escape sequences.
        table.add_row(*map(escape_control_characters, row))
    width = None if sys.stdout.isatty() else 10_000
    console = Console(markup=False, highlight=False, emoji=False, width=width)
    with console.capture() as captured:
        console.print(table)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())
