"""Tracks which model each device uses, offers finished models, and revokes them on a deletion."""

import time
from contextlib import suppress
from pathlib import Path

from wordfleet.errors import WordfleetError
from wordfleet.model.artifact import MODEL_FILE
from wordfleet.protocol.model_lifecycle import DeviceStatusRequest
from wordfleet.storage.run_directory import RunDirectory
from wordfleet_server.fleet.client_state import ConnectedClient
from wordfleet_server.fleet.dispatcher import Dispatcher
from wordfleet_server.fleet.model_distribution import get_run_key, offer_model
from wordfleet_server.service.device_monitor import DeviceMonitor
from wordfleet_server.service.lifecycle_state import LifecycleState
from wordfleet_server.service.run_history import RunHistory, get_run_number, is_private
from wordfleet_server.transport.grid import FleetGrid

# A failed offer, to a device with a full disk for example, is repeated after this long.
OFFER_RETRY_SECONDS = 30.0


class ModelLifecycle:
    """`active_path` is the directory of the run in progress.

    Another thread may call `list_kept_runs`, and read `model_names`, which is never mutated.
    """

    def __init__(self, grid: FleetGrid, history: RunHistory) -> None:
        self._dispatcher, self._history = Dispatcher(grid), history
        self.monitor, self.state = DeviceMonitor(grid), LifecycleState.load(history.directory)
        self.active_path: Path | None = None
        self.model_names: dict[str, str] = {}
        self._kept_run_names: list[str] = []
        self._is_state_saved, self._is_purged = True, False
        self._run_keys: dict[RunDirectory, str] = {}
        # By client, run and whether it was endorsed: the earliest time to offer it again.
        self._next_offer_times: dict[tuple[ConnectedClient, str, bool], float] = {}

    def is_revoked(self, run: RunDirectory) -> bool:
        return get_run_number(run) <= self.state.last_revoked_run and not is_private(run)

    def list_kept_runs(self) -> list[str]:
        """Return the revoked runs that were not purged, and whose models still exist."""
        directory = self._history.directory
        return [name for name in self._kept_run_names if (directory / name / MODEL_FILE).exists()]

    def is_active_run_revoked(self) -> bool:
        return self._get_active_run_number() <= self.state.last_revoked_run

    def poll_devices(self, is_training: bool, is_job_private: bool) -> None:
        """Process the responses that have arrived, and send the requests that are due."""
        state = self.state
        for client, request, response in self.monitor.receive_responses():
            self.model_names = self.model_names | {client.name: response.model_name}
            counter = response.deletion_counter
            if not request.is_private and counter != state.deletion_counters.get(client.name):
                last_run_number = max(
                    self._get_active_run_number(), self._history.get_last_run_number()
                )
                state.record_deletion_counter(client.name, counter, last_run_number)
                self._is_state_saved = self._is_purged = False
        self.monitor.send_due_requests(
            DeviceStatusRequest(
                generation=state.generation, is_training=is_training, is_private=is_job_private
            )
        )
        # On a full disk these are repeated at the next call. Purging first frees space.
        if not self._is_purged:
            with suppress(WordfleetError, OSError):
                self._kept_run_names = self._history.purge_runs(
                    state.last_revoked_run, self.active_path
                )
                self._is_purged = True
        if not self._is_state_saved:
            self.save_state()

    def save_state(self) -> None:
        self._is_state_saved = False
        with suppress(WordfleetError):
            self.state.save(self._history.directory)
            self._is_state_saved = True

    def end_run(self) -> None:
        self.active_path, self._is_purged = None, False
        self.monitor.reset_polls()

    def offer_run(self, run: RunDirectory) -> None:
        """Offer the model to each device that lacks a final decision on it."""
        run_key = self._run_keys[run] = self._run_keys.get(run) or get_run_key(run)
        while not self.is_revoked(run) and (clients := self._list_due_clients(run, run_key)):
            name, generation = run.path.name, self.state.generation
            is_endorsed = self.state.is_endorsed(name)
            counters = {client: self.state.deletion_counters.get(client.name) for client in clients}
            responses = offer_model(self._dispatcher, counters, run, generation, is_endorsed)
            for client in clients:
                delay_seconds = float("inf") if client in responses else OFFER_RETRY_SECONDS
                self._next_offer_times[client, name, is_endorsed] = time.monotonic() + delay_seconds
            if generation != self.state.generation:
                return
            for client, response in responses.items():
                self.model_names = self.model_names | {client.name: response.model_name}
                if response.decision != "unscored":
                    self._next_offer_times[client, name, not is_endorsed] = float("inf")
                if response.decision in ("accepted", "rejected"):
                    votes = self.state.votes.setdefault(name, {})
                    votes[client.name] = response.decision == "accepted"
            self.save_state()

    def _get_active_run_number(self) -> int:
        return int(self.active_path.name) if self.active_path else 0

    def _list_due_clients(self, run: RunDirectory, run_key: str) -> list[ConnectedClient]:
        statuses, now = self.monitor.statuses, time.monotonic()
        self._next_offer_times = {
            key: value for key, value in self._next_offer_times.items() if key[0] in statuses
        }
        is_endorsed = self.state.is_endorsed(run.path.name)
        return [
            client
            for client, status in statuses.items()
            if run_key not in status.evaluated_run_keys
            and now >= self._next_offer_times.get((client, run.path.name, is_endorsed), 0)
        ]
