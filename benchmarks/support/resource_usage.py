"""Measures a command's elapsed time, and the total peak memory of its processes."""

import contextlib
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.support.memory import read_peak_memory_bytes

# Polling costs CPU, so the interval grows with the command's elapsed time.
_MIN_POLL_INTERVAL_SECONDS, _MAX_POLL_INTERVAL_SECONDS = 0.01, 0.2


@dataclass(frozen=True)
class ResourceUsage:
    elapsed_seconds: float
    total_peak_megabytes: float
    max_process_megabytes: float
    output: str
    # For each poll: the completed rounds, and the CPU seconds that the live processes have used.
    cpu_samples: list[tuple[int, float]]

    def compute_cpu_seconds_per_round(self, first_round: int, last_round: int) -> float:
        """Average from the end of `first_round` to the end of `last_round`.

        Other load on the machine affects CPU time less than elapsed time.
        """
        start, end = (
            next(sample for sample in self.cpu_samples if sample[0] >= round_number)
            for round_number in (first_round, last_round)
        )
        return (end[1] - start[1]) / max(1, end[0] - start[0])


def measure_command(
    command: Sequence[object],
    environment: Mapping[str, str] | None = None,
    rounds_file: Path | None = None,
    expected_status: int = 0,
) -> ResourceUsage:
    """Run `command`. Its memory is the maximum sum of the live processes' resident peaks.

    The command appends a line per round to `rounds_file`, and must exit with `expected_status`.
    """
    cpu_samples: list[tuple[int, float]] = []
    peak_samples, exit_event = [[0]], threading.Event()
    with tempfile.TemporaryFile("w+") as stdout_file, tempfile.TemporaryFile("w+") as stderr_file:
        start_time = time.monotonic()
        root = subprocess.Popen(
            list(map(str, command)),
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=stdout_file,
            stderr=stderr_file,
        )

        process = psutil.Process(root.pid)

        def poll_usage() -> None:
            while not exit_event.wait(
                min(
                    _MIN_POLL_INTERVAL_SECONDS + (time.monotonic() - start_time) / 20,
                    _MAX_POLL_INTERVAL_SECONDS,
                )
            ):
                with contextlib.suppress(psutil.Error, OSError, IndexError):
                    process_tree = [process, *process.children(recursive=True)]
                    peak_samples.append(list(map(read_peak_memory_bytes, process_tree)))
                    if rounds_file:
                        round_count = rounds_file.read_bytes().count(b"\n")
                        cpu_samples.append(
                            (
                                round_count,
                                sum(sum(descendant.cpu_times()[:2]) for descendant in process_tree),
                            )
                        )

        threading.Thread(target=poll_usage, daemon=True).start()
        exit_status = root.wait()
        elapsed_seconds = time.monotonic() - start_time
        exit_event.set()
        stdout_file.seek(0)
        stderr_file.seek(0)
        if exit_status != expected_status:
            raise RuntimeError(f"{command} failed:\n{stderr_file.read()[-3000:]}")
        return ResourceUsage(
            elapsed_seconds,
            max(map(sum, peak_samples)) / 1e6,
            max(map(max, peak_samples)) / 1e6,
            stdout_file.read(),
            cpu_samples,
        )
