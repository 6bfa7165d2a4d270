"""Straggler detection on synthetic timings."""

import random

from wordfleet_server.fleet.stragglers import (
    ResponseTiming,
    StragglerState,
    compute_timeout_seconds,
    is_inclusive_round_due,
)

WORD_COUNT = 10_000
TYPICAL_TIMINGS = [ResponseTiming(2, WORD_COUNT, 1.8)] * 3


def test_timeout_scales_with_word_count():
    assert compute_timeout_seconds(TYPICAL_TIMINGS, WORD_COUNT) == 3 * 2 + 5
    assert (
        compute_timeout_seconds([ResponseTiming(0.5, WORD_COUNT // 40)] * 3, WORD_COUNT)
        == 3 * 20 + 5
    )


def test_jitter_and_uniform_slowdown_mark_no_client_as_straggler():
    rng, states = random.Random(0), [StragglerState() for _ in range(4)]
    for round_number in range(2000):
        load = 10 if 500 < round_number < 900 else 0.4
        timings = [ResponseTiming(load * rng.uniform(1, 2), WORD_COUNT) for _ in states]
        if round_number % 50 < 2:
            timings[0] = ResponseTiming(load * 3 + 4, WORD_COUNT)
        for state, timing in zip(states, timings, strict=True):
            state.record_timing(timing, timings)
            assert (state.is_awaited, state.train_limit_seconds) == (True, None)


def test_device_with_more_text_is_not_a_straggler():
    state, timings = (
        StragglerState(),
        [ResponseTiming(0.3, 250), ResponseTiming(0.3, 250), ResponseTiming(9, WORD_COUNT)],
    )
    for _ in range(10):
        state.record_timing(timings[2], timings)
    assert state.train_limit_seconds is None


def test_straggler_is_limited_to_median_time_until_it_recovers():
    state = StragglerState()
    for _ in range(3):
        assert state.train_limit_seconds is None
        state.record_timing(ResponseTiming(10, WORD_COUNT, 9.5), TYPICAL_TIMINGS)
    assert state.train_limit_seconds == 1.5
    state.record_timing(ResponseTiming(2, WORD_COUNT // 8, 1.5), TYPICAL_TIMINGS)
    assert (state.is_awaited, state.train_limit_seconds, state.work_fraction) == (True, 1.5, 1 / 8)
    state.record_timing(ResponseTiming(2, WORD_COUNT * 3 // 4, 1.5), TYPICAL_TIMINGS)
    assert (state.train_limit_seconds, state.work_fraction) == (None, 1)


def test_inclusive_round_is_due_after_ten_times_its_duration():
    state = StragglerState()
    for _ in range(5):
        state.record_timing(ResponseTiming(9, WORD_COUNT, 0.1), TYPICAL_TIMINGS)
    assert not state.is_awaited
    assert [
        is_inclusive_round_due([StragglerState(), state], elapsed_seconds)
        for elapsed_seconds in (109, 111)
    ] == [
        False,
        True,
    ]
    assert not is_inclusive_round_due([StragglerState()], 10**6)
