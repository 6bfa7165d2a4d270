"""The cores' voltage."""

from collections.abc import Iterator

from prometheus_client import Metric

from wordfleet_monitoring.hardware.board import Board
from wordfleet_monitoring.samples import one


def collect(board: Board) -> Iterator[Metric]:
    if volts := board.vcgencmd.find("measure_volts core", r"volt=([\d.]+)V"):
        yield one("pi_core_volts", "The cores' voltage.", float(volts), source=board.source)
