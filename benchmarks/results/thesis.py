"""Reproduces the thesis's fleet: an aggregator and two devices, each with an emulated board."""

import shutil
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil

from benchmarks.exporter import start_emulated_exporter, start_process
from benchmarks.support import ports
from wordfleet.data import partitioning
from wordfleet.protocol.training_job import TrainingJob
from wordfleet.recipe import Recipe
from wordfleet.storage.files import write_json
from wordfleet.tls.certificate_authority import CertificateAuthority
from wordfleet_monitoring.hardware.temperature_sensor import TemperatureSensor
from wordfleet_server.sweep.runner import is_finished

EPOCHS = (1, 5, 10)
IDLE_FILE = "idle.json"
_WORDFLEET_COMMAND = [sys.executable, "-m", "wordfleet"]


def train_thesis_fleet(
    text_path: Path, epochs: int, round_count: int, output_directory: Path
) -> None:
    if is_finished(output_directory):
        return
    with tempfile.TemporaryDirectory() as temporary_directory, ExitStack() as stack:
        directory, port = Path(temporary_directory), ports.find_free_port()
        authority = CertificateAuthority(directory / "keys")
        pi_directories = [directory / "pi1", directory / "pi2"]
        partitioning.partition_corpus(
            text_path, [pi_directory / "text" for pi_directory in pi_directories], prolific=True
        )
        processes = []
        for pi_directory in pi_directories:
            pi = authority.issue_device_identity(pi_directory.name)
            stack.enter_context(start_emulated_exporter(pi, pi_directory, ports.find_free_port()))
            device_options = [
                f"--keys={pi.directory}",
                f"--aggregator=127.0.0.1:{port}",
                "--cores=1",
            ]
            device_options += [
                f"--text={pi_directory / 'text'}",
                f"--state={pi_directory / 'state'}",
                f"--status={pi_directory}",
            ]
            processes.append(
                stack.enter_context(start_process(*_WORDFLEET_COMMAND, "device", *device_options))
            )
        idle_temperatures = [
            TemperatureSensor(pi_directory).read_temperature() for pi_directory in pi_directories
        ]
        recipe = Recipe.load("tomar2021").with_overrides(local_epochs=epochs, rounds=round_count)
        TrainingJob("thesis", recipe).save(directory / "order.json")
        aggregator_options = [
            f"--keys={authority.issue_aggregator_identity().directory}",
            f"--order={directory / 'order.json'}",
        ]
        aggregator_options += [f"--runs={directory / 'runs'}", "--host=127.0.0.1", f"--port={port}"]
        aggregator_options += [f"--metrics-port={ports.find_free_port()}"]
        processes.append(
            stack.enter_context(
                start_process(*_WORDFLEET_COMMAND, "aggregator", *aggregator_options)
            )
        )
        while not is_finished(run_directory := directory / "runs" / "latest"):
            if any(process.status() == psutil.STATUS_ZOMBIE for process in processes):
                sys.exit("A process of the thesis fleet exited before the run finished.")
            time.sleep(0.5)
        write_json(run_directory / IDLE_FILE, 1, {"celsius": idle_temperatures})
        shutil.copytree(
            run_directory, output_directory, ignore=shutil.ignore_patterns(".*"), dirs_exist_ok=True
        )
