"""Progress on stderr: one live line per host on a terminal, and plain lines otherwise."""

import threading
from typing import Self

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TaskID, TextColumn

from wordfleet.errors import escape_control_characters


class ProgressDisplay:
    def __init__(self) -> None:
        self._console = Console(
            stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True
        )
        self._progress = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}", style="bold", markup=False),
            TextColumn("{task.fields[activity]}", markup=False),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
            disable=not self._console.is_terminal,
        )
        self._tasks: dict[str, TaskID] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._progress.live.stop()

    def update_task(self, name: str, activity: str, is_transient: bool = False) -> None:
        """Show `activity` for the task `name`. If `is_transient`, show it only on a terminal."""
        with self._lock:
            if name not in self._tasks:
                self._tasks[name] = self._progress.add_task(name, total=None, activity=activity)
            self._progress.update(self._tasks[name], activity=activity)
        if self._progress.disable and not is_transient:
            self.print_text(f"{name}: {activity}")

    def finish_task(self, name: str, outcome: str) -> None:
        """Print `outcome` and remove the task, so that only the current batch stays live."""
        with self._lock:
            if name in self._tasks:
                self._progress.remove_task(self._tasks.pop(name))
        self.print_text(f"{name}: {outcome}")

    def print_text(self, text: str) -> None:
        self._console.print("\n".join(map(escape_control_characters, text.split("\n"))))
