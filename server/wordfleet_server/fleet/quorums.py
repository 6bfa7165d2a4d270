"""The requests of a training round and of a validation, and how many responses each needs."""

import math
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from wordfleet.protocol.messages import (
    ClippingConfig,
    MetricsResponse,
    Packet,
    SetupRequest,
    TrainRequest,
    TrainResponse,
    ValidateRequest,
)
from wordfleet.recipe import Recipe
from wordfleet_server.callbacks import Callback
from wordfleet_server.fleet.client_state import ClientState, ConnectedClient
from wordfleet_server.fleet.dispatcher import Dispatcher, Quorum, Requests, ResponseT
from wordfleet_server.fleet.model_sync import DeltaHistory
from wordfleet_server.fleet.stragglers import ResponseTiming
from wordfleet_server.privacy.policy import PrivacyPolicy

ResponseFilter = Callable[[ConnectedClient, ResponseT], bool]

# Devices stop training at this fraction of the timeout, to leave time for the transfers.
_TRAINING_TIME_FRACTION = 0.7
# While a round lacks its quorum, a client whose update was unusable is retried this often.
_RETRY_INTERVAL_SECONDS = 10


@dataclass(frozen=True)
class RunSession:
    """One run's view of the clients, shared by all of its quorums."""

    dispatcher: Dispatcher
    setup: SetupRequest
    recipe: Recipe
    callback: Callback
    delta_history: DeltaHistory = field(default_factory=DeltaHistory)

    @property
    def policy(self) -> PrivacyPolicy:
        return PrivacyPolicy.from_recipe(self.recipe)

    @property
    def detects_stragglers(self) -> bool:
        """A private run hides word counts, so a slow device looks like one with more text."""
        return bool(self.recipe.deadline_seconds) and not self.policy.hides_device_statistics

    def get_set_up_clients(self) -> list[ConnectedClient]:
        states = self.dispatcher.client_states
        return [client for client, state in states.items() if state.is_set_up]

    def get_available_clients(self) -> list[ConnectedClient]:
        return [client for client, state in self._get_idle_states().items() if state.is_set_up]

    def build_setup_requests(self) -> Requests:
        """Refresh the client states, and return a request for each idle client not yet set up."""
        self.dispatcher.refresh_client_states()
        states = self._get_idle_states()
        return {client: self.setup for client, state in states.items() if not state.is_set_up}

    def _get_idle_states(self) -> dict[ConnectedClient, ClientState]:
        busy_clients = self.dispatcher.get_busy_clients()
        return {
            client: state
            for client, state in self.dispatcher.client_states.items()
            if client not in busy_clients and not state.is_backing_off()
        }


class _RunQuorum(Quorum[ResponseT]):
    """Collects in `responses` those that pass `is_usable`."""

    def __init__(
        self, session: RunSession, is_usable: ResponseFilter[ResponseT], max_words: int | None
    ) -> None:
        super().__init__(max_words if session.detects_stragglers else None)
        self.responses: dict[ConnectedClient, ResponseT] = {}
        self._session, self._dispatcher = session, session.dispatcher
        self._is_usable = is_usable
        self._last_status = ""

    def accept_response(
        self, client: ConnectedClient, response: ResponseT, elapsed_seconds: float
    ) -> bool:
        if not self._is_usable(client, response):
            return False
        self.responses[client] = response
        self.timings.append(ResponseTiming(elapsed_seconds, _get_word_count(response)))
        return True

    def _set_up_new_clients(self) -> None:
        self._dispatcher.send_requests(self._session.build_setup_requests(), Packet)

    def _report_waiting(self, reason: str) -> None:
        client_count = len(self._dispatcher.client_states)
        status = f"Waiting for devices: {reason}, with {client_count} connected"
        if descriptions := self._dispatcher.failures.describe_failures():
            status += f". Responses were {'; '.join(descriptions)}"
        if status != self._last_status:
            self._session.callback.on_status(status)
        self._last_status = status


