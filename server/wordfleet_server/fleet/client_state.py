"""A connected client, and what the aggregator knows about it."""

import time
from dataclasses import dataclass, field
from typing import NamedTuple

from wordfleet.protocol.messages import Packet, SetupRequest, SyncRequest, TrainResponse
from wordfleet_server.fleet.stragglers import ResponseTiming, StragglerState

_MAX_BACKOFF_SECONDS = 300
_MAX_FAILURE_COUNT = 20


class ConnectedClient(NamedTuple):
    """One connection of one device. A device that reconnects is a new client."""

    name: str
    node_id: int
    connected_at: str


@dataclass
class ClientState:
    """`model_round` is the round of the client's model, or None if it needs the full model.

    `new_timing` is that of its latest update, late or not, until `straggler_state` records it.
    """

    is_set_up: bool = False
    model_round: int | None = None
    straggler_state: StragglerState = field(default_factory=StragglerState)
    new_timing: ResponseTiming | None = None
    _failure_count: int = 0
    _backoff_deadline: float = 0
    _rejection_count: int = 0

    def is_backing_off(self) -> bool:
        return time.monotonic() < self._backoff_deadline

    def record_response(
        self,
        request: SetupRequest | SyncRequest,
        response: Packet | None,
        elapsed_seconds: float,
        is_late: bool,
    ) -> None:
        """`response` is None if the request failed."""
        has_failed = response is None
        if isinstance(request, SetupRequest):
            self.is_set_up, self.model_round = not has_failed, None
        else:
            self.model_round = None if has_failed else request.round_number
            # A late response to the full model also wasted the transfer.
            has_failed = has_failed or (is_late and request.base_round is None)
        self._update_backoff(has_failed)
        if isinstance(response, TrainResponse):
            self.new_timing = ResponseTiming(
                elapsed_seconds, response.word_count, response.train_seconds
            )

    def record_rejection(self) -> None:
        """Resend the full model after rejection 1, 2, 4, 8, ..., in case the replica is corrupt."""
        self._rejection_count += 1
        if self._rejection_count.bit_count() == 1:
            self.model_round = None

    def _update_backoff(self, has_failed: bool) -> None:
        """Back off exponentially, up to `_MAX_BACKOFF_SECONDS`, from the second failure on."""
        self._failure_count = min(self._failure_count + 1, _MAX_FAILURE_COUNT) if has_failed else 0
        backoff_seconds = min(2 ** (self._failure_count - 1) - 1, _MAX_BACKOFF_SECONDS)
        self._backoff_deadline = time.monotonic() + backoff_seconds
