"""The collection step of a fleet's round: from the devices' responses to updates and metrics."""

from collections.abc import Mapping
from functools import partial
from typing import Protocol, TypeVar

from wordfleet.model.metrics import MetricSums
from wordfleet.model.weights import WeightLayout
from wordfleet.protocol.messages import (
    ClippingConfig,
    MetricsResponse,
    Packet,
    TextSizeRequest,
    TextSizeResponse,
    TrainResponse,
)
from wordfleet.protocol.model_delta import ModelDelta
from wordfleet.recipe import Recipe
from wordfleet_server import response_validation
from wordfleet_server.failures import FailureReason, RejectedResponseError
from wordfleet_server.fleet.client_state import ConnectedClient
from wordfleet_server.fleet.dispatcher import Dispatcher
from wordfleet_server.fleet.quorums import ResponseFilter
from wordfleet_server.privacy.policy import PrivacyPolicy
from wordfleet_server.training.clients import RoundResults
from wordfleet_server.training.clipping import UpdateClipper
from wordfleet_server.training.server_step import ServerState

UpdateT = TypeVar("UpdateT", bound=Packet)
MetricsT = TypeVar("MetricsT", bound=Packet)

# The plausibility bound for a device that did not report the size of its test split.
_MAX_TEST_WORDS = 10**8


class Collector(Protocol[UpdateT, MetricsT]):
    """Filters responses as they arrive, and combines the accepted ones once a quorum is met."""

    update_type: type[UpdateT]
    metrics_type: type[MetricsT]
    # How many times the final model is tested while `collect_metrics` returns nothing.
    max_test_count: int

    def build_clipping_config(self, state: ServerState) -> ClippingConfig | None:
        """Return how devices must clip their updates, or None if the aggregator clips them."""

    def accept_update(self, client: ConnectedClient, response: UpdateT) -> bool: ...

    def collect_updates(
        self, state: ServerState, responses: Mapping[ConnectedClient, UpdateT]
    ) -> RoundResults: ...

    def create_validation_filter(self, word_count: int) -> ResponseFilter[MetricsT]: ...

    def create_test_filter(self, clients: list[ConnectedClient]) -> ResponseFilter[MetricsT]: ...

    def collect_metrics(
        self, responses: Mapping[ConnectedClient, MetricsT]
    ) -> dict[str, MetricSums]: ...


class UnmaskedCollector:
    """A `Collector` that receives, validates and clips each device's own update and metrics."""

    update_type = TrainResponse
    metrics_type = MetricsResponse
    max_test_count = 1

    def __init__(self, dispatcher: Dispatcher, recipe: Recipe, layout: WeightLayout) -> None:
        self._dispatcher, self._recipe, self._layout = dispatcher, recipe, layout
        self._policy = PrivacyPolicy.from_recipe(recipe)
        self._clipper = UpdateClipper(recipe)
        self._updates: dict[str, tuple[ModelDelta, TrainResponse]] = {}

    def build_clipping_config(self, state: ServerState) -> None:
        return None

    def accept_update(self, client: ConnectedClient, response: TrainResponse) -> bool:
        try:
            if response.word_count:
                delta = response_validation.decode_valid_delta(
                    response, self._layout, self._recipe.max_round_tokens
                )
                self._updates[client.name] = delta, response
        except RejectedResponseError as error:
            self._dispatcher.reject_response(client, error.failure_reason)
        return client.name in self._updates

    def collect_updates(
        self, state: ServerState, responses: Mapping[ConnectedClient, TrainResponse]
    ) -> RoundResults:
        updates, self._updates = self._updates, {}
        results, clipped_names = self._clipper.clip_round(
            state.round_number, sorted(updates), RoundResults.from_responses(updates, self._recipe)
        )
        for name in sorted(clipped_names):
            self._dispatcher.record_failure(name, FailureReason.CLIPPED)
        return results

    def create_validation_filter(self, word_count: int) -> ResponseFilter[MetricsResponse]:
        return partial(self._check_metrics, word_count=word_count)

    def create_test_filter(self, clients: list[ConnectedClient]) -> ResponseFilter[MetricsResponse]:
        """Bound metrics by each test split's size, so that one wrong count cannot dominate."""
        sizes = self._dispatcher.gather_responses(
            dict.fromkeys(
                [] if self._policy.hides_device_statistics else clients, TextSizeRequest()
            ),
            TextSizeResponse,
            self._recipe.round_timeout_seconds,
        )
        word_counts = {client: size.words_by_split.get("test", 0) for client, size in sizes}
        return lambda client, response: self._check_metrics(
            client, response, word_counts.get(client, _MAX_TEST_WORDS)
        )

    def collect_metrics(
        self, responses: Mapping[ConnectedClient, MetricsResponse]
    ) -> dict[str, MetricSums]:
        """Return the metrics by device name, without those of outliers, which are rejected."""
        metrics = {client.name: response.metric_sums for client, response in responses.items()}
        outlier_names = response_validation.find_outlier_devices(metrics)
        for client in responses:
            if client.name in outlier_names:
                self._dispatcher.reject_response(client, FailureReason.IMPLAUSIBLE)
        return {name: sums for name, sums in metrics.items() if name not in outlier_names}

    def _check_metrics(
        self, client: ConnectedClient, response: MetricsResponse, word_count: int
    ) -> bool:
        """Return whether `response` is plausible for `word_count` words, and reject it if not."""
        is_plausible = response_validation.is_plausible_metrics(response.metric_sums, word_count)
        if not is_plausible:
            self._dispatcher.reject_response(client, FailureReason.IMPLAUSIBLE)
        return is_plausible
