"""Distinguishing a straggler from a device with more text, and both from timing jitter.

Times are only compared with those of the other devices in the same round, so a fleet that is
slow as a whole has no stragglers.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import NamedTuple

# A round stops waiting after `_LATE_FACTOR` times the median time, plus `_GRACE_SECONDS`.
_LATE_FACTOR, _GRACE_SECONDS = 3, 5.0
# A device is a straggler once it exceeds `_SLOW_FACTOR` times the median time for `_SLOW_ROUNDS`
# consecutive rounds, by `_GRACE_SECONDS` in total.
_SLOW_FACTOR, _SLOW_ROUNDS = 2, 3
# Inclusive rounds, which wait for every straggler, take at most this fraction of a run's time.
_INCLUSIVE_TIME_FRACTION = 0.1


class ResponseTiming(NamedTuple):
    """`elapsed_seconds` is from request to response, and includes `train_seconds`."""

    elapsed_seconds: float
    word_count: int = 1
    train_seconds: float = 0


def estimate_median_seconds(timings: Sequence[ResponseTiming], word_count: int) -> float:
    """Return the low median of `timings`, each scaled up to `word_count` words."""
    return median_low(
        timing.elapsed_seconds * max(1, word_count / max(timing.word_count, 1))
        for timing in timings
    )


def compute_timeout_seconds(timings: Sequence[ResponseTiming], word_count: int) -> float:
    """Return the timeout for `word_count` words of work, given the `timings` received so far."""
    return _LATE_FACTOR * estimate_median_seconds(timings, word_count) + _GRACE_SECONDS


@dataclass
class StragglerState:
    """A straggler trains for `train_limit_seconds`, and so does `work_fraction` of its work.

    If it is still late, rounds do not wait for it, except inclusive rounds, in which it trains for
    `inclusive_round_seconds`.
    """

    max_words: int = 0
    is_awaited: bool = True
    train_limit_seconds: float | None = None
    work_fraction: float = 1
    inclusive_round_seconds: float | None = None
    last_response_seconds: float = 0
    _slow_round_count: int = 0
    _total_excess_seconds: float = 0

    def get_train_limit_seconds(self, is_inclusive: bool) -> float:
        if is_inclusive and self.inclusive_round_seconds:
            return self.inclusive_round_seconds
        return math.inf if self.train_limit_seconds is None else self.train_limit_seconds

    def record_timeout(self) -> None:
        self.is_awaited = False
        self._slow_round_count, self._total_excess_seconds = _SLOW_ROUNDS, _GRACE_SECONDS

    def record_timing(self, timing: ResponseTiming, timings: Sequence[ResponseTiming]) -> None:
        self.max_words = max(self.max_words, timing.word_count)
        # For a device with a time limit, extrapolate to the time for all of its words.
        work_fraction = (
            timing.word_count / self.max_words
            if timing.word_count and self.train_limit_seconds is not None
            else 1
        )
        median_seconds = estimate_median_seconds(timings, round(timing.word_count / work_fraction))
        excess_seconds = timing.elapsed_seconds / work_fraction - _SLOW_FACTOR * median_seconds
        self._slow_round_count = self._slow_round_count + 1 if excess_seconds > 0 else 0
        self._total_excess_seconds = (
            self._total_excess_seconds + excess_seconds if excess_seconds > 0 else 0
        )
        if self._slow_round_count < _SLOW_ROUNDS or self._total_excess_seconds < _GRACE_SECONDS:
            self.is_awaited, self.train_limit_seconds, self.work_fraction = True, None, 1
        else:
            # Fewer steps do not help on a slow network, so rounds do not wait for such a device.
            self.is_awaited = timing.elapsed_seconds <= _SLOW_FACTOR * median_seconds
            transfer_seconds = max(0, timing.elapsed_seconds - timing.train_seconds)
            self.train_limit_seconds = max(0, median_seconds - transfer_seconds)
            self.work_fraction = work_fraction
        self.inclusive_round_seconds = None if self.is_awaited else median_seconds
        self.last_response_seconds = timing.elapsed_seconds


def compute_straggler_timeout(
    pending_states: Iterable[StragglerState], timings: Sequence[ResponseTiming], max_words: int
) -> float:
    """Return the timeout for the awaited device with the most work, or 0 if none is awaited."""
    word_counts = [
        min(state.max_words or max_words, max_words) for state in pending_states if state.is_awaited
    ]
    return compute_timeout_seconds(timings, max(word_counts)) if word_counts else 0


def is_inclusive_round_due(
    straggler_states: Iterable[StragglerState], elapsed_seconds: float
) -> bool:
    """Return whether to wait for all stragglers, `elapsed_seconds` after the last such round."""
    durations = [
        state.last_response_seconds + state.inclusive_round_seconds
        for state in straggler_states
        if state.inclusive_round_seconds is not None
    ]
    return bool(durations) and max(durations) <= _INCLUSIVE_TIME_FRACTION * elapsed_seconds
