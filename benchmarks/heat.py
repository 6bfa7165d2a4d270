"""Trains the default model on an overheating emulated Pi, with and without thermal throttling."""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import psutil
import typer

from benchmarks.exporter import start_emulated_exporter, start_process
from benchmarks.support import ports
from wordfleet.cli.output import print_status
from wordfleet.data import partitioning
from wordfleet.protocol.training_job import TrainingJob
from wordfleet.recipe import Recipe
from wordfleet.storage.run_directory import RunDirectory
from wordfleet.tls.certificate_authority import CertificateAuthority
from wordfleet_monitoring.hardware.temperature_sensor import THROTTLE_CELSIUS, TemperatureSensor

_WORDFLEET_COMMAND = [sys.executable, "-m", "wordfleet"]


def measure_temperature(
    directory: Path, text_path: Path, pacing: bool, full_load_celsius: float, duration_seconds: int
) -> dict[str, float]:
    authority, port = CertificateAuthority(directory / "keys"), ports.find_free_port()
    pi = authority.issue_device_identity("pi")
    run_directory = RunDirectory(directory / "runs" / "latest")
    recipe = Recipe.load().with_overrides(pacing=pacing, patience=0, rounds=1_000_000)
    TrainingJob("heat", recipe).save(directory / "order.json")
    aggregator_options = [
        f"--keys={authority.issue_aggregator_identity().directory}",
        f"--order={directory / 'order.json'}",
    ]
    aggregator_options += [f"--runs={directory / 'runs'}", "--host=127.0.0.1", f"--port={port}"]
    device_options = [
        f"--keys={pi.directory}",
        f"--aggregator=127.0.0.1:{port}",
        f"--text={text_path}",
    ]
    device_options += [f"--state={directory / 'state'}", f"--status={directory}", "--cores=1"]
    with (
        start_emulated_exporter(
            pi, directory, ports.find_free_port(), f"--full-load-celsius={full_load_celsius}"
        ),
        start_process(
            *_WORDFLEET_COMMAND,
            "aggregator",
            *aggregator_options,
            f"--metrics-port={ports.find_free_port()}",
        ) as aggregator_process,
        start_process(*_WORDFLEET_COMMAND, "device", *device_options) as trainer_process,
    ):
        while not run_directory.read_records():
            if psutil.STATUS_ZOMBIE in (aggregator_process.status(), trainer_process.status()):
                sys.exit("Training didn't start.")
            time.sleep(0.5)
        sensor, samples = TemperatureSensor(directory), []
        for _ in range(2 * duration_seconds):
            time.sleep(0.5)
            samples.append(sensor.read_temperature())
        records = run_directory.read_records()
    temperatures = [celsius for celsius in samples if celsius is not None]
    return {
        "peak_celsius": round(max(temperatures), 1),
        "seconds_over_the_limit": sum(celsius >= THROTTLE_CELSIUS for celsius in temperatures) / 2,
        "words_a_second": round(
            sum(record["trained_words"] for record in records) / records[-1]["elapsed"]
        ),
        "missed_rounds": sum(len(record["faults"]) for record in records),
    }


def main(full_load_celsius: float = 120, seconds: Annotated[int, typer.Option(min=1)] = 75) -> None:
    results = {}
    with tempfile.TemporaryDirectory() as temporary_directory:
        partitioning.partition_corpus(None, [text_path := Path(temporary_directory, "text")])
        for name, pacing in (("unpaced", False), ("paced", True)):
            print_status(f"Training {name} for {seconds} s")
            results[name] = measure_temperature(
                Path(temporary_directory, name), text_path, pacing, full_load_celsius, seconds
            )
    print(json.dumps(results))


if __name__ == "__main__":
    typer.run(main)
