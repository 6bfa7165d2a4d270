"""Collection under secure aggregation: the aggregator sees only sums over several devices.

A device stages each result and sends a `ReadinessResponse`. The ready devices then run a sum.
"""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from wordfleet.array_types import Array
from wordfleet.data.splits import SPLITS
from wordfleet.model.metrics import MetricSums
from wordfleet.model.weights import WeightLayout, count_parameters
from wordfleet.protocol import secagg_encoding
from wordfleet.protocol.messages import (
    ClippingConfig,
    ReadinessResponse,
    TextSizeRequest,
)
from wordfleet.protocol.model_delta import ModelDelta
from wordfleet.protocol.secagg import MAX_ABSOLUTE_VALUE, SecAggInput, SecAggResponse
from wordfleet.recipe import Recipe
from wordfleet_server.aggregation import WeightedUpdate
from wordfleet_server.failures import FailureReason
from wordfleet_server.fleet.client_state import ConnectedClient
from wordfleet_server.fleet.dispatcher import LONG_REQUEST_TIMEOUT_SECONDS, Dispatcher
from wordfleet_server.fleet.quorums import ResponseFilter
from wordfleet_server.privacy import gaussian_mechanism
from wordfleet_server.privacy.policy import PrivacyPolicy
from wordfleet_server.privacy.secagg import compute_secure_sum
from wordfleet_server.training.clients import DeviceGroup, RoundResults
from wordfleet_server.training.differential_privacy import get_clip_norm
from wordfleet_server.training.server_step import ServerState

# An integer sum needs a clip norm even if `update_clip` is 0. This multiplies the expected norm.
_DEFAULT_CLIP_FACTOR = 16
_ATTEMPT_COUNT = 3


class SecureCollector:
    """A `Collector`. `training_words` is the fleet's count, so it bounds any one device's."""

    update_type = ReadinessResponse
    metrics_type = ReadinessResponse

    def __init__(
        self, dispatcher: Dispatcher, recipe: Recipe, layout: WeightLayout, training_words: int
    ) -> None:
        self._dispatcher, self._recipe, self._layout = dispatcher, recipe, layout
        self._timeout_seconds = recipe.round_timeout_seconds
        self._uses_differential_privacy = PrivacyPolicy.from_recipe(
            recipe
        ).uses_differential_privacy
        max_words = min(recipe.max_round_tokens, recipe.local_epochs * training_words)
        max_weight = min(max_words, recipe.weight_cap or max_words)
        self._weight_cap = 1 if self._uses_differential_privacy else max_weight
        self._expected_norm = gaussian_mechanism.estimate_update_norm(recipe)
        self.max_test_count = 1 if self._uses_differential_privacy else _ATTEMPT_COUNT

    def build_clipping_config(self, state: ServerState) -> ClippingConfig:
        expected_norm = self._expected_norm
        clip_factor = self._recipe.update_clip or _DEFAULT_CLIP_FACTOR
        if self._uses_differential_privacy:
            expected_norm, clip_factor = get_clip_norm(state), 1
        return ClippingConfig(
            clip_norm=clip_factor * expected_norm,
            expected_norm=expected_norm,
            weight_cap=self._weight_cap,
            parameter_count=count_parameters(self._layout),
        )

    def accept_update(self, client: ConnectedClient, response: ReadinessResponse) -> bool:
        return response.is_ready

    def collect_updates(
        self, state: ServerState, responses: Mapping[ConnectedClient, ReadinessResponse]
    ) -> RoundResults:
        config = self.build_clipping_config(state)
        template = secagg_encoding.encode_empty_update(config)
        result = _run_secure_sum(self._dispatcher, responses, template, self._timeout_seconds)
        if not result:
            return RoundResults([], 0, 0, 0)
        secure_sum, clients = result
        update_sum = secagg_encoding.UpdateSum.from_secure_sum(secure_sum, config)
        if not _is_plausible_sum(update_sum, config, len(clients)):
            self._dispatcher.record_failure("the sum", FailureReason.IMPLAUSIBLE)
            return RoundResults([], 0, 0, 0)
        self._expected_norm *= math.exp(min(max(update_sum.mean_log_norm_ratio, -1), 1))
        mean = ModelDelta.from_vector(update_sum.total / max(update_sum.weight, 1), self._layout)
        update = WeightedUpdate(mean, update_sum.weight, update_sum.word_count)
        return RoundResults(
            [update] if update_sum.word_count > 0 else [],
            update_sum.device_count,
            update_sum.word_count,
            update_sum.loss_sum,
            {client.name: responses[client].telemetry.to_device_record() for client in clients},
            gaussian_mechanism.ClippedSum(
                update_sum.total,
                config.clip_norm,
                update_sum.device_count,
                update_sum.unclipped_count,
            ),
        )

    def create_validation_filter(self, word_count: int) -> ResponseFilter[ReadinessResponse]:
        return _accept_any

    def create_test_filter(
        self, clients: list[ConnectedClient]
    ) -> ResponseFilter[ReadinessResponse]:
        return _accept_any

    def collect_metrics(
        self, responses: Mapping[ConnectedClient, ReadinessResponse]
    ) -> dict[str, MetricSums]:
        """Key the sum by its devices, so that sums over different text are never compared."""
        if self._uses_differential_privacy:  # The budget does not cover metrics.
            return {}
        ready_clients = [
            client
            for client in self._dispatcher.get_clients()
            if client in responses and responses[client].is_ready
        ]
        template = secagg_encoding.encode_metric_sums(MetricSums())
        result = _run_secure_sum(self._dispatcher, ready_clients, template, self._timeout_seconds)
        if not result:
            return {}
        secure_sum, clients = result
        group = DeviceGroup.from_names([client.name for client in clients])
        return {group: secagg_encoding.decode_metric_sums(secure_sum)}


