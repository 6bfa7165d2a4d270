"""The cores' measured clock frequency. The kernel's value can be too high."""

from collections.abc import Iterator

from prometheus_client import Metric

from wordfleet_monitoring.hardware.board import Board
from wordfleet_monitoring.samples import one


def collect(board: Board) -> Iterator[Metric]:
    if hertz := board.vcgencmd.find("measure_clock arm", r"frequency\(\d+\)=(\d+)"):
        yield one("pi_clock_hertz", "The ARM cores' clock.", int(hertz), source=board.source)
