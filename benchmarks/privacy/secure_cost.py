"""Compares secure and plain aggregation: time, bytes, memory, and the difference in weights."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import fmean, median
from typing import Annotated

import numpy as np
import psutil
import typer

from benchmarks.privacy import runs
from benchmarks.support.memory import read_peak_memory_bytes
from wordfleet.model.artifact import Model
from wordfleet.storage.run_directory import RunDirectory

_ROUND_COUNT = 16
_EXACT_MEAN_SETTINGS = (
    "rounds=1",
    "strategy=fedavg",
    "rounding_up=0",
    "rounding_down=0",
    "update_clip=0",
)


def measure_emulation(
    text_path: Path, run_directory: Path, device_count: int, *settings: str
) -> dict[str, float]:
    """Exclude the first round, which sends the full model, and the last, which validates."""
    options = [f"--set={setting}" for setting in settings]
    command = [
        *runs.COMMAND,
        "emulate",
        str(text_path),
        f"--out={run_directory}",
        f"--devices={device_count}",
        *options,
    ]
    peak_bytes, cpu_seconds_by_round, run = 0, dict[int, float](), RunDirectory(run_directory)
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as aggregator:
        while aggregator.poll() is None:
            with suppress(psutil.Error, OSError, IndexError):  # A process has just exited.
                device_processes = [
                    child for child in aggregator.children() if "device" in child.cmdline()
                ]
                peak_bytes = max([peak_bytes, *map(read_peak_memory_bytes, device_processes)])
                cpu_seconds = sum(
                    sum(process.cpu_times()[:2]) for process in (aggregator, *device_processes)
                )
                cpu_seconds_by_round.setdefault(len(run.read_records()), cpu_seconds)
            time.sleep(0.05)
    if aggregator.returncode:
        sys.exit(aggregator.returncode)
    if not (records := run.read_records()[1:-1]):
        return {}
    first_round, *_, last_round = (
        round_number for round_number in cpu_seconds_by_round if 1 <= round_number < _ROUND_COUNT
    )
    return {
        "seconds": median(record["seconds"] for record in records),
        "cpu_seconds": (cpu_seconds_by_round[last_round] - cpu_seconds_by_round[first_round])
        / (last_round - first_round),
        "kilobytes_up": fmean(record["bytes_up"] for record in records) / device_count / 1e3,
        "kilobytes_down": fmean(record["bytes_down"] for record in records) / device_count / 1e3,
        "device_megabytes": peak_bytes / 1e6,
        "top1": run.read_metadata()["result"]["top1"],
    }


def main(corpus: Path, devices: Annotated[int, typer.Option(min=3)] = 4) -> None:
    results: dict[str, object] = {}
    mean_weights = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        text_path = runs.write_corpus(
            Path(temporary_directory, "text.jsonl"),
            runs.select_top_authors(corpus, devices, 20_000),
        )
        for name, secure in (("plain", "false"), ("secure", "true")):
            run_directory, setting = Path(temporary_directory, name), f"secure_aggregation={secure}"
            round_settings = f"rounds={_ROUND_COUNT}", f"validate_every={_ROUND_COUNT}"
            results[name] = measure_emulation(
                text_path, run_directory, devices, setting, *round_settings
            )
            measure_emulation(
                text_path,
                exact_directory := run_directory.with_suffix(".exact"),
                devices,
                setting,
                *_EXACT_MEAN_SETTINGS,
            )
            mean_weights.append(Model.load(exact_directory).weights)
    results["largest_difference"] = float(np.abs(mean_weights[0] - mean_weights[1]).max())
    print(json.dumps(results))


if __name__ == "__main__":
    typer.run(main)