class TrainingQuorum(_RunQuorum[ResponseT]):
    """Needs `min_devices` updates. It fails only if every client's update was unusable.

    An inclusive round waits for stragglers.
    """

    def __init__(
        self,
        session: RunSession,
        is_usable: ResponseFilter[ResponseT],
        clipping_config: ClippingConfig | None,
        is_inclusive: bool,
    ) -> None:
        max_words = None if is_inclusive else session.recipe.max_round_tokens
        super().__init__(session, is_usable, max_words)
        self._recipe, self._clipping_config = session.recipe, clipping_config

    def build_requests(self, clients: Iterable[ConnectedClient], is_inclusive: bool) -> Requests:
        max_seconds = _TRAINING_TIME_FRACTION * self._recipe.round_timeout_seconds
        requests = {}
        for client in clients:
            state = self._dispatcher.client_states[client]
            limit_seconds = state.straggler_state.get_train_limit_seconds(is_inclusive)
            requests[client] = TrainRequest(
                **self._session.delta_history.get_sync_fields(state.model_round),
                train_limit_seconds=min(limit_seconds, max_seconds),
                clipping_config=self._clipping_config,
            )
        return requests

    def is_met(self) -> bool:
        return len(self.responses) >= self._recipe.min_devices

    def build_retry_requests(self) -> Requests | None:
        self._set_up_new_clients()
        clients, response_times = self._dispatcher.client_states, self.last_response_times
        if not self.responses and clients and response_times.keys() >= clients.keys():
            return None
        accepted_names = {client.name for client in self.responses}
        retry_cutoff = time.monotonic() - _RETRY_INTERVAL_SECONDS
        candidates = [
            client
            for client in self._session.get_available_clients()
            if client.name not in accepted_names
            and response_times.get(client, -math.inf) <= retry_cutoff
        ]
        min_devices = self._recipe.min_devices
        if not candidates:
            self._report_waiting(
                f"this round has {len(self.responses)} of the {min_devices} updates that it needs"
            )
        max_count = min_devices if self._recipe.cohort else None
        return self.build_requests(candidates[:max_count], is_inclusive=False)

    def update_straggler_states(self, late_states: Collection[ClientState]) -> None:
        for state in self._dispatcher.client_states.values():
            if state.new_timing and self.timings and self._session.detects_stragglers:
                state.straggler_state.record_timing(state.new_timing, self.timings)
            state.new_timing = None
        super().update_straggler_states(late_states)


class ValidationQuorum(_RunQuorum[ResponseT]):
    """Needs some metrics, since no model is kept without. It ends once all have responded."""

    def __init__(
        self,
        session: RunSession,
        is_usable: ResponseFilter[ResponseT],
        encoded_offset: bytes,
        word_count: int,
    ) -> None:
        super().__init__(session, is_usable, word_count)
        self._encoded_offset, self._word_count = encoded_offset, word_count

    def build_requests(self) -> Requests:
        """A straggler scores the same fraction of `word_count` as it trains on."""
        requests = {}
        for client in self._session.get_available_clients():
            if client not in self.last_response_times:
                state = self._dispatcher.client_states[client]
                requests[client] = ValidateRequest(
                    **self._session.delta_history.get_sync_fields(state.model_round),
                    encoded_offset=self._encoded_offset,
                    word_count=math.ceil(self._word_count * state.straggler_state.work_fraction),
                )
        return requests

    def is_met(self) -> bool:
        if self._session.policy.hides_device_statistics:  # No response has metrics to inspect.
            return len(self.responses) >= self._session.recipe.min_devices
        return any(
            isinstance(response, MetricsResponse) and response.metric_sums.in_vocabulary_count
            for response in self.responses.values()
        )

    def build_retry_requests(self) -> Requests | None:
        self._set_up_new_clients()
        responded_clients = set(self.last_response_times)
        if responded_clients and responded_clients.issuperset(self._session.get_set_up_clients()):
            return None
        self._report_waiting("validation has too few scores")
        return self.build_requests()


def _get_word_count(response: Packet) -> int:
    if isinstance(response, MetricsResponse):
        return response.metric_sums.word_count
    return response.word_count if isinstance(response, TrainResponse) else 1
