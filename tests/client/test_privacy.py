"""A device's responses in a private run when it has nothing to contribute."""

import numpy as np
import pytest

from wordfleet.model.metrics import MetricSums
from wordfleet.protocol.client_config import ClientConfig
from wordfleet.protocol.messages import (
    ClippingConfig,
    MetricsResponse,
    ReadinessResponse,
    SetupRequest,
    Telemetry,
    TrainResponse,
)
from wordfleet.protocol.model_delta import ModelDelta
from wordfleet.protocol.secagg import SecAggRequest
from wordfleet.recipe import Recipe
from wordfleet_client.model_replica import OutOfSyncError
from wordfleet_client.privacy import PrivacyFilter

LAYOUT = {"bias": (2,)}
CLIPPING_CONFIG = ClippingConfig(clip_norm=1, expected_norm=1, weight_cap=9, parameter_count=2)
READY, NOT_READY = ReadinessResponse(is_ready=True), ReadinessResponse(is_ready=False)


def build_response(*values):
    encoded_delta = ModelDelta.from_vector(np.float32(values), LAYOUT).encode() if values else b""
    return TrainResponse(
        encoded_delta=encoded_delta, word_count=7 * bool(values), loss_sum=3, train_seconds=1
    )


EMPTY_RESPONSES = [build_response(), build_response(0, 0), build_response(np.nan, 1)]


def create_filter(**settings):
    config = ClientConfig.from_recipe(Recipe.load().with_overrides(**settings))
    privacy_filter = PrivacyFilter(secure_only=False)
    privacy_filter.apply_setup(SetupRequest.model_construct(config=config, layout=LAYOUT))
    return privacy_filter


def stage_update(privacy_filter, response):
    return privacy_filter.stage_update(response, CLIPPING_CONFIG, Telemetry())


@pytest.mark.parametrize("response", EMPTY_RESPONSES)
def test_empty_update_is_sent_as_zeros_under_differential_privacy(response):
    redacted = create_filter(dp_epsilon=8).redact_train_response(response)
    delta = ModelDelta.decode(redacted.encoded_delta, LAYOUT)
    assert (redacted.word_count, redacted.loss_sum, delta.norm) == (1, 0, 0)


@pytest.mark.parametrize("epsilon", [0, 8])
def test_train_response_is_empty_under_secure_aggregation(epsilon):
    privacy_filter = create_filter(dp_epsilon=epsilon, secure_aggregation=True)
    expected = TrainResponse(encoded_delta=b"", word_count=0, loss_sum=0, train_seconds=0)
    assert privacy_filter.redact_train_response(build_response(1, 2)) == expected


@pytest.mark.parametrize("epsilon", [0, 8])
@pytest.mark.parametrize("response", EMPTY_RESPONSES)
def test_empty_update_is_left_out_of_secure_sum(response, epsilon):
    privacy_filter = create_filter(dp_epsilon=epsilon, secure_aggregation=True)
    assert stage_update(privacy_filter, build_response(1, 2)) == READY
    assert stage_update(privacy_filter, response) == NOT_READY
    with pytest.raises(OutOfSyncError):
        privacy_filter.handle_secagg_request(SecAggRequest(client_index=0, stage=b""))


def test_device_joins_metrics_sum_if_it_has_metrics_or_has_trained():
    privacy_filter = create_filter(secure_aggregation=True)
    empty_response = MetricsResponse(metric_sums=MetricSums())
    assert privacy_filter.filter_metrics_response(empty_response) == NOT_READY
    response = MetricsResponse(metric_sums=MetricSums(9, 8, 1, 2, 30))
    assert privacy_filter.filter_metrics_response(response) == READY
    stage_update(privacy_filter, build_response(1, 2))
    assert privacy_filter.filter_metrics_response(empty_response) == READY
