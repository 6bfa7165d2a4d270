"""Compares wordfleet with Flower and Keras on the same corpus, split, model and machine."""

import argparse
import json
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks import DATA_DIRECTORY
from benchmarks.comparison import systems, throughput
from benchmarks.comparison.evaluator import Evaluator
from benchmarks.comparison.prepare_dataset import prepare_dataset
from benchmarks.comparison.time_to_accuracy import BenchmarkResult, measure_time_to_accuracy
from wordfleet.cpu import count_usable_cores

_SYSTEMS = ("wordfleet", "tuned", "tuned+recipe", "stock")
_DEFAULT_CORPUS = DATA_DIRECTORY / "corpora/onstartups.jsonl.gz"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", type=Path, default=_DEFAULT_CORPUS)
    parser.add_argument("--devices", type=int, default=4)
    parser.add_argument("--target", type=float, default=0.16, help="validation top-1 to reach")
    parser.add_argument(
        "--limit", type=float, default=1800, help="each system's timeout in seconds"
    )
    parser.add_argument("--systems", nargs="+", choices=_SYSTEMS, default=_SYSTEMS)
    parser.add_argument("--save", type=Path, help="a JSON file for the results")
    options = parser.parse_args()
    if not options.corpus.exists():
        parser.error(f"{options.corpus} does not exist; pass a corpus, as in make bench ARGS=FILE")

    results: dict[str, BenchmarkResult] = {}
    throughputs: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory(prefix="wordfleet-bench-") as temporary_directory:
        prepare_dataset(options.corpus, options.devices, Path(temporary_directory))
        evaluator = Evaluator(Path(temporary_directory))
        for name in options.systems:
            print(name, flush=True)
            core_counts = sorted({1, min(2, count_usable_cores())})
            throughputs[name] = [
                throughput.measure_throughput(name, Path(temporary_directory), core_count)
                for core_count in core_counts
            ]
            (system_directory := Path(temporary_directory, name)).mkdir()
            with systems.start_system(
                name, options.corpus.resolve(), options.devices, system_directory
            ) as processes:
                results[name] = measure_time_to_accuracy(
                    processes, evaluator, options.target, options.limit
                )
    print(format_results_table(results, throughputs, options.target))
    if options.save:
        saved_results = {
            name: result.to_dict() | {"words_a_second": throughputs[name]}
            for name, result in results.items()
        }
        options.save.write_text(json.dumps(saved_results, indent=1))


def format_results_table(
    results: dict[str, BenchmarkResult], throughputs: dict[str, list[float]], target: float
) -> str:
    """Format a Markdown table. Parentheses show how many times better the first system is."""
    baseline, *peers = results

    def format_row(
        label: str,
        get_value: Callable[[str], float],
        format_spec: str,
        is_lower_better: bool = True,
    ) -> list[str]:
        ratios = {
            name: (get_value(name) / get_value(baseline)) ** (1 if is_lower_better else -1)
            for name in peers
        }
        cells = [f"{get_value(name):{format_spec}} ({ratios[name]:.1f}×)" for name in peers]
        return [label, f"{get_value(baseline):{format_spec}}", *cells]

    time_row = format_row(
        f"seconds to {target:.0%} top-1", lambda name: results[name].elapsed_seconds, ".1f"
    )
    for column_index, result in enumerate(results.values(), 1):
        if not result.reached_target:
            time_row[column_index] = f"over {time_row[column_index]}, at {result.top1:.1%}"
    rows = [
        ["", *results],
        ["---"] * (len(results) + 1),
        time_row,
        format_row(
            "words a second, one core",
            lambda name: throughputs[name][0],
            ",.0f",
            is_lower_better=False,
        ),
        format_row(
            "words a second, two cores",
            lambda name: throughputs[name][-1],
            ",.0f",
            is_lower_better=False,
        ),
        format_row(
            "a device's peak memory, MB", lambda name: results[name].device_megabytes, ",.0f"
        ),
        format_row(
            "a device's kB a round, both ways",
            lambda name: results[name].bytes_per_round / 1e3,
            ",.0f",
        ),
        format_row("a device's MB in all", lambda name: results[name].total_bytes / 1e6, ",.0f"),
        format_row(
            "seconds a round outside training",
            lambda name: results[name].seconds_outside_training,
            ".3f",
        ),
        ["rounds", *(str(result.round_count) for result in results.values())],
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in rows)


if __name__ == "__main__":
    main()
