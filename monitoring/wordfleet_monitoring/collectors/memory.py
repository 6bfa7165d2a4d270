"""RAM and swap."""

from collections.abc import Iterator

import psutil
from prometheus_client import Metric

from wordfleet_monitoring.hardware.board import Board
from wordfleet_monitoring.samples import one


def collect(board: Board) -> Iterator[Metric]:
    ram, swap = psutil.virtual_memory(), psutil.swap_memory()
    yield one("pi_memory_size_bytes", "Total RAM.", ram.total)
    yield one("pi_memory_available_bytes", "RAM available without swapping.", ram.available)
    yield one("pi_swap_size_bytes", "Total swap space.", swap.total)
    yield one("pi_swap_used_bytes", "Swap space in use.", swap.used)
