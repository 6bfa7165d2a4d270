"""Round time when one device of four is throttled to 4% speed, with and without a deadline."""

import json
from pathlib import Path
from statistics import fmean, median

import typer

from benchmarks.faults.harness import create_harness
from wordfleet.recipe import Recipe
from wordfleet_client.status import StatusReporter
from wordfleet_monitoring.hardware.temperature_sensor import THROTTLE_CELSIUS, TemperatureSensor

# Each case's settings, and whether it has a straggler.
CASES = {
    "fault-free": ([], False),
    "waited for": (["deadline_seconds=0"], True),
    "default": ([], True),
}


class _HotSensor(TemperatureSensor):
    """Reports a temperature at which thermal throttling allows a 4% duty cycle."""

    def read_temperature(self) -> float:
        return THROTTLE_CELSIUS - 3.2


def measure_round_time(corpus: Path, recipe: Recipe, has_straggler: bool) -> dict[str, float]:
    """Measure over the second half of the rounds."""
    with create_harness(corpus, 4) as harness:
        harness.start_aggregator(recipe)
        for name in harness.names:
            reporter = StatusReporter()
            if has_straggler and name == "pi1":
                reporter.temperature_sensor = _HotSensor(None)
            harness.start_device_thread(name, harness.create_device_app(name, reporter))
        harness.wait_until(lambda: harness.count_rounds() >= recipe.rounds - 1)
        records = harness.run_directory.read_records()[recipe.rounds // 2 : recipe.rounds - 1]
    mean_words = [
        fmean(record["by_device"].get(name, {}).get("words", 0) for record in records)
        for name in ("pi1", "pi2")
    ]
    median_seconds = median(record["seconds"] for record in records)
    return {
        "seconds_a_round": median_seconds,
        "its_words_against_anothers": mean_words[0] / mean_words[1],
    }


def main(corpus: Path, rounds: int = 14) -> None:
    results = {}
    for name, (settings, has_straggler) in CASES.items():
        recipe = Recipe.load().with_overrides(
            settings, rounds=rounds, steps=20, patience=0, warm_start_words=0
        )
        results[name] = measure_round_time(corpus, recipe, has_straggler)
    print(json.dumps(results))


if __name__ == "__main__":
    typer.run(main)
