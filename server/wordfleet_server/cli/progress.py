"""Live progress on standard error: a bar in a terminal, and plain lines in a log."""

from collections import Counter
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

from wordfleet.storage.run_directory import RunDirectory
from wordfleet.storage.run_schema import RoundRecord
from wordfleet_server.callbacks import Callback


class ProgressCallback(Callback):
    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)
        self._bar = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            BarColumn(None),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("Starting", total=None)
        self._scores_text = ""
        self._failure_counts: Counter[tuple[str, str]] = Counter()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.live.stop()

    def on_status(self, text: str) -> None:
        self._bar.update(self._task, description=text)
        self._log_line(text)

    def on_run_opened(self, run_directory: RunDirectory) -> None:
        self._scores_text, self._failure_counts = "", Counter()

    def on_round_end(self, record: RoundRecord, max_rounds: int, remaining_seconds: float) -> None:
        if "top1" in record:
            self._scores_text = f"  validation top-1 {record['top1']:.1%}"
        remaining_time = timedelta(seconds=round(remaining_seconds))
        line = f"Round {record['round']}/{max_rounds}{self._scores_text}"
        line += f"  at most {remaining_time} left"
        self._bar.update(self._task, description=line, completed=record["round"], total=max_rounds)
        if "top1" in record or record["round"] == 1:
            self._log_line(line)
        for device_name, failure_reason in record["faults"].items():
            self._failure_counts[device_name, failure_reason] += 1
            # Log a repeated failure only when its count is a power of two.
            if (count := self._failure_counts[device_name, failure_reason]).bit_count() == 1:
                repeat_suffix = f" ({count} rounds so far)" if count > 1 else ""
                self._console.print(
                    f"Round {record['round']}: {device_name}'s response "
                    f"was {failure_reason}{repeat_suffix}."
                )

    def _log_line(self, line: str) -> None:
        if self._bar.disable:
            self._console.print(line)
