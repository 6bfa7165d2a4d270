"""A run with seeded faults, against a baseline: kill -9, disconnects, stalls and a full disk.

The benchmark only injects faults and reverts them. It restarts a killed process, as Docker would.
"""

import json
import random
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import typer

from benchmarks.faults.harness import AGGREGATOR, SMALL_MODEL_SETTINGS, FleetHarness, create_harness
from benchmarks.faults.tcp_proxy import TcpProxy
from wordfleet.cli.output import print_status
from wordfleet.recipe import Recipe

# Each kind, and whether its target is the aggregator.
FAULT_KINDS = {
    "device killed": False,
    "aggregator killed": True,
    "link reset": False,
    "link silent": False,
    "device stalled": False,
    "aggregator stalled": True,
    "disk full": True,
}


class InjectedFault(NamedTuple):
    round_number: int
    kind: str
    target: str
    delay_seconds: float
    duration_seconds: float


def schedule_faults(
    fault_count: int, round_count: int, names: list[str], seed: int
) -> list[InjectedFault]:
    """Use each kind equally. One in four stalls or silent links exceeds the straggler timeout."""
    rng = random.Random(seed)
    kinds = [list(FAULT_KINDS)[index % len(FAULT_KINDS)] for index in range(fault_count)]
    rng.shuffle(kinds)
    faults = []
    for index, kind in enumerate(kinds):
        is_long = kind in ("link silent", "device stalled") and rng.random() < 0.25
        target = AGGREGATOR if FAULT_KINDS[kind] else rng.choice(names)
        round_number = 1 + int((index + rng.random()) * 0.9 * round_count / fault_count)
        duration_seconds = rng.uniform(6, 8) if is_long else rng.uniform(0.2, 1.5)
        faults.append(
            InjectedFault(round_number, kind, target, rng.uniform(0, 0.2), duration_seconds)
        )
    return faults


@contextmanager
def _inject_fault(
    harness: FleetHarness, proxies: dict[str, TcpProxy], fault: InjectedFault
) -> Iterator[None]:
    process = harness.processes[fault.target]
    if fault.kind.endswith("killed"):
        harness.kill_process(fault.target)
        yield
        harness.restart_process(fault.target)
    elif fault.kind.endswith("stalled"):
        process.suspend()
        yield
        process.resume()
    elif fault.kind == "disk full":
        # Limit files to 64 bytes, until the aggregator logs that it will retry.
        line_count, limits = len(harness.output_lines), process.rlimit(psutil.RLIMIT_FSIZE)
        process.rlimit(psutil.RLIMIT_FSIZE, (64, limits[1]))
        harness.wait_until(
            lambda: any("Trying again in" in line for line in harness.output_lines[line_count:])
        )
        yield
        process.rlimit(psutil.RLIMIT_FSIZE, limits)
    else:
        proxies[fault.target].drop_link(drop_silently=fault.kind == "link silent")
        yield
        proxies[fault.target].restore_link()


def train_with_faults(
    corpus: Path | None, recipe: Recipe, device_count: int, fault_count: int, seed: int = 0
) -> dict[str, Any]:
    with (
        create_harness(corpus, device_count) as harness,
        ThreadPoolExecutor(fault_count + 1) as pool,
    ):
        proxies = {
            name: harness.stack.enter_context(TcpProxy(harness.port)) for name in harness.names
        }
        harness.start_aggregator(recipe)
        for name in harness.names:
            harness.start_device_process(name, proxies[name].port)

        def run_fault(fault: InjectedFault, previous_fault: Future[None] | None) -> None:
            if previous_fault:  # Faults overlap, but each target has one at a time.
                previous_fault.result()
            time.sleep(fault.delay_seconds)
            if harness.count_rounds() < recipe.rounds:
                with _inject_fault(harness, proxies, fault):
                    injected_counts[fault.kind] += 1
                    time.sleep(fault.duration_seconds)

        injected_counts: Counter[str] = Counter()
        futures_by_target: dict[str, Future[None]] = {}
        log_snapshots = []
        for fault in schedule_faults(fault_count, recipe.rounds, harness.names, seed):
            harness.wait_until(lambda: harness.count_rounds() >= fault.round_number)  # noqa: B023
            log_snapshots.append(harness.run_directory.rounds_file.read_text().rpartition("\n")[0])
            futures_by_target[fault.target] = pool.submit(
                run_fault, fault, futures_by_target.get(fault.target)
            )
        result = harness.wait_for_result()
        for future in futures_by_target.values():
            future.result()
        records = harness.run_directory.read_records()
        log = harness.run_directory.rounds_file.read_text()
        return {
            "top1": result["top1"],
            "test_words": result["words"],
            "faults": dict(injected_counts),
            "every_round_once": [record["round"] for record in records]
            == [*range(1, recipe.rounds + 1)],
            # A round that ran twice would have different timings.
            "finished_rounds_kept": all(log.startswith(snapshot) for snapshot in log_snapshots),
            "updates": sum(record["devices"] for record in records),
            "missed": dict(
                Counter(failure for record in records for failure in record["faults"].values())
            ),
            "tracebacks": sum("Traceback" in line for line in harness.output_lines),
        }


def main(corpus: Path, rounds: int = 600, faults: int = 112, seed: int = 0) -> None:
    recipe = Recipe.load().with_overrides(
        SMALL_MODEL_SETTINGS, rounds=rounds, patience=0, seed=seed
    )
    results = {}
    for name, fault_count in (("fault-free", 0), ("storm", faults)):
        print_status(f"Training 8 devices under {fault_count} faults")
        results[name] = train_with_faults(corpus, recipe, 8, fault_count, seed)
    print(json.dumps(results))


if __name__ == "__main__":
    typer.run(main)
