"""Disk space on the SD card."""

from collections.abc import Iterator

import psutil
from prometheus_client import Metric

from wordfleet_monitoring.hardware.board import Board
from wordfleet_monitoring.samples import one


def collect(board: Board) -> Iterator[Metric]:
    usage = psutil.disk_usage(str(board.disk_path))
    yield one("pi_disk_size_bytes", "The file system's size.", usage.total)
    yield one("pi_disk_available_bytes", "Space available to users other than root.", usage.free)
