"""Polls the connected devices for their status, without blocking a run."""

import time
from collections.abc import Iterator
from contextlib import suppress

from flwr.app import ConfigRecord, Message, RecordDict

from wordfleet.protocol.model_lifecycle import DeviceStatusRequest, DeviceStatusResponse
from wordfleet_server.fleet.client_state import ConnectedClient
from wordfleet_server.fleet.dispatcher import Dispatcher
from wordfleet_server.transport.grid import FleetGrid

POLL_INTERVAL_SECONDS = 10.0


class DeviceMonitor:
    """A client is polled when it connects, when the request changes, and at a fixed interval.

    `statuses` has the latest response of each connected client.
    """

    def __init__(self, grid: FleetGrid) -> None:
        self._grid, self._dispatcher = grid, Dispatcher(grid)
        self.statuses: dict[ConnectedClient, DeviceStatusResponse] = {}
        self._request: DeviceStatusRequest | None = None
        self._pending_requests: dict[str, tuple[ConnectedClient, DeviceStatusRequest]] = {}
        self._poll_times: dict[ConnectedClient, float] = {}

    def has_pending_requests(self) -> bool:
        return bool(self._pending_requests)

    def reset_polls(self) -> None:
        """Poll every client again. Call this after a run, which cancels all pending requests."""
        self._grid.cancel_messages(self._pending_requests)
        self._pending_requests, self._poll_times = {}, {}

    def receive_responses(
        self,
    ) -> Iterator[tuple[ConnectedClient, DeviceStatusRequest, DeviceStatusResponse]]:
        """An error or a malformed response is dropped, and the next poll repeats the request."""
        for reply in self._grid.pull_messages(self._pending_requests):
            client, request = self._pending_requests.pop(reply.metadata.reply_to_message_id)
            response = None
            if not reply.has_error():
                with suppress(KeyError, TypeError, ValueError, RecursionError):
                    record = reply.content.config_records["packet"]
                    response = DeviceStatusResponse.from_record(record)
            if response:
                self.statuses[client] = response
                yield client, request, response

    def send_due_requests(self, request: DeviceStatusRequest) -> None:
        if request != self._request:
            self._request, self._poll_times = request, {}
        clients, now = set(self._dispatcher.get_clients()), time.monotonic()
        self.statuses = {key: value for key, value in self.statuses.items() if key in clients}
        self._poll_times = {
            client: poll_time
            for client, poll_time in self._poll_times.items()
            if client in clients and now - poll_time < POLL_INTERVAL_SECONDS
        }
        busy_clients = {client for client, _ in self._pending_requests.values()}
        for client in clients - busy_clients - self._poll_times.keys():
            content = RecordDict({"packet": ConfigRecord(request.to_record())})
            message = Message(content, client.node_id, request.message_type)
            (message_id,) = self._grid.push_messages([message])
            self._pending_requests[message_id], self._poll_times[client] = (client, request), now
