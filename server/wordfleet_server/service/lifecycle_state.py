"""The aggregator daemon's persistent state, other than its runs."""

import logging
import time
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from wordfleet.errors import WordfleetError
from wordfleet.protocol.model_lifecycle import DeletionCounter
from wordfleet.storage.files import read_json, write_json

log = logging.getLogger(__name__)
STATE_FILE, _FORMAT_VERSION = "lifecycle.json", 1
# Within the window, runs with one trigger are at least 1, 4, 16, ... times the initial delay apart.
_BACKOFF_WINDOW_SECONDS, _INITIAL_BACKOFF_SECONDS, _BACKOFF_FACTOR = 86_400, 60, 4


class LifecycleState(BaseModel):
    """`generation` counts the deletions. Runs up to `last_revoked_run` may have learned their text.

    `votes` has, by run and by device, whether the device accepted the model after scoring it.
    `adopted_job` is the latest experiment that most devices accepted. `trigger_times` has the
    wall-clock start times of recent runs, by trigger.
    """

    generation: int = 0
    last_revoked_run: int = 0
    last_deleting_device: str = ""
    deletion_counters: dict[str, DeletionCounter | None] = {}
    votes: dict[str, dict[str, bool]] = {}
    adopted_job: dict[str, Any] | None = None
    trigger_times: dict[str, list[float]] = {}

    @classmethod
    def load(cls, runs_directory: Path) -> Self:
        """Replace a damaged file. A device that ever deleted text then counts as a new deletion."""
        if (path := runs_directory / STATE_FILE).exists():
            try:
                return cls(**read_json(path, _FORMAT_VERSION))
            except (WordfleetError, ValueError):
                log.warning("Cannot read %s, so it is reset.", path)
        return cls()

    def save(self, runs_directory: Path) -> None:
        write_json(runs_directory / STATE_FILE, _FORMAT_VERSION, self.model_dump())

    def record_deletion_counter(
        self, device_name: str, counter: DeletionCounter | None, last_run_number: int
    ) -> None:
        """Record a changed `counter`. A device that has lost its counter may have lost text too."""
        previous_counter = self.deletion_counters.get(device_name)
        self.deletion_counters[device_name] = counter
        if previous_counter or (counter and counter.count):
            self.generation += 1
            self.last_revoked_run = max(self.last_revoked_run, last_run_number)
            self.last_deleting_device, self.votes = device_name, {}

    def is_endorsed(self, run_name: str) -> bool:
        votes = self.votes.get(run_name, {})
        return 2 * sum(votes.values()) > len(votes)

    def record_trigger(self, trigger: str) -> None:
        self.trigger_times[trigger] = [*self._get_recent_times(trigger), time.time()]

    def get_backoff_seconds(self, trigger: str) -> float:
        """Return how long a run for `trigger` must still wait."""
        if not (times := self._get_recent_times(trigger)):
            return 0
        delay_seconds = _INITIAL_BACKOFF_SECONDS * float(_BACKOFF_FACTOR ** (len(times) - 1))
        end_time = min(times[-1] + delay_seconds, times[0] + _BACKOFF_WINDOW_SECONDS)
        return max(0, end_time - time.time())

    def _get_recent_times(self, trigger: str) -> list[float]:
        """Times in the future, from a clock that was wrong, are dropped."""
        now = time.time()
        return [
            start_time
            for start_time in self.trigger_times.get(trigger, ())
            if 0 <= now - start_time < _BACKOFF_WINDOW_SECONDS
        ]
