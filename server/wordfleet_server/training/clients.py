"""The interface between a run and its clients: a fleet, simulated authors or a baseline."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

from wordfleet.model.artifact import Model
from wordfleet.model.metrics import MetricSums
from wordfleet.protocol import compression
from wordfleet.protocol.messages import TrainResponse
from wordfleet.protocol.model_delta import ModelDelta
from wordfleet.recipe import Recipe
from wordfleet_server.aggregation import WeightedUpdate
from wordfleet_server.failures import FailureLog
from wordfleet_server.privacy.gaussian_mechanism import ClippedSum
from wordfleet_server.training.server_step import ServerState


@dataclass
class TrafficStats:
    """Payload bytes, and the failure reason of each unusable response by device name."""

    bytes_up: int = 0
    bytes_down: int = 0
    failures: FailureLog = field(default_factory=FailureLog)


class DeviceGroup(str):
    """The key of securely summed metrics. Its string value is the key that a checkpoint stores."""

    device_names: tuple[str, ...]

    @classmethod
    def from_names(cls, device_names: Sequence[str]) -> Self:
        group = cls(" + ".join(device_names))
        group.device_names = tuple(device_names)
        return group


def count_devices(metrics_by_device: Mapping[str, MetricSums]) -> int:
    return sum(
        len(key.device_names) if isinstance(key, DeviceGroup) else 1 for key in metrics_by_device
    )


@dataclass(frozen=True)
class RoundResults:
    """A round's usable updates. `loss_sum` is summed over `word_count` words.

    `telemetry` is by device. A secure sum gives one update, and the sum itself as `clipped_sum`.
    """

    updates: list[WeightedUpdate]
    device_count: int
    word_count: int
    loss_sum: float
    telemetry: dict[str, dict[str, Any]] = field(default_factory=dict)
    clipped_sum: ClippedSum | None = None

    @classmethod
    def from_responses(
        cls,
        responses: Mapping[str, tuple[ModelDelta, TrainResponse]],
        recipe: Recipe,
        include_telemetry: bool = True,
    ) -> Self:
        """Sort `responses` by device name, so that their floating-point sum is reproducible."""
        ordered = [(name, *responses[name]) for name in sorted(responses)]
        max_weight = recipe.weight_cap or math.inf
        return cls(
            [
                WeightedUpdate(delta, min(response.word_count, max_weight), response.word_count)
                for _, delta, response in ordered
            ],
            len(ordered),
            sum(response.word_count for _, _, response in ordered),
            sum(response.loss_sum for _, _, response in ordered),
            {
                name: response.to_device_record()
                for name, _, response in (ordered if include_telemetry else ())
            },
        )


class ClientPool(Protocol):
    """`encoded_delta` leads from the previous round to `state.shared`, and may be empty."""

    def train_round(self, state: ServerState, encoded_delta: bytes) -> RoundResults:
        """Train a cohort, and return its updates with outliers clipped. There may be none."""

    def validate_model(
        self, state: ServerState, encoded_delta: bytes, offset: bytes
    ) -> dict[str, MetricSums]:
        """Score `state.shared` plus `offset`, always on the same sample of validation text."""

    def test_model(self, model: Model) -> dict[str, MetricSums]:
        """Send `model` to the clients to keep, and score it on all the test text."""

    def pop_traffic_stats(self) -> TrafficStats:
        """Return the traffic since the previous call."""


class ModelSync:
    """Builds the `SyncRequest` fields that bring a copy of the model to `state`."""

    def __init__(self, state: ServerState, encoded_delta: bytes) -> None:
        self._state, self._encoded_delta, self._encoded_model = state, encoded_delta, b""

    def get_sync_fields(self, base_round: int | None) -> dict[str, Any]:
        """The copy holds `base_round`. If that is over one round old, it gets the full model."""
        round_number = self._state.round_number
        if base_round == round_number or (base_round == round_number - 1 and self._encoded_delta):
            return {
                "round_number": round_number,
                "base_round": base_round,
                "encoded_delta": b"" if base_round == round_number else self._encoded_delta,
            }
        self._encoded_model = self._encoded_model or compression.encode_vector(self._state.shared)
        return {
            "round_number": round_number,
            "base_round": None,
            "encoded_delta": self._encoded_model,
        }