def aggregate_word_counts(
    dispatcher: Dispatcher, request: TextSizeRequest, public_word_count: int, recipe: Recipe
) -> tuple[dict[str, int], Array, Array] | None:
    """Return `decode_word_counts` of the sum over the devices with text, or None if it fails.

    `public_word_count` is the number of counts that `request` asks for.
    """
    template = secagg_encoding.encode_word_counts(
        dict.fromkeys(SPLITS, 0), np.zeros(public_word_count, np.uint32)
    )
    for _ in range(_ATTEMPT_COUNT):
        requests = dict.fromkeys(dispatcher.get_clients(), request)
        responses = dispatcher.gather_responses(
            requests, ReadinessResponse, LONG_REQUEST_TIMEOUT_SECONDS
        )
        clients = [client for client, response in responses if response.is_ready]
        if result := _run_secure_sum(dispatcher, clients, template, recipe.round_timeout_seconds):
            return secagg_encoding.decode_word_counts(result[0])
    return None


def _accept_any(client: ConnectedClient, response: ReadinessResponse) -> bool:
    return True


def _is_plausible_sum(
    update_sum: secagg_encoding.UpdateSum, config: ClippingConfig, client_count: int
) -> bool:
    """One device's clipping cannot be checked, but too large a sum shows that one did not clip."""
    max_weight = client_count * config.weight_cap
    rounding_error = 2 * max_weight * math.sqrt(config.parameter_count) / MAX_ABSOLUTE_VALUE
    max_norm = (update_sum.weight + rounding_error) * config.clip_norm
    return bool(np.linalg.norm(update_sum.total) <= max_norm) and update_sum.weight <= max_weight


def _run_secure_sum(
    dispatcher: Dispatcher,
    clients: Iterable[ConnectedClient],
    template: SecAggInput,
    timeout_seconds: float,
) -> tuple[SecAggInput, list[ConnectedClient]] | None:
    return compute_secure_sum(
        sorted(clients),
        template,
        lambda requests: dispatcher.gather_responses(requests, SecAggResponse, timeout_seconds),
    )
