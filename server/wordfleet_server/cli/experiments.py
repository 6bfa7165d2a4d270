"""The `report` and `sweep` commands. Imports are deferred to keep `--help` fast."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from click import Choice
from typer import Argument, Exit, Option

from wordfleet.cli.options import AuthorColumnOption, OwnerOption, TextColumnOption
from wordfleet.cli.output import JsonOption, print_result, print_status
from wordfleet.errors import WordfleetError
from wordfleet_server.run_options import (
    BASELINE_KINDS,
    FEDERATED_KINDS,
    CorpusArgument,
    InitOption,
    RoundsOption,
)

_REPORT_FILE_NAME = "report.html"
_REQUIRED_KIND_BY_OPTION = {
    "devices": "emulate",
    "prolific": "emulate",
    "authors": "local",
    "ray": "simulate",
}


def report(
    runs: Annotated[
        list[Path],
        Argument(metavar="RUN...", help="Run directories, or directories that contain them."),
    ],
    out: Annotated[
        Path | None,
        Option(
            "--out",
            "-o",
            help=f"The page (FILE.html), or a directory for it. Default: {_REPORT_FILE_NAME} in "
            "the one directory given, or else here. CSV files go beside it.",
        ),
    ] = None,
    json: JsonOption = False,
) -> None:
    from wordfleet_server.report.trials import find

    run_paths = find(runs)
    out = out or (runs[0] if len(runs) == 1 else Path())
    if out.suffix.lower() == ".csv":
        out = out.with_suffix(".html")
    print_result(
        *_compare_runs(
            run_paths, out if out.suffix.lower() in (".html", ".htm") else out / _REPORT_FILE_NAME
        ),
        json,
    )


def sweep(
    out: Annotated[
        Path, Option(metavar="DIRECTORY", help="The directory for the runs and the report.")
    ],
    corpus: CorpusArgument = None,
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=A,B", help="A setting and its values; repeatable."),
    ] = None,
    recipes: Annotated[
        list[str] | None,
        Option("--recipe", metavar="A,B", help="Built-in recipes, or TOML files."),
    ] = None,
    seed: Annotated[
        list[str] | None, Option("--seed", "--seeds", metavar="0,1,2", help="The seeds to try.")
    ] = None,
    rounds: RoundsOption = None,
    kind: Annotated[
        str | None,
        Option(
            "--with",
            click_type=Choice(FEDERATED_KINDS + BASELINE_KINDS, case_sensitive=False),
            help="What makes each run. Default: simulate.",
        ),
    ] = None,
    devices: Annotated[
        int | None, Option(min=1, max=128, help="Device processes, with emulate.")
    ] = None,
    prolific: Annotated[
        bool, Option("--prolific", help="One of the most prolific authors a device, with emulate.")
    ] = False,
    authors: Annotated[int | None, Option(min=1, help="Authors to train, with local.")] = None,
    init: InitOption = None,
    owner: OwnerOption = None,
    author_column: AuthorColumnOption = None,
    text_column: TextColumnOption = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Simulate on this Ray cluster.")
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Take what is not given from the sweep in DIRECTORY.")
    ] = False,
    json: JsonOption = False,
) -> None:
    from wordfleet_server.sweep.parameter_grid import ParameterGrid, parse_assignments, split_values
    from wordfleet_server.sweep.runner import Sweep, has_started, is_finished

    previous_sweep = Sweep.load(out) if resume else Sweep(out, None, ParameterGrid())
    assignments = [*(overrides or ()), *(f"seed={values_text}" for values_text in seed or ())]
    assignments += [] if rounds is None else [f"rounds={rounds}"]
    recipe_names = [name for values_text in recipes or () for name in split_values(values_text)]
    option_values: dict[str, object] = {
        "devices": devices,
        "prolific": prolific,
        "authors": authors,
        "owner": owner,
    }
    option_values |= {"author-column": author_column, "text-column": text_column}
    grid = ParameterGrid(
        kind or previous_sweep.grid.kind,
        recipe_names or previous_sweep.grid.recipes,
        previous_sweep.grid.values_by_setting
        | parse_assignments(assignments)
        | ({"init": [init]} if init else {}),
        previous_sweep.grid.arguments_by_option
        | {name: _format_arguments(name, value) for name, value in option_values.items() if value},
    )
    for name in [*grid.arguments_by_option, *["ray"] * bool(ray)]:
        if (required_kind := _REQUIRED_KIND_BY_OPTION.get(name, grid.kind)) != grid.kind:
            raise WordfleetError(f"--{name} is only for --with {required_kind}. Omit one of them.")

    current_sweep = Sweep(out, corpus or previous_sweep.corpus, grid)
    points, was_interrupted = current_sweep.initialize_directory(), False
    errors_by_label: dict[str, str] = {}
    try:
        current_sweep.train_points(points, [f"--ray={ray}"] if ray else [], errors_by_label)
    except KeyboardInterrupt:
        was_interrupted = True
        print_status("Stopped. To continue, run the same command again.")
    started_paths = [path for path in points if has_started(path)]
    if not started_paths:
        raise (
            KeyboardInterrupt
            if was_interrupted
            else WordfleetError(next(iter(errors_by_label.values())))
        )
    result, text = _compare_runs(started_paths, out / _REPORT_FILE_NAME)
    result |= {
        "cells": len(points),
        "finished": sum(map(is_finished, points)),
        "failed": errors_by_label,
    }
    print_result(
        result,
        "\n".join(
            [
                text,
                *(
                    f"Failed: {label}: {error_message}"
                    for label, error_message in errors_by_label.items()
                ),
            ]
        ),
        json,
    )
    if was_interrupted or errors_by_label:
        raise Exit(130 if was_interrupted else 1)


def _format_arguments(option: str, value: object) -> list[str]:
    values = value if isinstance(value, list) else [value]
    return [f"--{option}" if item is True else f"--{option}={item}" for item in values]


def _compare_runs(run_paths: Sequence[Path], report_file: Path) -> tuple[dict[str, Any], str]:
    from wordfleet_server.report import csv_tables, ranking, write_comparison_report

    if len(run_paths) > 1:
        print_status(f"Drawing {len(run_paths)} runs.")
    groups, files = write_comparison_report(run_paths, report_file)
    result = {
        "ranking": ranking.build_ranking_json(groups),
        "runs": csv_tables.build_run_rows(groups),
    }
    table = ranking.format_ranking_table(groups)
    text = f"{table}\nReport: {report_file}\nCSV: {files['csv']}, and two beside it"
    return result | {kind: str(file) for kind, file in files.items()}, text
