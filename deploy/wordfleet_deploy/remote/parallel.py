"""Applying a function to many hosts concurrently."""

from collections.abc import Callable, Sequence
from multiprocessing.pool import ThreadPool
from typing import TypeVar

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")


def map_in_parallel(items: Sequence[ItemT], function: Callable[[ItemT], ResultT]) -> list[ResultT]:
    """Map with one daemon thread per item, so Ctrl-C never waits for an unresponsive host."""
    with ThreadPool(max(1, len(items))) as pool:
        return pool.map(function, items, chunksize=1)
