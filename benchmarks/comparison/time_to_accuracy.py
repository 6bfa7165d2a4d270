"""Runs one system until it reaches a target validation top-1, and measures what that cost."""

import contextlib
import os
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean, median
from typing import Any, Self

import numpy as np
import psutil
from safetensors.numpy import load_file

from benchmarks.comparison.evaluator import Evaluator
from benchmarks.support.memory import read_peak_memory_bytes
from wordfleet.storage.run_directory import RunDirectory

# The fields of `BenchmarkResult` that have a different key in the file of `--save`.
_KEY_BY_FIELD = {
    "elapsed_seconds": "seconds",
    "reached_target": "arrived",
    "round_count": "rounds",
    "bytes_per_round": "bytes_a_round",
    "total_bytes": "bytes_in_all",
}


@dataclass(frozen=True)
class BenchmarkResult:
    elapsed_seconds: float
    reached_target: bool
    top1: float
    round_count: int
    device_megabytes: float
    bytes_per_round: float
    total_bytes: float
    seconds_outside_training: float

    def to_dict(self) -> dict[str, Any]:
        return {_KEY_BY_FIELD.get(name, name): value for name, value in asdict(self).items()}


class ProcessGroup:
    """A system's processes, which write round records and models to `output_directory`."""

    def __init__(self, directory: Path, output_directory: Path, device_argument: str) -> None:
        """A process is a device if one of its arguments ends with `device_argument`."""
        self.output_directory = output_directory
        self._directory, self._device_argument = directory, device_argument
        self._root_processes: list[psutil.Popen] = []
        self._log_file = (directory / "log").open("w")
        self.start_time = time.monotonic()

    def start_process(self, *command: object, **environment: str) -> None:
        self._root_processes.append(
            psutil.Popen(
                [str(part) for part in command],
                env=os.environ | environment,
                stdin=subprocess.DEVNULL,
                stdout=self._log_file,
                stderr=self._log_file,
            )
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._call_on_processes("suspend")
        self._call_on_processes("kill")
        for root in self._root_processes:
            root.wait()
        self._log_file.close()

    def has_exited(self) -> bool:
        if any(root.poll() for root in self._root_processes):
            raise RuntimeError((self._directory / "log").read_text()[-3000:])
        return not self._list_processes()

    @contextlib.contextmanager
    def suspend_processes(self) -> Iterator[None]:
        self._call_on_processes("suspend")
        try:
            yield
        finally:
            self._call_on_processes("resume")

    def measure_device_peak_bytes(self) -> float:
        """Sum the peak resident memory of each device's processes, and return the maximum."""
        peaks = [0]
        for process in self._list_processes():
            with contextlib.suppress(psutil.Error, OSError, IndexError):
                if any(part.endswith(self._device_argument) for part in process.cmdline()):
                    process_tree = [process, *process.children(recursive=True)]
                    peaks.append(sum(map(read_peak_memory_bytes, process_tree)))
        return max(peaks)

    def _list_processes(self) -> list[psutil.Process]:
        running = [root for root in self._root_processes if root.poll() is None]
        return [*running, *(child for root in running for child in root.children(recursive=True))]

    def _call_on_processes(self, method_name: str) -> None:
        for process in self._list_processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                getattr(process, method_name)()


def measure_time_to_accuracy(
    processes: ProcessGroup, evaluator: Evaluator, target_top1: float, timeout_seconds: float
) -> BenchmarkResult:
    """Poll for new models. Scoring one suspends `processes` and is excluded from the time."""
    suspended_seconds, peak_bytes, top1, scored_mtime, last_sample_seconds = 0.0, 0.0, 0.0, 0.0, 0.0
    peer_model_file = processes.output_directory / "model.npy"
    checkpoint_file = RunDirectory(processes.output_directory).checkpoint_file
    while (
        top1 < target_top1
        and (elapsed_seconds := time.monotonic() - processes.start_time - suspended_seconds)
        < timeout_seconds
    ):
        time.sleep(0.05)
        if peer_model_file.exists() or _get_mtime(checkpoint_file) > scored_mtime:
            # A peer is idle after writing its model, whereas wordfleet keeps training.
            stop_time = time.monotonic() - (
                time.time() - peer_model_file.stat().st_mtime if peer_model_file.exists() else 0
            )
            elapsed_seconds = stop_time - processes.start_time - suspended_seconds
            with processes.suspend_processes():
                if peer_model_file.exists():
                    weights = np.load(peer_model_file)
                    peer_model_file.unlink()
                elif not checkpoint_file.exists():
                    continue  # The aggregator was suspended between two renames.
                else:
                    scored_mtime = checkpoint_file.stat().st_mtime
                    weights = load_file(checkpoint_file)["average"]
                top1 = max(top1, evaluator.compute_scores(weights)["top1"])
                peak_bytes = max(peak_bytes, processes.measure_device_peak_bytes())
            suspended_seconds += time.monotonic() - stop_time
            print(f"  {elapsed_seconds:6.1f} s: {top1:.2%}", flush=True)
        elif elapsed_seconds - last_sample_seconds > 0.5:
            if processes.has_exited():
                break
            peak_bytes = max(peak_bytes, processes.measure_device_peak_bytes())
            last_sample_seconds = elapsed_seconds
    if not (records := RunDirectory(processes.output_directory).read_records()):
        raise SystemExit(f"No round finished in {elapsed_seconds:.0f} s. Raise --limit.")
    return _build_result(elapsed_seconds, top1 >= target_top1, top1, peak_bytes, records)


def _get_mtime(path: Path) -> float:
    with contextlib.suppress(FileNotFoundError):
        return path.stat().st_mtime
    return 0


def _build_result(
    elapsed_seconds: float,
    reached_target: bool,
    top1: float,
    peak_bytes: float,
    records: Sequence[Mapping[str, Any]],
) -> BenchmarkResult:
    bytes_per_device = [
        (record["bytes_up"] + record["bytes_down"]) / len(record["by_device"]) for record in records
    ]
    # The first round is excluded because it includes each system's setup.
    overhead_seconds = [
        record["seconds"] - max(device["train_seconds"] for device in record["by_device"].values())
        for record in records[1:] or records
    ]
    bytes_per_round = fmean(bytes_per_device[1:] or bytes_per_device)
    return BenchmarkResult(
        elapsed_seconds,
        reached_target,
        top1,
        len(records),
        peak_bytes / 1e6,
        bytes_per_round,
        sum(bytes_per_device),
        median(overhead_seconds),
    )
