"""A fleet's resident aggregator: it trains each job, offers its model, and trains again."""

import math
import threading
import time
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import NoReturn

from wordfleet import recipe_checks
from wordfleet.errors import ConfigurationError, WordfleetError
from wordfleet.protocol.fleet_status import FleetStatus
from wordfleet.protocol.training_job import TrainingJob
from wordfleet.recipe import Recipe
from wordfleet.storage.run_directory import RunDirectory
from wordfleet.storage.run_schema import RoundRecord, RunMetadata
from wordfleet.tls.identity import Identity
from wordfleet_server.app import RunConfig, create_server_app
from wordfleet_server.callbacks import Callback, CallbackList
from wordfleet_server.fleet.clients import wait_for_clients
from wordfleet_server.fleet.dispatcher import Dispatcher
from wordfleet_server.models.graph_cache import GraphCache
from wordfleet_server.privacy.policy import PrivacyPolicy
from wordfleet_server.report.summary import format_summary, summarize_run
from wordfleet_server.service import standing_job
from wordfleet_server.service.model_lifecycle import ModelLifecycle
from wordfleet_server.service.run_history import (
    EXPERIMENT,
    RunHistory,
    get_run_number,
    is_finished,
)
from wordfleet_server.service.run_triggers import DELETION, DEPLOY, RunTriggers
from wordfleet_server.training.checkpoint import RunWriter
from wordfleet_server.transport.grid import FleetGrid

# How long a run waits for the last devices on the allowlist. Only its start needs them all, since
# the vocabulary is selected then.
_GRACE_SECONDS, _RESUMING_GRACE_SECONDS = 120, 6
_IDLE_SECONDS = 30
_POLL_INTERVAL_SECONDS = 0.5
_STATUS_TIMEOUT_SECONDS = 10


class AggregatorState(Enum):
    """Each value is the template of the state's status message."""

    STARTING = "Starting"
    WAITING_FOR_JOB = "Waiting for an order"
    TRAINING = "Starting a run"
    IDLE = "Idle until there is {}"
    RATE_LIMITED = "Text was deleted on {}, so the fleet uses the base model. Next run in {} min."
    RETRYING = "{}. Trying again in {} s."
    BLOCKED = "{}. Waiting for a new order, or for devices to join or leave."


class _RestartError(Exception):
    """Interrupts the current work when the job file changes, or a deletion revokes the run."""


