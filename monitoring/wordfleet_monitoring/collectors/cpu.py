"""Processor time, over all cores."""

from collections.abc import Iterator

import psutil
from prometheus_client import Metric

from wordfleet_monitoring.hardware.board import Board
from wordfleet_monitoring.samples import build_labeled_metric

# `guest` is excluded because `user` already includes it.
_MODES = ("user", "nice", "system", "idle", "irq", "softirq", "steal")


def collect(board: Board) -> Iterator[Metric]:
    times = psutil.cpu_times()._asdict()
    # The kernel can move time from `iowait` to `idle`, and Prometheus treats a decrease as a
    # counter reset.
    times["idle"] += times.get("iowait", 0)
    seconds_by_mode = {mode: value for mode, value in times.items() if mode in _MODES}
    yield build_labeled_metric(
        "pi_cpu_seconds_total", "Time that the cores spent in each mode.", "mode", seconds_by_mode
    )
