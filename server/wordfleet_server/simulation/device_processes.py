"""Device processes on this machine, each started by the command that a Pi runs."""

import subprocess
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from wordfleet.errors import WordfleetError
from wordfleet.processes import run_child_module
from wordfleet.storage.run_directory import RunDirectory
from wordfleet.storage.run_schema import RoundRecord
from wordfleet.tls.identity import Identity
from wordfleet_server.callbacks import Callback

# The run fails if a device exits this many times without completing a round.
_MAX_CONSECUTIVE_EXITS = 3


class DeviceProcesses(Callback):
    """Restarts a device that is killed after the run has started, as Docker does on a Pi."""

    def __init__(self) -> None:
        self._commands: dict[str, tuple[list[str], Path]] = {}
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._exit_counts: Counter[str] = Counter()
        self._has_run_started = False
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def start_device(
        self, identity: Identity, port: int, text_path: Path, state_directory: Path, core_count: int
    ) -> None:
        state_directory.mkdir(parents=True, exist_ok=True)
        arguments = ["device", "--tethered"]
        arguments += [f"--aggregator=127.0.0.1:{port}", f"--keys={identity.directory}"]
        arguments += [f"--text={text_path}", f"--state={state_directory}", f"--cores={core_count}"]
        self._commands[identity.name] = arguments, state_directory / "log"
        self._spawn_process(identity.name)

    def on_run_opened(self, run_directory: RunDirectory) -> None:
        self.on_tick()
        self._has_run_started = True

    def on_round_end(self, record: RoundRecord, max_rounds: int, remaining_seconds: float) -> None:
        for name in record["by_device"]:
            del self._exit_counts[name]

    def on_tick(self) -> None:
        for name, process in self._processes.items():
            if (exit_code := process.poll()) is None:
                continue
            self._exit_counts[name] += 1
            if (
                exit_code <= 0
                and self._has_run_started
                and self._exit_counts[name] < _MAX_CONSECUTIVE_EXITS
            ):
                process.communicate()
                self._spawn_process(name)
                continue
            last_log_lines = self._commands[name][1].read_text().strip().splitlines()[-1:]
            cause = (
                last_log_lines[0]
                if last_log_lines and exit_code > 0
                else "it was killed, perhaps for lack of memory"
            )
            raise WordfleetError(
                f"{name} stopped: {cause.rstrip('.')}. If a round finished, continue with --resume."
            )

    def _spawn_process(self, name: str) -> None:
        arguments, log_path = self._commands[name]
        with log_path.open("ab") as log_file:
            self._processes[name] = self._exit_stack.enter_context(
                run_child_module("wordfleet", *arguments, stdout=log_file, stderr=log_file)
            )
