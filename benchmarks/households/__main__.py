"""Measures top-1, keystrokes saved and CPU time per keystroke in households of four authors.

    python -m benchmarks.households [CORPUS...]

Progress and a Markdown table go to standard error, and the results as JSON to standard output.
"""

import argparse
import json
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.households.authors import (
    DEFAULT_CORPORA,
    HOUSEHOLD_SIZE,
    MAX_HOUSEHOLDS,
    load_author_groups,
)
from benchmarks.households.rows import BASE, CONDITIONS, ONBOARD, CorpusBenchmark, UnavailableError
from wordfleet.base_model import BUILT_IN, resolve_run_path
from wordfleet.model.artifact import Model

_SCORE_NAMES = ("top1", "keystrokes_saved", "microseconds")


def parse_arguments(command_line: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.households", description=__doc__)
    parser.add_argument("corpora", nargs="*", type=Path, default=DEFAULT_CORPORA)
    parser.add_argument(
        "--rows",
        type=_parse_rows,
        default=f"{ONBOARD},{BASE},4,20,100",
        help="comma-separated: onboard, base, or a fleet's size (default: %(default)s)",
    )
    parser.add_argument(
        "--columns",
        type=_parse_columns,
        default="alone,history,new",
        help=f"comma-separated: {', '.join(CONDITIONS)} (default: %(default)s)",
    )
    parser.add_argument(
        "--split", choices=("test", "validation"), default="test", help="tune on validation"
    )
    parser.add_argument(
        "--households", type=int, choices=range(1, MAX_HOUSEHOLDS + 1), default=MAX_HOUSEHOLDS
    )
    parser.add_argument("--base", metavar="RUN", help="a base model other than the built-in one")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="a setting of the fleets"
    )
    parser.add_argument(
        "--out", type=Path, help="a new directory in which to keep the fleets' runs"
    )
    return parser.parse_args(command_line)


def run_benchmark(arguments: argparse.Namespace, output_directory: Path) -> dict[str, Any]:
    """Return `scores[row][column]`, with each corpus's scores and their mean."""
    base_model = Model.load(resolve_run_path(arguments.base or BUILT_IN))
    run_options = [f"--set={setting}" for setting in arguments.set]
    run_options += [f"--init={arguments.base}"] if arguments.base else []
    scores: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    skipped_cells = []
    for corpus in arguments.corpora:
        name = corpus.name.partition(".")[0]
        report_progress = partial(print, f"{name}:", file=sys.stderr, flush=True)
        benchmark = CorpusBenchmark(
            load_author_groups(corpus),
            arguments.split,
            arguments.households,
            base_model,
            run_options,
            output_directory / name,
            report_progress,
        )
        for row in arguments.rows:
            for column in ["history"] if row == ONBOARD else arguments.columns:
                try:
                    cell_scores = benchmark.measure_cell(row, column).compute_scores()
                except UnavailableError as error:
                    skipped_cells.append(f"{name}, {row}, {column}: {error}")
                    report_progress(f"{row}, {column}: skipped, because {error}")
                    continue
                report_progress(f"{row}, {column}: {_format_cell(cell_scores)}")
                cell = scores[row].setdefault(column, {"corpora": {}})
                cell["corpora"][name] = cell_scores
                for key in _SCORE_NAMES:
                    cell[key] = fmean(values[key] for values in cell["corpora"].values())
    return {"split": arguments.split, "scores": scores, "skipped": skipped_cells}


def format_table(scores: dict[str, dict[str, dict[str, Any]]]) -> str:
    columns = [column for column in CONDITIONS if any(column in row for row in scores.values())]
    lines = [["top-1 %, keystrokes saved %", *map(CONDITIONS.__getitem__, columns)]]
    lines.append(["---"] * len(lines[0]))
    for row, cells in scores.items():
        label = {ONBOARD: "Onboard", BASE: "the base"}.get(row, f"{row} Pis")
        lines.append(
            [label, *(_format_cell(cells[key]) if key in cells else "" for key in columns)]
        )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _format_cell(scores: dict[str, float]) -> str:
    top1, keystrokes_saved, microseconds = map(scores.__getitem__, _SCORE_NAMES)
    return f"{100 * top1:.2f}, {100 * keystrokes_saved:.2f} ({microseconds:,.0f} µs)"


def _parse_rows(value: str) -> list[str]:
    for row in (rows := value.split(",")):
        if row not in (ONBOARD, BASE) and not (row.isdecimal() and int(row) >= HOUSEHOLD_SIZE):
            raise argparse.ArgumentTypeError(
                f"{row!r} is not {ONBOARD}, {BASE} or a size of at least {HOUSEHOLD_SIZE}"
            )
    return rows


def _parse_columns(value: str) -> list[str]:
    for column in (columns := value.split(",")):
        if column not in CONDITIONS:
            raise argparse.ArgumentTypeError(f"{column!r} is not one of {', '.join(CONDITIONS)}")
    return columns


if __name__ == "__main__":
    parsed_arguments = parse_arguments(sys.argv[1:])
    with tempfile.TemporaryDirectory() as temporary_directory:
        results = run_benchmark(parsed_arguments, parsed_arguments.out or Path(temporary_directory))
    print(format_table(results["scores"]), file=sys.stderr)
    print(json.dumps(results, indent=1))
