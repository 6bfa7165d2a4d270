"""The chip's temperature, and the limit at which the firmware throttles it."""

from collections.abc import Iterator

from prometheus_client import Metric

from wordfleet_monitoring.hardware.board import Board
from wordfleet_monitoring.hardware.temperature_sensor import THROTTLE_CELSIUS, read_celsius
from wordfleet_monitoring.samples import one


def collect(board: Board) -> Iterator[Metric]:
    if firmware_celsius := board.vcgencmd.find("measure_temp", r"temp=(-?[\d.]+)'C"):
        celsius, source = float(firmware_celsius), board.source
    elif (kernel_celsius := read_celsius(board.thermal_zone)) is not None:
        celsius, source = kernel_celsius, "kernel"
    else:
        return
    yield one("pi_temperature_celsius", "The chip's temperature.", celsius, source=source)
    yield one("pi_throttle_limit_celsius", "The firmware's throttling threshold.", THROTTLE_CELSIUS)
