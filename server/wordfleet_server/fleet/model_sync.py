"""Updating a device's model with the deltas that it missed."""

from collections import deque
from typing import Any

from wordfleet_server.training.clients import ModelSync
from wordfleet_server.training.server_step import ServerState


class DeltaHistory:
    """The latest rounds' deltas, up to a total size of one full model."""

    def __init__(self) -> None:
        self._deltas: deque[bytes] = deque()
        self._round_number: int | None = None

    def record_round(self, state: ServerState, encoded_delta: bytes) -> None:
        if state.round_number == self._round_number:
            return
        if not encoded_delta or state.round_number - 1 != self._round_number:
            self._deltas.clear()
        self._deltas.extend([encoded_delta] if encoded_delta else [])
        while sum(map(len, self._deltas)) > state.shared.nbytes:
            self._deltas.popleft()
        self._round_number, self._latest_sync = state.round_number, ModelSync(state, encoded_delta)

    def get_sync_fields(self, base_round: int | None) -> dict[str, Any]:
        """Return the `SyncRequest` fields for a device whose model is of `base_round`."""
        if (
            base_round is None
            or self._round_number is None
            or not 1 < self._round_number - base_round <= len(self._deltas)
        ):
            return self._latest_sync.get_sync_fields(base_round)
        missed_deltas = list(self._deltas)[base_round - self._round_number :]
        return {
            "round_number": self._round_number,
            "base_round": base_round,
            "encoded_delta": b"".join(missed_deltas),
            "delta_lengths": [len(delta) for delta in missed_deltas[:-1]],
        }
