"""Callbacks for a run's progress events."""

from wordfleet.storage.run_directory import RunDirectory
from wordfleet.storage.run_schema import RoundRecord


class Callback:
    """Base class with no-op handlers. Subclasses override those that they need."""

    def on_status(self, text: str) -> None:
        """Called when the run starts an activity or a wait other than a round."""

    def on_run_opened(self, run_directory: RunDirectory) -> None:
        """Called when `run_directory` becomes the current run: new, resumed or finished."""

    def on_round_end(self, record: RoundRecord, max_rounds: int, remaining_seconds: float) -> None:
        """`remaining_seconds` is an upper bound, because of early stopping."""

    def on_tick(self) -> None:
        """Called between rounds and while waiting. May raise to end the run."""


class CallbackList(Callback):
    def __init__(self, *callbacks: Callback) -> None:
        self._callbacks = callbacks

    def on_status(self, text: str) -> None:
        for callback in self._callbacks:
            callback.on_status(text)

    def on_run_opened(self, run_directory: RunDirectory) -> None:
        for callback in self._callbacks:
            callback.on_run_opened(run_directory)

    def on_round_end(self, record: RoundRecord, max_rounds: int, remaining_seconds: float) -> None:
        for callback in self._callbacks:
            callback.on_round_end(record, max_rounds, remaining_seconds)

    def on_tick(self) -> None:
        for callback in self._callbacks:
            callback.on_tick()
