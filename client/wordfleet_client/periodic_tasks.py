"""Runs a device's maintenance tasks in a background thread."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from wordfleet.errors import WordfleetError

log = logging.getLogger(__name__)
_INTERVAL_SECONDS, _RETRY_INTERVAL_SECONDS = 0.5, 30


@contextmanager
def run_periodically(tasks: Sequence[Callable[[], object]]) -> Iterator[None]:
    """Call `tasks` in order, repeatedly, in one daemon thread. An exception is only logged."""
    stop_event = threading.Event()

    def run_tasks() -> None:
        interval_seconds = _INTERVAL_SECONDS
        while not stop_event.wait(interval_seconds):
            interval_seconds = _INTERVAL_SECONDS
            for task in tasks:
                try:
                    task()
                except Exception as error:  # Another exception's message might quote the text.
                    cause = error if type(error) is WordfleetError else type(error).__name__
                    log.error("A background task failed: %s", cause)
                    interval_seconds = _RETRY_INTERVAL_SECONDS

    threading.Thread(target=run_tasks, daemon=True).start()
    try:
        yield
    finally:
        stop_event.set()
