import math

import numpy as np
import pytest

from wordfleet.protocol import secagg_encoding
from wordfleet.protocol.messages import ClippingConfig, TrainResponse
from wordfleet.protocol.model_delta import ModelDelta
from wordfleet.protocol.secagg import MAX_ABSOLUTE_VALUE, SecAggInput


def encode_values(values, word_count, clip_norm=10, weight_cap=5000):
    delta = ModelDelta.from_vector(np.float32(values), {"bias": (len(values),)})
    config = ClippingConfig(
        clip_norm=clip_norm, expected_norm=5, weight_cap=weight_cap, parameter_count=len(values)
    )
    response = TrainResponse(
        encoded_delta=b"", word_count=word_count, loss_sum=2.5, train_seconds=0
    )
    return secagg_encoding.encode_update(delta, response, config), config


def test_devices_clip_and_weight_updates_beyond_flower_max_weight():
    (small, config), (large, _) = encode_values([3, 4], 2000), encode_values([0, -500], 80_000)
    secure_sum = SecAggInput(
        np.add(small.totals, large.totals).tolist(), small.values + large.values
    )
    update_sum = secagg_encoding.UpdateSum.from_secure_sum(secure_sum, config)
    assert (update_sum.total / update_sum.weight).tolist() == pytest.approx(
        [6 / 7, -42 / 7], rel=1e-4
    )
    assert (
        update_sum.device_count,
        update_sum.unclipped_count,
        update_sum.word_count,
        update_sum.loss_sum,
    ) == (
        2,
        1,
        82_000,
        5,
    )
    assert update_sum.mean_log_norm_ratio == pytest.approx((math.log(5 / 5) + 1) / 2)


def test_rounding_keeps_update_within_clip_norm():
    values = encode_values(np.ones(1_000_000), 1, weight_cap=1)[0].values
    assert (
        0.99 * MAX_ABSOLUTE_VALUE
        < np.linalg.norm(np.abs(values, dtype=float) + 1.2)
        <= MAX_ABSOLUTE_VALUE
    )
