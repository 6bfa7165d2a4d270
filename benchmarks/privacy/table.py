"""Measures test top-1 before training, at an epsilon of 2 and of 8, and without privacy."""

import json
import tempfile
from pathlib import Path

import typer

from benchmarks.privacy.runs import UNTRAINED_SETTINGS, run_simulation
from wordfleet.cli.output import print_status

SETTINGS_BY_ROW = {
    "start": UNTRAINED_SETTINGS,
    "2": ["dp_epsilon=2"],
    "8": ["dp_epsilon=8"],
    "none": ["dp_epsilon=0"],
}


def main(corpus: Path) -> None:
    results = {}
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name, settings in SETTINGS_BY_ROW.items():
            results[name] = run_simulation(
                corpus, Path(temporary_directory, name), *settings, recipe="private"
            )
            print_status(f"{name}: {results[name]}")
    print(json.dumps(results))


if __name__ == "__main__":
    typer.run(main)
