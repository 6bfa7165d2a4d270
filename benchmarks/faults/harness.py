"""A fleet on this machine that runs the production commands, with access to each process."""

import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import psutil

from benchmarks.faults.device_threads import MessageHandler, start_device_thread
from benchmarks.support import ports
from wordfleet.data import partitioning
from wordfleet.protocol.training_job import TrainingJob
from wordfleet.recipe import Recipe
from wordfleet.storage.run_directory import RunDirectory
from wordfleet.tls.certificate_authority import CertificateAuthority
from wordfleet_client.app import DeviceApp
from wordfleet_client.status import StatusReporter

AGGREGATOR = "aggregator"
# A tenth of the default model's work, so that hundreds of rounds take a minute or two.
SMALL_MODEL_SETTINGS = (
    "vocabulary=2000",
    "embedding=32",
    "hidden=64",
    "batch_size=16",
    "steps=10",
    "warm_start_words=0",
)
# A run that makes no progress for this long has stalled.
_PROGRESS_TIMEOUT_SECONDS = 180


class FleetHarness:
    """The aggregator waits for all of `names`. The first `partition_count` of them have text."""

    def __init__(
        self, directory: Path, corpus: Path | None, device_count: int, partition_count: int
    ) -> None:
        self.directory, self.port = directory, ports.find_free_port()
        self.names = [f"pi{index + 1}" for index in range(device_count)]
        self.run_directory = RunDirectory(directory / "runs" / "001")
        self.processes: dict[str, psutil.Popen] = {}
        self.output_lines: list[str] = []
        self.stack = ExitStack()
        self._authority = CertificateAuthority(directory / "keys")
        self._identities = {
            name: self._authority.issue_device_identity(name) for name in self.names
        }
        self._commands: dict[str, list[str]] = {}
        self._read_offset = self._round_count = 0
        self._count_lock = threading.Lock()
        partitioning.partition_corpus(
            corpus, [directory / "text" / name for name in self.names[:partition_count]]
        )

    def start_aggregator(self, recipe: Recipe) -> None:
        TrainingJob("benchmark", recipe).save(self.directory / "order.json")
        options = {
            "keys": self._authority.issue_aggregator_identity().directory,
            "host": "127.0.0.1",
        }
        options |= {"order": self.directory / "order.json", "runs": self.run_directory.path.parent}
        self._start_process(
            AGGREGATOR, AGGREGATOR, port=self.port, metrics_port=ports.find_free_port(), **options
        )

    def start_device_process(self, name: str, port: int | None = None, **options: object) -> None:
        self._start_process(
            name,
            "device",
            aggregator=f"127.0.0.1:{port or self.port}",
            keys=self._identities[name].directory,
            text=self.directory / "text" / name,
            state=self.directory / name,
            **{"cores": 1} | options,
        )

    def create_device_app(
        self, name: str, reporter: StatusReporter | None = None
    ) -> MessageHandler:
        return DeviceApp(
            name, self.directory / "text" / name, self.directory / name, 1, reporter
        ).app

    def start_device_thread(self, name: str, app: MessageHandler) -> None:
        ports.wait_until_open(self.port)
        self.stack.enter_context(start_device_thread(app, self.port, self._identities[name]))

    def kill_process(self, name: str) -> None:
        (process := self.processes.pop(name)).kill()
        process.wait()

    def restart_process(self, name: str) -> None:
        # The output goes to a pipe, which the injected file size limit does not affect.
        process = psutil.Popen(self._commands[name], stderr=subprocess.PIPE, text=True)
        self.processes[name] = process
        threading.Thread(
            target=self._collect_output, args=(name, process.stderr), daemon=True
        ).start()

    def count_rounds(self) -> int:
        """Return the number of finished rounds, reading only the new lines of rounds.jsonl."""
        if self.run_directory.rounds_file.exists():
            with self._count_lock, self.run_directory.rounds_file.open("rb") as file:
                file.seek(self._read_offset)
                new_bytes = file.read()
                complete_lines = new_bytes[: new_bytes.rfind(b"\n") + 1]
                self._read_offset += len(complete_lines)
                self._round_count += complete_lines.count(b"\n")
        return self._round_count

    def wait_until(self, condition: Callable[[], object]) -> None:
        round_count, last_progress_time = self.count_rounds(), time.monotonic()
        while not condition():
            if self.count_rounds() > round_count:
                round_count, last_progress_time = self.count_rounds(), time.monotonic()
            exited_names = [
                name
                for name, process in list(self.processes.items())
                if process.poll() not in (None, -9)
            ]
            if exited_names or time.monotonic() - last_progress_time > _PROGRESS_TIMEOUT_SECONDS:
                raise RuntimeError(
                    "\n".join(
                        [f"No progress; exited processes: {exited_names}", *self.output_lines[-30:]]
                    )
                )
            time.sleep(0.02)

    def wait_for_result(self) -> dict[str, Any]:
        self.wait_until(self.run_directory.report_file.exists)
        return dict(self.run_directory.read_metadata()["result"])

    def _start_process(self, name: str, command: str, **options: object) -> None:
        arguments = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
        self._commands[name] = [sys.executable, "-m", "wordfleet", command, *arguments]
        self.restart_process(name)

    def _collect_output(self, name: str, lines: IO[str]) -> None:
        with lines:
            for line in lines:
                self.output_lines.append(f"{name}: {line.rstrip()}")


@contextmanager
def create_harness(
    corpus: Path | None, device_count: int, partition_count: int | None = None
) -> Iterator[FleetHarness]:
    with tempfile.TemporaryDirectory(prefix="wordfleet-") as directory:
        harness = FleetHarness(
            Path(directory), corpus, device_count, partition_count or device_count
        )
        try:
            with harness.stack:
                yield harness
        finally:
            for name in list(harness.processes):
                harness.kill_process(name)