class AggregatorDaemon(Callback):
    """Runs are numbered directories in `runs_directory`, whose `latest` links to the newest.

    A thread polls the allowlist and the job file, so that a revocation never waits for a round.
    """

    def __init__(
        self,
        grid: FleetGrid,
        identity: Identity,
        job_file: Path,
        runs_directory: Path,
        callback: Callback,
    ) -> None:
        self._grid, self._identity = grid, identity
        self._job_file, self._runs_directory = job_file, runs_directory
        self._newest_job = TrainingJob.load(job_file) if job_file.exists() else None
        self._current_job = self._newest_job
        self._callback = CallbackList(callback, self)
        self.state = AggregatorState.STARTING
        self._status_message, self._run_name = self.state.value, ""
        self._history = RunHistory(runs_directory)
        self._lifecycle = ModelLifecycle(grid, self._history)
        self._is_run_revocable = False
        self._backoff_seconds, self._last_failure_time = 1, 0.0
        self._saved_status: FleetStatus | None = None

    def serve_forever(self) -> NoReturn:
        self._runs_directory.mkdir(parents=True, exist_ok=True)
        self._grid.set_tick_callback(self._callback.on_tick)
        stopped = threading.Event()
        threading.Thread(target=self._poll_files, args=(stopped,), daemon=True).start()
        try:
            while True:
                with suppress(_RestartError):
                    self._current_job = self._newest_job
                    self._execute_job(self._current_job)
        finally:
            stopped.set()

    def on_status(self, text: str) -> None:
        self._status_message = text

    def on_round_end(self, record: RoundRecord, max_rounds: int, remaining_seconds: float) -> None:
        self.on_status(f"Round {record['round']} of at most {max_rounds}")

    def on_run_opened(self, run_directory: RunDirectory) -> None:
        self._run_name = run_directory.path.name
        self._history.link_latest(run_directory)

    def on_tick(self) -> None:
        if self._newest_job != self._current_job:
            raise _RestartError
        lifecycle, job = self._lifecycle, self._current_job
        is_private = job is not None and _is_private(job.recipe)
        lifecycle.poll_devices(self.state is AggregatorState.TRAINING, is_private)
        if self._is_run_revocable and lifecycle.is_active_run_revoked():
            raise _RestartError

    def _enter_state(self, state: AggregatorState, *details: object) -> None:
        message = state.value.format(*details)
        if (state, message) != (self.state, self._status_message):
            self.state = state
            self._callback.on_status(message)

    def _poll_files(self, stopped: threading.Event) -> None:
        while not stopped.wait(_POLL_INTERVAL_SECONDS):
            # An unreadable file changes nothing, and is read again at the next poll.
            with suppress(WordfleetError, OSError):
                self._newest_job = TrainingJob.load(self._job_file)
            with suppress(WordfleetError, OSError):
                self._grid.set_allowlist(allowlist := self._identity.read_allowlist())
                names = [client.name for client in Dispatcher(self._grid).get_clients()]
                mismatches = self._grid.describe_version_mismatches()
                message = ". ".join([self._status_message, *mismatches])
                status = FleetStatus(
                    sorted(allowlist),
                    names,
                    message,
                    self._run_name,
                    {
                        name: model_name
                        for name, model_name in sorted(self._lifecycle.model_names.items())
                        if name in allowlist
                    },
                    self._lifecycle.list_kept_runs(),
                )
                if status != self._saved_status:
                    status.save(self._runs_directory)
                    self._saved_status = status

    def _execute_job(self, job: TrainingJob | None) -> None:
        if job is None:
            self._enter_state(AggregatorState.WAITING_FOR_JOB)
            while True:
                self._sleep_and_poll(_IDLE_SECONDS)
        fleet_members = self._list_fleet_members()
        try:
            self._advance_job(job)
        except ConfigurationError as error:
            self._enter_state(AggregatorState.BLOCKED, str(error).rstrip("."))
            self._sleep_and_poll(1)
            while self._list_fleet_members() == fleet_members:
                self._sleep_and_poll(1)
        except (WordfleetError, OSError) as error:
            if time.monotonic() - self._last_failure_time > 2 * _IDLE_SECONDS:
                self._backoff_seconds = 1
            sleep_seconds, self._last_failure_time = self._backoff_seconds, time.monotonic()
            self._backoff_seconds = min(2 * sleep_seconds, _IDLE_SECONDS)
            self._enter_state(AggregatorState.RETRYING, str(error).rstrip("."), sleep_seconds)
            self._sleep_and_poll(sleep_seconds)

    def _list_fleet_members(self) -> tuple[list[str], list[str]] | None:
        """Return the allowed and the connected devices, as of the last poll."""
        status = self._saved_status
        return (status.admitted, status.connected) if status else None

    def _advance_job(self, job: TrainingJob) -> None:
        """Train at most one run, after waiting until one is due."""
        lifecycle, experiment_run = self._lifecycle, None
        if job.deployed_job:
            experiment_run = self._history.find_experiment_run(job)
            if not (experiment_run and is_finished(experiment_run)):
                self._train_run(job, job.recipe, EXPERIMENT, experiment_run)
                return
        elif lifecycle.state.adopted_job:
            lifecycle.state.adopted_job = None
            lifecycle.save_state()
        automatic_job = standing_job.get_standing_job(job, lifecycle.state)
        job_runs = self._history.list_job_runs(automatic_job)
        if experiment_run and _is_private(job.recipe):
            job_runs = [experiment_run]  # An automatic run would drop its protection.
        recipe = standing_job.build_automatic_recipe(automatic_job, job, is_first_run=not job_runs)
        # The runs whose models are offered, oldest first.
        runs = job_runs[:1]
        if experiment_run and all(
            get_run_number(run) < get_run_number(experiment_run) for run in runs
        ):
            runs.append(experiment_run)
        if runs:
            self._callback.on_run_opened(runs[-1])
        if trigger := self._wait_for_trigger(job, runs, job_runs, recipe):
            is_resumable = (
                job_runs
                and job_runs[0] == self._history.list_runs()[-1]
                and not (is_finished(job_runs[0]) or lifecycle.is_revoked(job_runs[0]))
            )
            self._train_run(automatic_job, recipe, trigger, job_runs[0] if is_resumable else None)

    def _wait_for_trigger(
        self,
        job: TrainingJob,
        runs: list[RunDirectory],
        job_runs: list[RunDirectory],
        recipe: Recipe,
    ) -> str | None:
        """Offer the models of `runs` until a run is due. Return None if `job` was adopted."""
        lifecycle, state = self._lifecycle, self._lifecycle.state
        self.state = AggregatorState.IDLE
        self._wait_for_statuses()
        finished_runs = list(filter(is_finished, runs))
        for run in finished_runs:
            if not run.report_file.exists():  # It was stopped just after its result.
                summarize_run(run)
        is_private, triggers = _is_private(job.recipe) or _is_private(recipe), None
        next_poll_time = time.monotonic() + _IDLE_SECONDS
        while True:
            for run in finished_runs:
                lifecycle.offer_run(run)
            if finished_runs and standing_job.should_adopt(job, finished_runs[-1], state):
                state.adopted_job = job.to_dict()
                lifecycle.save_state()
                return None
            if not job_runs:
                return DEPLOY
            if lifecycle.is_revoked(job_runs[0]):
                if not (backoff_seconds := state.get_backoff_seconds(DELETION)):
                    return DELETION
                details = state.last_deleting_device, math.ceil(backoff_seconds / 60)
                self._enter_state(AggregatorState.RATE_LIMITED, *details)
            elif job_runs[0] not in finished_runs:
                return job_runs[0].read_metadata().get("trigger", DEPLOY)
            else:
                awaited = "a new order" if is_private else "new text or a new order"
                self._enter_state(AggregatorState.IDLE, awaited)
                if not is_private and time.monotonic() >= next_poll_time:
                    triggers = triggers or RunTriggers(
                        Dispatcher(self._grid), state, job_runs, recipe
                    )
                    if trigger := triggers.poll_trigger():
                        lifecycle.save_state()
                        return trigger
                    next_poll_time = time.monotonic() + _IDLE_SECONDS
            self._sleep_and_poll(0.25)

    def _wait_for_statuses(self) -> None:
        """Poll every device now, so that no decision precedes the report of an earlier deletion."""
        self._lifecycle.monitor.reset_polls()
        deadline = time.monotonic() + _STATUS_TIMEOUT_SECONDS
        self._callback.on_tick()
        while self._lifecycle.monitor.has_pending_requests() and time.monotonic() < deadline:
            self._sleep_and_poll(0.02)

    def _train_run(
        self, job: TrainingJob, recipe: Recipe, trigger: str, unfinished_run: RunDirectory | None
    ) -> None:
        self._enter_state(AggregatorState.TRAINING)
        lifecycle, device_count = self._lifecycle, max(1, len(self._identity.read_allowlist()))
        metadata: RunMetadata = {"order": job.label, "devices": device_count}
        if unfinished_run:
            recipe = Recipe.load().with_overrides(**unfinished_run.read_metadata()["recipe"])
        else:
            recipe_checks.validate_privacy_settings(recipe, device_count)
            metadata["trigger"] = trigger
            if job_settings := dict(set(job.recipe) - set(recipe)):
                metadata["job_settings"] = dict(sorted(job_settings.items()))
        grace_seconds = _RESUMING_GRACE_SECONDS if unfinished_run else _GRACE_SECONDS
        wait_for_clients(Dispatcher(self._grid), device_count, self._callback, grace_seconds)
        self._wait_for_statuses()
        if unfinished_run and unfinished_run.read_metadata().get("purged"):
            return
        path = lifecycle.active_path = (
            unfinished_run.path
            if unfinished_run
            else self._history.prepare_next_directory(lifecycle.state.last_revoked_run + 1)
        )
        self._is_run_revocable = trigger != EXPERIMENT and not _is_private(recipe)
        try:
            with RunWriter(path, bool(unfinished_run)) as writer, GraphCache() as graph_cache:
                self._run_app(RunConfig(writer, recipe, device_count, graph_cache, metadata, 0))
        finally:
            self._is_run_revocable = False
            lifecycle.end_run()
            if (
                trigger == DELETION
                and not unfinished_run
                and RunDirectory(path).metadata_file.exists()
            ):
                lifecycle.state.record_trigger(DELETION)
                lifecycle.save_state()

    def _run_app(self, config: RunConfig) -> None:
        try:
            self._grid.run_app(create_server_app(config, self._callback), self._callback.on_tick)
        except (KeyboardInterrupt, _RestartError):
            with suppress(WordfleetError, OSError):  # A full disk must not prevent the exit.
                self._summarize_run(config.writer)
            raise
        self._summarize_run(config.writer)

    def _summarize_run(self, writer: RunWriter) -> None:
        writer.flush()
        if writer.directory.metadata_file.exists():
            self._callback.on_status(format_summary(summarize_run(writer.directory)))

    def _sleep_and_poll(self, duration_seconds: float) -> None:
        step_count = math.ceil(duration_seconds * 4)
        for _ in range(step_count):
            time.sleep(duration_seconds / step_count)
            self._callback.on_tick()


def _is_private(recipe: Recipe) -> bool:
    return PrivacyPolicy.from_recipe(recipe).uses_differential_privacy
