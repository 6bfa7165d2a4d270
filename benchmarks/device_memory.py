"""A device's peak memory while it answers suggestions, trains and takes models.

Two devices split the corpus, and train the `fleet` recipe twice, so that the second run starts with
a run's model in use. As root, a second user also sends requests.
"""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import typer

from benchmarks.faults.harness import FleetHarness, create_harness
from benchmarks.support import ports
from benchmarks.support.memory import read_peak_memory_bytes
from wordfleet.protocol.training_job import TrainingJob
from wordfleet.recipe import Recipe

_NOBODY_UID = 65534
_PI_CORE_COUNT = 4
_INPUT_TEXTS = ("I think we should ", "I think we should t", "thanks for the resp", "see you ")


def measure_device_memory(corpus: Path, recipe: Recipe) -> dict[str, Any]:
    with create_harness(corpus, 2) as harness:
        name, port = harness.names[0], ports.find_free_port()
        harness.start_device_process(name, cores=_PI_CORE_COUNT, suggest_port=port)
        harness.start_device_process(harness.names[1])
        ports.wait_until_open(port)
        user_ids = [os.geteuid()] + [_NOBODY_UID] * (os.geteuid() == 0)
        responses: list[list[str]] = []
        stop_event = threading.Event()
        thread = threading.Thread(target=_type_text, args=(port, user_ids, responses, stop_event))
        thread.start()
        harness.stack.callback(thread.join)
        harness.stack.callback(stop_event.set)
        peaks: dict[str, float] = {}

        def record_stage(stage: str, is_done: Callable[[], object]) -> None:
            harness.wait_until(is_done)
            response_count = len(responses)
            harness.wait_until(lambda: len(responses) >= response_count + 2 * len(user_ids))
            peaks[stage] = round(read_peak_memory_bytes(harness.processes[name]) / 1e6, 1)
            print(f"{stage}: {peaks[stage]} MB", file=sys.stderr)

        record_stage("base model", lambda: responses)
        harness.start_aggregator(recipe)
        for run_name in ("001", "002"):
            rounds_file = harness.run_directory.path.with_name(run_name) / "rounds.jsonl"
            record_stage(f"run {run_name} training", rounds_file.exists)
            record_stage(f"run {run_name} offered", partial(_has_scored, harness, name, run_name))
            TrainingJob("second", recipe).save(harness.directory / "order.json")
        metadata = harness.run_directory.read_metadata()
        return {
            "training_words": metadata["words_by_device"][name],
            "users": len(user_ids),
            "suggestion_responses": sum(map(bool, responses)),
            "peak_megabytes_by_stage": peaks,
            "peak_megabytes": max(peaks.values()),
        }


def _has_scored(harness: FleetHarness, name: str, run_name: str) -> bool:
    lines = (line for line in harness.output_lines if line.startswith(f"{name}:"))
    return any(f"run {run_name}'s model" in line for line in lines)


def _type_text(
    port: int, user_ids: list[int], responses: list[list[str]], stop_event: threading.Event
) -> None:
    while not stop_event.wait(0.5):
        for user_id in user_ids:
            body = json.dumps({"text": _INPUT_TEXTS[len(responses) // 2 % len(_INPUT_TEXTS)]})
            command = ["curl", "-q", "-s", "--noproxy", "*", "-d", body]
            command.append(f"http://127.0.0.1:{port}/suggest")
            output = subprocess.check_output(command, user=user_id, cwd="/")
            responses.append(json.loads(output)["suggestions"])


def main(corpus: Path, rounds: int = 4) -> None:
    recipe = Recipe.load("fleet").with_overrides(rounds=rounds)
    print(json.dumps(measure_device_memory(corpus, recipe), indent=1))


if __name__ == "__main__":
    typer.run(main)
