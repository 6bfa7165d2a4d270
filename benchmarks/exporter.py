"""Measures the cost of monitoring: the exporter, a health check, and the trainer's status.

The exporter is scraped every 5 s. It uses the emulated vcgencmd, so its results include the thermal
model. Linux only.
"""

import json
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import httpx
import psutil
import typer

from benchmarks.support import ports
from benchmarks.support.memory import read_peak_memory_bytes
from wordfleet.cli.output import print_status
from wordfleet.protocol.messages import TrainResponse
from wordfleet.tls.certificate_authority import CertificateAuthority
from wordfleet.tls.identity import DEVICE_NAME, Identity
from wordfleet_client.status import StatusReporter
from wordfleet_monitoring import health

MONITORING_COMMAND = [sys.executable, "-m", "wordfleet_monitoring"]
_SCRAPE_INTERVAL_SECONDS = 5


@contextmanager
def start_process(*command: object) -> Iterator[psutil.Process]:
    with subprocess.Popen(list(map(str, command))) as process:
        try:
            yield psutil.Process(process.pid)
        finally:
            process.terminate()


@contextmanager
def start_emulated_exporter(
    pi: Identity, status_directory: Path, port: int, *options: str
) -> Iterator[psutil.Process]:
    arguments = (
        f"--keys={pi.directory}",
        f"--status={status_directory}",
        "--host=127.0.0.1",
        f"--port={port}",
    )
    with start_process(
        *MONITORING_COMMAND, "exporter", "--emulate", *arguments, *options
    ) as process:
        while not health.check_exporter(pi, port)["healthy"]:
            if process.status() == psutil.STATUS_ZOMBIE:
                sys.exit("The exporter didn't start.")
            time.sleep(0.2)
        yield process


def get_cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system + times.children_user + times.children_system


def main(scrapes: Annotated[int, typer.Option(min=1)] = 12) -> None:
    with tempfile.TemporaryDirectory(dir="/dev/shm") as temporary_directory:
        status_directory = Path(temporary_directory)
        port = ports.find_free_port()
        authority = CertificateAuthority(Path(temporary_directory, "keys"))
        pi = authority.issue_device_identity("pi")
        reporter = StatusReporter(status_directory)
        current_process = psutil.Process()
        with (
            reporter.publish_status(core_count=1),
            start_emulated_exporter(pi, status_directory, port) as exporter,
            httpx.Client(
                verify=authority.issue_aggregator_identity().create_ssl_context(server=False),
                limits=httpx.Limits(keepalive_expiry=None),  # As Prometheus does.
                trust_env=False,
            ) as client,
        ):
            start_time, start_cpu_seconds = time.monotonic(), get_cpu_seconds(exporter)
            for scrape_index in range(scrapes):
                print_status(f"Scrape {scrape_index + 1} of {scrapes}")
                url, extensions = f"https://127.0.0.1:{port}/metrics", {"sni_hostname": DEVICE_NAME}
                client.get(url, extensions=extensions).raise_for_status()
                time.sleep(_SCRAPE_INTERVAL_SECONDS)
            cpu_fraction = (get_cpu_seconds(exporter) - start_cpu_seconds) / (
                time.monotonic() - start_time
            )
            peak_bytes = read_peak_memory_bytes(exporter)

            start_cpu_seconds = get_cpu_seconds(current_process)
            for _ in range(10):
                check_command = [
                    *MONITORING_COMMAND,
                    "health",
                    "exporter",
                    f"--keys={pi.directory}",
                    f"--port={port}",
                ]
                subprocess.run(check_command, check=True, stdout=subprocess.DEVNULL)
            check_cpu_seconds = (get_cpu_seconds(current_process) - start_cpu_seconds) / 10

            response = TrainResponse(encoded_delta=b"", word_count=1, loss_sum=1, train_seconds=1)
            telemetry_timer = timeit.Timer(
                lambda: reporter.record_training(response), timer=time.thread_time
            )
            results = {
                "exporter_peak_megabytes": peak_bytes / 1e6,
                "exporter_percent_of_a_core": 100 * cpu_fraction,
                "health_check_cpu_ms": 1000 * check_cpu_seconds,
                "trainer_cpu_ms_a_round": telemetry_timer.timeit(1000),
            }
            start_cpu_seconds = time.process_time()
            time.sleep(_SCRAPE_INTERVAL_SECONDS)
            results["trainer_cpu_ms_a_second"] = (
                1000 * (time.process_time() - start_cpu_seconds) / _SCRAPE_INTERVAL_SECONDS
            )
    print(json.dumps({name: round(value, 2) for name, value in results.items()}))


if __name__ == "__main__":
    typer.run(main)
