"""Memory and disk over 2,000 rounds. One device is a process, and the rest are threads."""

import json
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any

import typer

from benchmarks.faults.crowd import start_lightweight_devices
from benchmarks.faults.harness import AGGREGATOR, SMALL_MODEL_SETTINGS, FleetHarness, create_harness
from wordfleet.recipe import Recipe

_SAMPLE_COUNT = 100


def _measure_usage(harness: FleetHarness, pi: str) -> dict[str, float]:
    def measure_disk_bytes(directory: Path) -> int:
        # Exclude rounds.jsonl, which grows by design, and temporary files.
        files = (
            path
            for path in directory.rglob("[!.]*")
            if path.is_file() and path != harness.run_directory.rounds_file
        )
        return sum(file.stat().st_size for file in files)

    return {
        "aggregator_megabytes": harness.processes[AGGREGATOR].memory_info().rss / 1e6,
        "pi_megabytes": harness.processes[pi].memory_info().rss / 1e6,
        "run_directory_megabytes": measure_disk_bytes(harness.run_directory.path) / 1e6,
        "pi_directory_megabytes": measure_disk_bytes(harness.directory / pi) / 1e6,
    }


def run_soak_test(corpus: Path, recipe: Recipe, device_count: int) -> dict[str, Any]:
    """Each usage value is a pair: its medians over the first and last tenths of the rounds."""
    with create_harness(corpus, device_count, partition_count=min(device_count, 10)) as harness:
        pi, *thread_names = harness.names
        harness.start_aggregator(recipe.with_overrides(rounds=recipe.rounds + _SAMPLE_COUNT))
        harness.start_device_process(pi)
        start_lightweight_devices(harness, thread_names)
        samples: list[dict[str, float]] = []
        while len(samples) < _SAMPLE_COUNT:
            harness.wait_until(
                lambda: harness.count_rounds() >= (len(samples) + 1) * recipe.rounds / _SAMPLE_COUNT
            )
            with suppress(FileNotFoundError):  # A checkpoint was being replaced.
                samples.append(_measure_usage(harness, pi))
        tenths = samples[: _SAMPLE_COUNT // 10], samples[-_SAMPLE_COUNT // 10 :]
        usage = {
            key: [median(sample[key] for sample in tenth) for tenth in tenths] for key in samples[0]
        }
        bytes_per_round = harness.run_directory.rounds_file.stat().st_size / harness.count_rounds()
        open_file_count = harness.processes[AGGREGATOR].num_fds()
        return {
            "rounds": harness.count_rounds(),
            "aggregator_open_files": open_file_count,
            "log_bytes_a_device_a_round": bytes_per_round / device_count,
            **usage,
        }


def main(corpus: Path, devices: int = 10, rounds: int = 2000, small: bool = True) -> None:
    recipe = Recipe.load().with_overrides(
        [*(SMALL_MODEL_SETTINGS if small else ()), "steps=2"], rounds=rounds, patience=0
    )
    print(json.dumps(run_soak_test(corpus, recipe, devices)))


if __name__ == "__main__":
    typer.run(main)
