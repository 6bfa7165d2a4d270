"""Writes a self-contained HTML report on one or more runs, and the same data as CSV."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from wordfleet.errors import WordfleetError
from wordfleet.storage.files import write_atomically
from wordfleet.storage.run_directory import RunDirectory
from wordfleet_server.report import csv_tables, page
from wordfleet_server.report.groups import TrialGroup, grouped
from wordfleet_server.report.trials import Trial


def write_report(run_directory: RunDirectory, summary: dict[str, Any]) -> None:
    """Write the report file in `run_directory`."""
    trial = Trial.load(run_directory.path)
    groups = grouped([replace(trial, result=trial.result | summary)])
    write_atomically(
        run_directory.report_file, page.render_page(trial.name, groups, summary.get("suggestions"))
    )


def write_comparison_report(
    run_paths: Sequence[Path], output_file: Path
) -> tuple[list[TrialGroup], dict[str, Path]]:
    """Write the page to `output_file`, and the CSV files next to it.

    An existing file is overwritten only if it is from a previous report.
    """
    files = {
        "report": output_file,
        "csv": output_file.with_suffix(".csv"),
        "rounds_csv": output_file.with_name(f"{output_file.stem}-rounds.csv"),
        "devices_csv": output_file.with_name(f"{output_file.stem}-devices.csv"),
    }
    for kind, file in files.items():
        _validate_overwrite(
            file, page.GENERATOR_TAG if kind == "report" else csv_tables.CSV_HEADER_PREFIX
        )
    groups = grouped(Trial.load_all(run_paths))
    title = groups[0].trials[0].name if len(run_paths) == 1 else f"{len(run_paths)} runs"
    output_file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(output_file, page.render_page(title, groups))
    write_atomically(files["csv"], csv_tables.render_runs_csv(groups))
    write_atomically(files["rounds_csv"], csv_tables.render_rounds_csv(groups))
    write_atomically(files["devices_csv"], csv_tables.render_devices_csv(groups))
    return groups, files


def _validate_overwrite(file: Path, signature: bytes) -> None:
    if file.exists():
        with file.open("rb") as content:
            if (header := content.read(1000)) and signature not in header:
                raise WordfleetError(
                    f"{file} exists and is not from a wordfleet report. Choose another --out."
                )
