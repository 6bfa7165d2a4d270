"""Rejecting responses that no correctly working device could send."""

import math
from collections.abc import Mapping
from statistics import median_low

import numpy as np

from wordfleet.array_types import Array
from wordfleet.model.metrics import MetricSums
from wordfleet.model.weights import WeightLayout
from wordfleet.protocol.messages import TrainResponse
from wordfleet.protocol.model_delta import ModelDelta, NonFiniteDeltaError
from wordfleet_server.failures import FailureReason, RejectedResponseError

# In nats per word. Scoring floors a probability at 1e-30 (69 nats); a uniform guess is under 12.
_MAX_LOSS = 70
# One model's losses on two texts never differ by this: a perplexity ratio of three million.
_MAX_LOSS_GAP = 15
# Far above any time, temperature or size, and far below what overflows a sum or a plot.
_MAX_MEASUREMENT = 1e15


def decode_valid_delta(response: TrainResponse, layout: WeightLayout, max_words: int) -> ModelDelta:
    try:
        delta = ModelDelta.decode(response.encoded_delta, layout)
    except NonFiniteDeltaError:
        raise RejectedResponseError(FailureReason.NOT_FINITE) from None
    except ValueError:
        raise RejectedResponseError(FailureReason.MALFORMED) from None
    measurements = np.hstack([response.loss_sum, *response.to_device_record().values()])
    if (
        response.word_count > max_words
        or not -1 <= response.loss_sum <= _MAX_LOSS * response.word_count
        or np.abs(measurements).max() > _MAX_MEASUREMENT
    ):
        raise RejectedResponseError(FailureReason.IMPLAUSIBLE)
    return delta


def is_plausible_metrics(metric_sums: MetricSums, requested_words: int) -> bool:
    """A sample is cut by tokens, so its word count only approximates `requested_words`."""
    if (
        not 0
        <= metric_sums.top1_hits
        <= metric_sums.top3_hits
        <= metric_sums.in_vocabulary_count
        <= metric_sums.word_count
        <= 4 * requested_words + 1000
    ):
        return False
    # A word that was not ranked first had a probability of at most 0.5.
    min_loss = math.log(2) * (metric_sums.in_vocabulary_count - metric_sums.top1_hits)
    return (
        0.99 * min_loss - 1 <= metric_sums.loss_sum <= _MAX_LOSS * metric_sums.in_vocabulary_count
    )


def find_outlier_devices(metrics_by_device: Mapping[str, MetricSums]) -> list[str]:
    """Return the devices whose loss is so far above the median that their replica is corrupt."""
    losses = {
        name: sums.loss_sum / sums.in_vocabulary_count
        for name, sums in metrics_by_device.items()
        if sums.in_vocabulary_count
    }
    max_loss = median_low(losses.values() or [0]) + _MAX_LOSS_GAP
    return [name for name, loss in losses.items() if loss > max_loss]


def is_plausible_word_count(word_count: int, counts: Array, casing_counts: Array) -> bool:
    """Return whether a text of `word_count` words, in any language, could have these counts."""
    public_word_total = int(counts.sum())
    return (
        max(public_word_total, int(casing_counts.sum())) <= 4 * word_count + 1000
        and word_count <= 100 * public_word_total + 10**6
    )
