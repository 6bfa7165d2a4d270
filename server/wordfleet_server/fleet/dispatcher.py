"""Sending requests to devices: one request table, and one quorum-and-deadline loop."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from flwr.app import ConfigRecord, Message, RecordDict
from flwr.serverapp import Grid

from wordfleet.protocol.messages import Packet, Request, SetupRequest, SyncRequest
from wordfleet_server.failures import Failure, FailureLog, FailureReason
from wordfleet_server.fleet.client_state import ClientState, ConnectedClient
from wordfleet_server.fleet.stragglers import ResponseTiming, compute_straggler_timeout
from wordfleet_server.training.clients import TrafficStats
from wordfleet_server.transport.grid import FleetGrid
from wordfleet_server.transport.message_store import parse_failure

ResponseT = TypeVar("ResponseT", bound=Packet)
Requests = Mapping[ConnectedClient, Request]

# For work that grows with a device's text, and so cannot use a round's deadline.
LONG_REQUEST_TIMEOUT_SECONDS = 1800
_POLL_INTERVAL_SECONDS = 0.25
# A longer gap between two polls means that the aggregator itself stalled.
_MAX_POLL_GAP_SECONDS = 4 * _POLL_INTERVAL_SECONDS


class Quorum(Generic[ResponseT]):
    """The responses that `gather_responses` needs before it may end. This base class needs none.

    `max_words` is the most work in any request; with None, stragglers get the full timeout.
    `timings` are those of the accepted responses. `last_response_times` has every client that
    responded, even with an error, except those whose connection was lost.
    """

    def __init__(self, max_words: int | None = None) -> None:
        self.max_words = max_words
        self.timings: list[ResponseTiming] = []
        self.last_response_times: dict[ConnectedClient, float] = {}

    def accept_response(
        self, client: ConnectedClient, response: ResponseT, elapsed_seconds: float
    ) -> bool:
        """Return whether `response` is usable."""
        self.timings.append(ResponseTiming(elapsed_seconds))
        return True

    def is_met(self) -> bool:
        return True

    def build_retry_requests(self) -> Requests | None:
        """Called at each poll past the deadline until `is_met`. None means stop waiting."""
        return None

    def update_straggler_states(self, late_states: Collection[ClientState]) -> None:
        for state in late_states:
            state.straggler_state.record_timeout()


class _PendingRequest(NamedTuple):
    client: ConnectedClient
    request: Request
    response_type: type[Packet]
    start_time: float


class _Outcome(NamedTuple):
    client: ConnectedClient
    result: Packet | Failure
    elapsed_seconds: float


class Dispatcher:
    """A client is busy while it has a pending request, however late its response is."""

    def __init__(self, grid: Grid) -> None:
        assert isinstance(grid, FleetGrid)
        self.grid = grid
        self.client_states: defaultdict[ConnectedClient, ClientState] = defaultdict(ClientState)
        self._pending_requests: dict[str, _PendingRequest] = {}
        self._traffic = TrafficStats()

    @property
    def failures(self) -> FailureLog:
        return self._traffic.failures

    def get_clients(self) -> list[ConnectedClient]:
        nodes = self.grid.get_nodes()
        return sorted(
            ConnectedClient(node.name, node.node_id, node.last_activated_at) for node in nodes
        )

    def refresh_client_states(self) -> None:
        """Add a state for each new client, and drop those of disconnected clients."""
        states = {client: self.client_states[client] for client in self.get_clients()}
        self.client_states = defaultdict(ClientState, states)

    def get_busy_clients(self) -> set[ConnectedClient]:
        return {pending.client for pending in self._pending_requests.values()}

    def gather_responses(
        self,
        requests: Requests,
        response_type: type[ResponseT],
        timeout_seconds: float,
        quorum: Quorum[ResponseT] | None = None,
    ) -> Iterator[tuple[ConnectedClient, ResponseT]]:
        """Yield each accepted response, until the deadline has passed and `quorum` is met.

        The deadline is `timeout_seconds` after the latest request, or earlier if only stragglers
        or no clients remain. Those that remain are recorded as late. With a `quorum` their
        requests stay pending, so that they stay busy; without one the requests are canceled.
        """
        should_cancel, quorum = quorum is None, quorum or Quorum()
        awaited = self.send_requests(requests, response_type)
        start_time = last_poll_time = time.monotonic()
        try:
            while True:
                now = time.monotonic()
                if now - last_poll_time > _MAX_POLL_GAP_SECONDS:
                    start_time += now - last_poll_time
                last_poll_time = now
                deadline = start_time + self._limit_timeout(timeout_seconds, awaited, quorum)
                poll_seconds = _POLL_INTERVAL_SECONDS
                if now < deadline:
                    poll_seconds = min(poll_seconds, deadline - now)
                elif quorum.is_met() or (retry_requests := quorum.build_retry_requests()) is None:
                    break
                elif retry_requests:
                    awaited |= self.send_requests(retry_requests, response_type)
                    start_time = last_poll_time = time.monotonic()
                for client, result, elapsed_seconds in self._receive_outcomes(
                    poll_seconds, awaited
                ):
                    if result != Failure(FailureReason.LOST):
                        quorum.last_response_times[client] = time.monotonic()
                    if isinstance(result, response_type) and quorum.accept_response(
                        client, result, elapsed_seconds
                    ):
                        yield client, result
            for client in awaited.values():
                self.record_failure(client.name, FailureReason.LATE)
            quorum.update_straggler_states(self._get_states(awaited.values()))
        finally:
            if should_cancel:
                self._cancel_requests(awaited)

    def send_requests(
        self, requests: Requests, response_type: type[Packet]
    ) -> dict[str, ConnectedClient]:
        """Send without waiting, and return the clients by message ID."""
        if not requests:
            return {}
        # A request that goes to many clients is serialized once.
        distinct_requests = {id(request): request for request in requests.values()}
        records = {key: request.to_record() for key, request in distinct_requests.items()}
        messages = []
        for client, request in requests.items():
            self._traffic.bytes_down += sum(map(len, records[id(request)].values()))
            content = RecordDict({"packet": ConfigRecord(records[id(request)])})
            messages.append(Message(content, client.node_id, request.message_type))
        clients_by_id = dict(zip(self.grid.push_messages(messages), requests, strict=True))
        now = time.monotonic()
        for message_id, client in clients_by_id.items():
            pending = _PendingRequest(client, requests[client], response_type, now)
            self._pending_requests[message_id] = pending
        return clients_by_id

    def process_late_responses(self) -> None:
        """Update `client_states` from responses that arrived after their deadline."""
        self._receive_outcomes(0, {})

    def reset_busy_clients(self) -> None:
        """Cancel all pending requests. Their clients must be set up again."""
        for client in self.get_busy_clients():
            self.client_states.pop(client, None)
        self._cancel_requests(list(self._pending_requests))

    def record_failure(self, device_name: str, failure_reason: FailureReason) -> None:
        self.failures.record_failure(device_name, Failure(failure_reason))

    def reject_response(self, client: ConnectedClient, failure_reason: FailureReason) -> None:
        self.record_failure(client.name, failure_reason)
        if state := self.client_states.get(client):
            state.record_rejection()

    def pop_traffic_stats(self) -> TrafficStats:
        traffic, self._traffic = self._traffic, TrafficStats()
        return traffic

    def _get_states(self, clients: Collection[ConnectedClient]) -> list[ClientState]:
        return [self.client_states[client] for client in clients if client in self.client_states]

    def _limit_timeout(
        self, timeout_seconds: float, awaited: dict[str, ConnectedClient], quorum: Quorum[Any]
    ) -> float:
        if not awaited:
            return 0
        # No client is a straggler until half of them have responded.
        if quorum.max_words is None or len(quorum.timings) < len(awaited):
            return timeout_seconds
        states = [state.straggler_state for state in self._get_states(awaited.values())]
        straggler_timeout = compute_straggler_timeout(states, quorum.timings, quorum.max_words)
        return min(timeout_seconds, straggler_timeout)

    def _receive_outcomes(
        self, timeout_seconds: float, awaited: dict[str, ConnectedClient]
    ) -> list[_Outcome]:
        """Record every reply, and return those to `awaited` requests, removing them from it."""
        outcomes = []
        for reply in self.grid.wait_for_replies(self._pending_requests, timeout_seconds):
            message_id = reply.metadata.reply_to_message_id
            client, request, response_type, start_time = self._pending_requests.pop(message_id)
            elapsed_seconds = time.monotonic() - start_time
            result = self._parse_reply(reply, response_type)
            is_late = awaited.pop(message_id, None) is None
            if isinstance(result, Failure):
                self.failures.record_failure(client.name, result)
            if client in self.client_states and isinstance(request, SetupRequest | SyncRequest):
                response = result if isinstance(result, Packet) else None
                state = self.client_states[client]
                state.record_response(request, response, elapsed_seconds, is_late)
            if not is_late:
                outcomes.append(_Outcome(client, result, elapsed_seconds))
        return outcomes

    def _parse_reply(self, reply: Message, response_type: type[Packet]) -> Packet | Failure:
        if reply.has_error():
            return parse_failure(reply.error)
        try:
            record: dict[str, Any] = dict(reply.content.config_records["packet"])
            self._traffic.bytes_up += sum(map(len, record.values()))
            return response_type.from_record(record)
        except (KeyError, TypeError, ValueError, RecursionError):
            return Failure(FailureReason.MALFORMED)

    def _cancel_requests(self, message_ids: Collection[str]) -> None:
        self.grid.cancel_messages(message_ids)
        for message_id in message_ids:
            del self._pending_requests[message_id]
