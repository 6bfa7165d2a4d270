"""The aggregator's CPU time per round, with 100 devices and the default model.

Each device has its own key, connections and thread. One trains, and all send its responses.
"""

import json
from collections import Counter
from pathlib import Path
from statistics import median
from typing import Any

import typer

from benchmarks.faults.device_threads import cache_responses
from benchmarks.faults.harness import AGGREGATOR, FleetHarness, create_harness
from benchmarks.support.memory import read_peak_memory_bytes
from wordfleet.recipe import Recipe

_WARMUP_ROUNDS = 3


def start_lightweight_devices(harness: FleetHarness, names: list[str]) -> None:
    app = cache_responses(harness.create_device_app(names[0]))
    for name in names:
        harness.start_device_thread(name, app)


def measure_scalability(corpus: Path, recipe: Recipe, device_count: int) -> dict[str, Any]:
    with create_harness(corpus, device_count, partition_count=min(device_count, 10)) as harness:
        harness.start_aggregator(recipe)
        start_lightweight_devices(harness, harness.names)
        aggregator, samples = harness.processes[AGGREGATOR], []
        for round_number in (_WARMUP_ROUNDS, recipe.rounds - 1):
            harness.wait_until(lambda: harness.count_rounds() >= round_number)  # noqa: B023
            samples.append((harness.count_rounds(), sum(aggregator.cpu_times()[:2])))
        harness.wait_for_result()
        (first_round, start_cpu_seconds), (last_round, end_cpu_seconds) = samples
        cpu_seconds = end_cpu_seconds - start_cpu_seconds
        records = harness.run_directory.read_records()
        return {
            "devices": min(record["devices"] for record in records),
            "faults": dict(
                Counter(failure for record in records for failure in record["faults"].values())
            ),
            "aggregator_cpu_seconds_a_round": cpu_seconds / (last_round - first_round),
            "seconds_a_round": median(record["seconds"] for record in records[_WARMUP_ROUNDS:]),
            "megabytes_up_a_round": median(record["bytes_up"] for record in records) / 1e6,
            "aggregator_peak_megabytes": read_peak_memory_bytes(aggregator) / 1e6,
        }


def main(corpus: Path, devices: int = 100, rounds: int = 16, combine: str = "mean") -> None:
    recipe = Recipe.load().with_overrides(rounds=rounds, patience=0, combine=combine)
    print(json.dumps(measure_scalability(corpus, recipe, devices)))


if __name__ == "__main__":
    typer.run(main)
