"""The device's only reader of the two privacy settings. It redacts or stages each response."""

import logging
from typing import TYPE_CHECKING

import numpy as np

from wordfleet.array_types import Array
from wordfleet.data.splits import Split
from wordfleet.model.metrics import MetricSums
from wordfleet.model.weights import WeightLayout, count_parameters
from wordfleet.protocol import secagg_encoding
from wordfleet.protocol.messages import (
    ClippingConfig,
    FinishRequest,
    MetricsResponse,
    ReadinessResponse,
    SetupRequest,
    Telemetry,
    TrainResponse,
)
from wordfleet.protocol.model_delta import ModelDelta
from wordfleet.protocol.secagg import SecAggInput, SecAggRequest, SecAggResponse
from wordfleet_client.model_replica import OutOfSyncError

if TYPE_CHECKING:
    from wordfleet_client.secagg import SecAggClient

logger = logging.getLogger(__name__)
# Differential privacy gives every device the same weight, and publishes no loss or timing.
_UNIT_WEIGHT_RESPONSE = TrainResponse(encoded_delta=b"", word_count=1, loss_sum=0, train_seconds=0)
_EMPTY_RESPONSE = TrainResponse(encoded_delta=b"", word_count=0, loss_sum=0, train_seconds=0)


class SecureOnlyError(Exception):
    """A `--secure-only` device got a request without secure aggregation. It is already logged."""


class PrivacyFilter:
    def __init__(self, secure_only: bool) -> None:
        self._is_secure_only = secure_only
        self._has_warned = False
        self.uses_differential_privacy = False
        self._uses_secure_aggregation = False
        self._has_trained = False
        self._layout: WeightLayout = {}
        self._secagg_client: SecAggClient | None = None

    def enforce_secure_only(self, is_secure: bool) -> None:
        if self._is_secure_only and not is_secure:
            if not self._has_warned:
                logger.warning(
                    "This device takes part only in runs with secure aggregation, and this run has "
                    "none. Set secure_aggregation = true in the fleet's recipe."
                )
            self._has_warned = True
            raise SecureOnlyError
        self._has_warned = False

    def apply_setup(self, setup: SetupRequest) -> SetupRequest:
        """Adopt the run's privacy settings, and return the setup to train with."""
        config, self._layout = setup.config, setup.layout
        self.enforce_secure_only(config.uses_secure_aggregation)
        self.uses_differential_privacy = config.uses_differential_privacy
        self._uses_secure_aggregation = config.uses_secure_aggregation
        if self._uses_secure_aggregation:  # Masked values are incompressible.
            config = config.model_copy(update={"quantization_step": 0})
        return setup.model_copy(update={"config": config})

    def redact_train_response(self, response: TrainResponse) -> TrainResponse:
        """In a private run, remove the word count, loss and timings, which depend on the text."""
        if self._uses_secure_aggregation:
            return _EMPTY_RESPONSE
        if not self.uses_differential_privacy:
            return response
        # A missing or diverged delta is sent as zeros, so that it cannot affect the next round.
        is_valid = self._decode_delta(response) is not None
        encoded_delta = response.encoded_delta if is_valid else self._encode_zero_delta()
        return _UNIT_WEIGHT_RESPONSE.model_copy(update={"encoded_delta": encoded_delta})

    def filter_finish_request(self, request: FinishRequest) -> FinishRequest:
        if self.uses_differential_privacy:
            return request.model_copy(update={"should_score": False})
        return request

    def filter_metrics_response(
        self, response: MetricsResponse
    ) -> MetricsResponse | ReadinessResponse:
        if self.uses_differential_privacy:
            response = MetricsResponse(metric_sums=MetricSums())
        if not self._uses_secure_aggregation:
            return response
        # A device that trains but has no held-out text still counts toward the sum's minimum size.
        has_input = response.metric_sums != MetricSums() or self._has_trained
        if has_input and not self.uses_differential_privacy:
            return self._stage_input(secagg_encoding.encode_metric_sums(response.metric_sums))
        return self._stage_input(None)

    def stage_word_counts(
        self, words_by_split: dict[Split, int], counts: Array
    ) -> ReadinessResponse:
        if not words_by_split["train"]:
            return self._stage_input(None)
        return self._stage_input(secagg_encoding.encode_word_counts(words_by_split, counts))

    def stage_update(
        self, response: TrainResponse, clipping_config: ClippingConfig, telemetry: Telemetry
    ) -> ReadinessResponse:
        delta, secagg_input = self._decode_delta(response), None
        if delta and delta.norm:
            statistics = _UNIT_WEIGHT_RESPONSE if self.uses_differential_privacy else response
            secagg_input = secagg_encoding.encode_update(delta, statistics, clipping_config)
        self._has_trained = secagg_input is not None
        return self._stage_input(secagg_input).model_copy(update={"telemetry": telemetry})

    def handle_secagg_request(self, request: SecAggRequest) -> SecAggResponse:
        if not self._secagg_client:
            raise OutOfSyncError
        return self._secagg_client.handle_request(request)

    def _stage_input(self, secagg_input: SecAggInput | None) -> ReadinessResponse:
        """Keep `secagg_input` for the next secure sum, the only way that it leaves the device.

        A device without an input is left out, since its zeros would hide no other device's input.
        """
        from wordfleet_client.secagg import SecAggClient  # Flower's SecAgg+ is slow to import.

        self._secagg_client = SecAggClient(secagg_input) if secagg_input else None
        return ReadinessResponse(is_ready=secagg_input is not None)

    def _decode_delta(self, response: TrainResponse) -> ModelDelta | None:
        """Return None if the device has no text, or if training diverged."""
        try:
            return ModelDelta.decode(response.encoded_delta, self._layout)
        except ValueError:
            return None

    def _encode_zero_delta(self) -> bytes:
        zeros = np.zeros(count_parameters(self._layout), np.float32)
        return ModelDelta.from_vector(zeros, self._layout).encode(1)
