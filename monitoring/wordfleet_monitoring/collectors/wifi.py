"""The signal strength of each WiFi interface."""

import re
from collections.abc import Iterator

from prometheus_client import Metric

from wordfleet_monitoring.hardware.board import Board
from wordfleet_monitoring.samples import build_labeled_metric


def collect(board: Board) -> Iterator[Metric]:
    # Columns: interface, status, link quality, level. A level of -256 or 0 means no link.
    rows = re.findall(r"(?m)^ *(\S+): +\S+ +\S+ +(-?\d+)", board.wireless.read_text())
    levels = {name: int(level) for name, level in rows if -256 < int(level) < 0}
    yield build_labeled_metric(
        "pi_wifi_signal_dbm", "The received signal's level.", "interface", levels
    )
