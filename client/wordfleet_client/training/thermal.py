"""Thermal throttling: a Pi near its firmware's temperature limit sleeps between steps."""

import time
from collections.abc import Callable, Iterator

from wordfleet_monitoring.hardware.temperature_sensor import THROTTLE_CELSIUS, WARM_CELSIUS

# The 3-degree margin allows for the sensor's lag, and for evaluation, which is not throttled.
_SLOWDOWN_CELSIUS, _PAUSE_CELSIUS = WARM_CELSIUS, THROTTLE_CELSIUS - 3
# The interval between two reads of the temperature sensor.
_POLL_INTERVAL_SECONDS = 0.25


class ThermalThrottle:
    """The duty cycle falls linearly from 1 at `_SLOWDOWN_CELSIUS` to 0 at `_PAUSE_CELSIUS`."""

    def __init__(self, read_temperature: Callable[[], float | None]) -> None:
        self._read_temperature = read_temperature
        self._duty_cycle, self._last_poll_time = 1.0, -_POLL_INTERVAL_SECONDS
        self._step_seconds = 0.0
        self.sleep_seconds = 0.0

    def iter_steps(self, step_count: int, deadline: float) -> Iterator[int]:
        """Yield each step's index when it may start, if it can end by the monotonic `deadline`.

        Step 0 is always yielded, so that a Pi that cannot cool down still has an update to send.
        """
        self.sleep_seconds = 0
        for step in range(step_count):
            is_before_deadline = self._sleep_after_step(deadline=deadline - self._step_seconds)
            if step and not is_before_deadline:
                return
            start_time = time.monotonic()
            yield step
            self._step_seconds = time.monotonic() - start_time

    def _sleep_after_step(self, deadline: float) -> bool:
        """Sleep as long as the duty cycle requires. Return False if `deadline` has passed."""
        start_time = now = time.monotonic()
        while now < deadline:
            duty_cycle = self._get_duty_cycle(now)
            remaining_seconds = (
                self._step_seconds * (1 / duty_cycle - 1) - (now - start_time)
                if duty_cycle
                else deadline - now
            )
            if remaining_seconds <= 0:
                break
            time.sleep(min(remaining_seconds, deadline - now, _POLL_INTERVAL_SECONDS))
            now = time.monotonic()
        self.sleep_seconds += now - start_time
        return now < deadline

    def _get_duty_cycle(self, now: float) -> float:
        if now - self._last_poll_time >= _POLL_INTERVAL_SECONDS:
            celsius, self._last_poll_time = self._read_temperature(), now
            self._duty_cycle = (
                1
                if celsius is None
                else min(1, max(0, _PAUSE_CELSIUS - celsius) / (_PAUSE_CELSIUS - _SLOWDOWN_CELSIUS))
            )
        return self._duty_cycle
