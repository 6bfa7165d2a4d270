"""Encoding a device's results as secure sum inputs, and decoding the sums."""

import math
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np

from wordfleet.array_types import Array, FloatArray
from wordfleet.data.splits import SPLITS, Split
from wordfleet.model.metrics import MetricSums
from wordfleet.protocol.messages import ClippingConfig, TrainResponse
from wordfleet.protocol.model_delta import ModelDelta
from wordfleet.protocol.secagg import MAX_ABSOLUTE_VALUE, SecAggInput

# `SecAggInput.totals` are integers, so losses and logarithms are multiplied by this.
_FIXED_POINT_SCALE = 1000
_TOTAL_RADIX = 1024


def encode_metric_sums(metric_sums: MetricSums) -> SecAggInput:
    *counts, loss_sum = astuple(metric_sums)
    return SecAggInput([*counts, round(_FIXED_POINT_SCALE * loss_sum)])


def decode_metric_sums(secure_sum: SecAggInput) -> MetricSums:
    word_count, in_vocabulary_count, top1_hits, top3_hits, scaled_loss = secure_sum.totals
    loss_sum = scaled_loss / _FIXED_POINT_SCALE
    return MetricSums(word_count, in_vocabulary_count, top1_hits, top3_hits, loss_sum)


def encode_word_counts(words_by_split: dict[Split, int], counts: Array) -> SecAggInput:
    """Cap `counts` at `MAX_ABSOLUTE_VALUE`: a word that frequent is in any vocabulary."""
    values = np.concatenate([np.minimum(counts, MAX_ABSOLUTE_VALUE), counts > 0], dtype=np.float32)
    return SecAggInput([words_by_split[split] for split in SPLITS], values)


def decode_word_counts(secure_sum: SecAggInput) -> tuple[dict[str, int], Array, Array]:
    """Return the words by split and, for each public word, its count and its device count."""
    counts, device_counts = secure_sum.values.astype(np.int64).reshape(2, -1)
    return dict(zip(SPLITS, secure_sum.totals, strict=True)), counts, device_counts


def split_total(total: int) -> Array:
    """Return `total` as two counts below `MAX_ABSOLUTE_VALUE`. `join_total` reverses their sums."""
    return np.array(divmod(total, _TOTAL_RADIX))


def join_total(digit_sums: Array) -> int:
    return int(digit_sums @ [_TOTAL_RADIX, 1])


def encode_empty_update(config: ClippingConfig) -> SecAggInput:
    return SecAggInput([0, 0, 0, 0, 0, 0], np.zeros(config.parameter_count, np.float32))


def encode_update(
    delta: ModelDelta, response: TrainResponse, config: ClippingConfig
) -> SecAggInput:
    """Clip and weight the nonzero `delta` on the device, since the aggregator never sees it."""
    weight = min(response.word_count, config.weight_cap)
    # Rounding moves each value by little more than 1, and must not push the norm over `clip_norm`.
    max_relative_norm = 1 - 1.5 * math.sqrt(config.parameter_count) / MAX_ABSOLUTE_VALUE
    scale = min(1 / config.clip_norm, max_relative_norm / delta.norm)
    values = np.zeros(config.parameter_count, np.float32)
    delta.add_to_vector(values, MAX_ABSOLUTE_VALUE * scale * weight / config.weight_cap)
    # Clamped to [-1, 1], so that a few faulty devices cannot move the next `clip_norm` far.
    log_norm_ratio = math.log(min(max(delta.norm / config.expected_norm, 1 / math.e), math.e))
    scaled_ratio = round(_FIXED_POINT_SCALE * (1 + log_norm_ratio))
    scaled_loss = round(_FIXED_POINT_SCALE * response.loss_sum)
    is_unclipped = delta.norm <= config.clip_norm
    return SecAggInput(
        [1, int(is_unclipped), scaled_ratio, weight, response.word_count, scaled_loss], values
    )


@dataclass(frozen=True)
class UpdateSum:
    """`total` is the weighted sum of the deltas. The norm ratio is to `expected_norm`."""

    total: FloatArray
    device_count: int
    unclipped_count: int
    mean_log_norm_ratio: float
    weight: int
    word_count: int
    loss_sum: float

    @classmethod
    def from_secure_sum(cls, secure_sum: SecAggInput, config: ClippingConfig) -> Self:
        device_count, unclipped_count, scaled_ratio, weight, word_count, scaled_loss = (
            secure_sum.totals
        )
        scale = config.clip_norm * config.weight_cap / MAX_ABSOLUTE_VALUE
        mean_ratio = scaled_ratio / _FIXED_POINT_SCALE / device_count - 1 if device_count else 0
        return cls(
            total=(secure_sum.values * scale).astype("f4"),
            device_count=device_count,
            unclipped_count=unclipped_count,
            mean_log_norm_ratio=mean_ratio,
            weight=weight,
            word_count=word_count,
            loss_sum=scaled_loss / _FIXED_POINT_SCALE,
        )
