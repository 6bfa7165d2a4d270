"""Connected devices as a run's clients: training, validation and testing."""

import math
import time
from typing import Generic

import numpy as np

from wordfleet.model.artifact import Model
from wordfleet.model.metrics import MetricSums
from wordfleet.model.weights import count_parameters
from wordfleet.protocol.messages import (
    FinishRequest,
    Packet,
    SetupRequest,
)
from wordfleet.recipe import Recipe
from wordfleet_server.callbacks import Callback
from wordfleet_server.failures import FailureReason
from wordfleet_server.fleet.client_state import ConnectedClient
from wordfleet_server.fleet.collector import Collector, MetricsT, UpdateT
from wordfleet_server.fleet.dispatcher import (
    LONG_REQUEST_TIMEOUT_SECONDS,
    Dispatcher,
    Quorum,
)
from wordfleet_server.fleet.quorums import (
    RunSession,
    TrainingQuorum,
    ValidationQuorum,
)
from wordfleet_server.fleet.stragglers import is_inclusive_round_due
from wordfleet_server.training.clients import RoundResults, TrafficStats
from wordfleet_server.training.server_step import ServerState

_TEST_ATTEMPT_COUNT = 2


def wait_for_clients(
    dispatcher: Dispatcher, client_count: int, callback: Callback, grace_seconds: float = math.inf
) -> list[ConnectedClient]:
    """Wait until `client_count` clients are connected or, after `grace_seconds`, at least one."""
    reported_count, deadline = None, time.monotonic() + grace_seconds
    while True:
        clients = dispatcher.get_clients()
        if len(clients) >= (client_count if time.monotonic() < deadline else 1):
            return clients
        if reported_count != len(clients):
            callback.on_status(f"Waiting for devices: {len(clients)} of {client_count} connected")
            reported_count = len(clients)
        callback.on_tick()
        time.sleep(0.05)


class FleetClients(Generic[UpdateT, MetricsT]):
    """A `ClientPool`. The validation words are divided among the run's initial `device_count`."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        setup: SetupRequest,
        recipe: Recipe,
        device_count: int,
        callback: Callback,
        collector: Collector[UpdateT, MetricsT],
    ) -> None:
        self._dispatcher, self._recipe, self._collector = dispatcher, recipe, collector
        self._session = RunSession(dispatcher, setup, recipe, callback)
        self._timeout_seconds = recipe.round_timeout_seconds
        self._validation_word_count = math.ceil(recipe.validation_words / device_count)
        self._last_inclusive_time = time.monotonic()
        # The model in float32, plus 1 MiB for the other fields.
        dispatcher.grid.set_max_response_size(4 * count_parameters(setup.layout) + (1 << 20))

    def train_round(self, state: ServerState, encoded_delta: bytes) -> RoundResults:
        """Wait for `min_devices` updates. Return none only if every update was unusable."""
        self._session.delta_history.record_round(state, encoded_delta)
        self._set_up_new_clients()
        busy_clients = self._dispatcher.get_busy_clients()
        for client in self._session.get_set_up_clients():
            if client in busy_clients:
                self._dispatcher.record_failure(client.name, FailureReason.LATE)
        responses = self._gather_updates(state, self._select_cohort(state.round_number))
        return self._collector.collect_updates(state, responses)

    def validate_model(
        self, state: ServerState, encoded_delta: bytes, offset: bytes
    ) -> dict[str, MetricSums]:
        self._session.delta_history.record_round(state, encoded_delta)
        collector, word_count = self._collector, self._validation_word_count
        quorum = ValidationQuorum(
            self._session, collector.create_validation_filter(word_count), offset, word_count
        )
        responses = self._dispatcher.gather_responses(
            quorum.build_requests(), collector.metrics_type, self._timeout_seconds, quorum
        )
        return collector.collect_metrics(dict(responses))

    def test_model(self, model: Model) -> dict[str, MetricSums]:
        for _ in range(self._collector.max_test_count):
            if metrics := self._collector.collect_metrics(self._gather_test_responses(model)):
                return metrics
        return {}

    def pop_traffic_stats(self) -> TrafficStats:
        return self._dispatcher.pop_traffic_stats()

    def _gather_updates(
        self, state: ServerState, cohort: list[ConnectedClient]
    ) -> dict[ConnectedClient, UpdateT]:
        is_inclusive = is_inclusive_round_due(
            (self._dispatcher.client_states[client].straggler_state for client in cohort),
            time.monotonic() - self._last_inclusive_time,
        )
        collector = self._collector
        quorum = TrainingQuorum(
            self._session,
            collector.accept_update,
            collector.build_clipping_config(state),
            is_inclusive,
        )
        requests = quorum.build_requests(cohort, is_inclusive)
        responses = dict(
            self._dispatcher.gather_responses(
                requests, collector.update_type, self._timeout_seconds, quorum
            )
        )
        if is_inclusive:
            self._last_inclusive_time = time.monotonic()
        return responses

    def _gather_test_responses(self, model: Model) -> dict[ConnectedClient, MetricsT]:
        """Send the final model to every client, and once more to those that failed."""
        request, response_type = FinishRequest.from_model(model), self._collector.metrics_type
        responses: dict[ConnectedClient, MetricsT] = {}
        for _ in range(_TEST_ATTEMPT_COUNT):
            wait_for_clients(self._dispatcher, 1, self._session.callback)
            tested_names = {client.name for client in responses}
            clients = [
                client for client in self._set_up_all_clients() if client.name not in tested_names
            ]
            is_usable = self._collector.create_test_filter(clients)
            for client, response in self._dispatcher.gather_responses(
                dict.fromkeys(clients, request), response_type, LONG_REQUEST_TIMEOUT_SECONDS
            ):
                if is_usable(client, response):
                    responses[client] = response
        return responses

    def _select_cohort(self, round_number: int) -> list[ConnectedClient]:
        clients = self._session.get_available_clients()
        indices = np.random.default_rng([self._recipe.seed, round_number]).permutation(len(clients))
        return [clients[index] for index in indices[: self._recipe.get_cohort_size(len(clients))]]

    def _set_up_new_clients(self) -> None:
        """Wait for the responses only if no client is set up yet."""
        self._dispatcher.process_late_responses()
        requests = self._session.build_setup_requests()
        if self._session.get_set_up_clients():
            self._dispatcher.send_requests(requests, Packet)
        else:
            quorum = Quorum[Packet](max_words=1 if self._session.detects_stragglers else None)
            list(self._dispatcher.gather_responses(requests, Packet, self._timeout_seconds, quorum))

    def _set_up_all_clients(self) -> list[ConnectedClient]:
        """Return the clients that are set up. Busy ones are set up again, as a liveness check."""
        self._dispatcher.reset_busy_clients()
        self._dispatcher.refresh_client_states()
        states, setup = self._dispatcher.client_states, self._session.setup
        requests = {client: setup for client, state in states.items() if not state.is_set_up}
        list(self._dispatcher.gather_responses(requests, Packet, self._timeout_seconds))
        return self._session.get_set_up_clients()
