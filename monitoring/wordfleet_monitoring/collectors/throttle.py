"""The firmware's throttle flags, now and since boot."""

from collections.abc import Iterator

from prometheus_client import Metric

from wordfleet_monitoring.hardware.board import Board
from wordfleet_monitoring.samples import build_labeled_metric

_FLAGS = ("under_voltage", "frequency_capped", "throttled", "soft_temperature_limit")
_SINCE_BOOT_BIT_OFFSET = 16


def collect(board: Board) -> Iterator[Metric]:
    active_flags, occurred_flags, source = {}, {}, board.source
    if hex_flags := board.vcgencmd.find("get_throttled", r"throttled=0x([\da-fA-F]+)"):
        for bit, flag in enumerate(_FLAGS):
            active_flags[flag] = int(hex_flags, 16) >> bit & 1
            occurred_flags[flag] = int(hex_flags, 16) >> (bit + _SINCE_BOOT_BIT_OFFSET) & 1
    else:
        source = "kernel"
        for alarm_file in board.hwmon.glob("*/in0_lcrit_alarm"):
            if alarm_file.with_name("name").read_text().strip() == "rpi_volt":
                active_flags["under_voltage"] = int(alarm_file.read_text())
    yield build_labeled_metric(
        "pi_throttle_active", "Whether the flag is set now.", "flag", active_flags, source=source
    )
    help_text = "Whether the flag has been set since boot."
    yield build_labeled_metric(
        "pi_throttle_occurred", help_text, "flag", occurred_flags, source=source
    )
