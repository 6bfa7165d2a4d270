"""A peer server's output: a record per round in wordfleet's format, and the latest model."""

import json
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.peers.weights import flatten_weights
from wordfleet.array_types import Array

# Scoring time is excluded, so this only sets the resolution of the time to reach the target.
_SNAPSHOT_INTERVAL_FRACTION = 0.05


class RoundLog:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._round_start_time = time.monotonic()
        self._round_number, self._last_snapshot_round = 0, 0

    def record_round(self, weights: Sequence[Array], train_seconds: Sequence[float]) -> None:
        self._round_number += 1
        transferred_bytes = len(train_seconds) * sum(tensor.nbytes for tensor in weights)
        record = {
            "round": self._round_number,
            "seconds": time.monotonic() - self._round_start_time,
            "bytes_up": transferred_bytes,
            "bytes_down": transferred_bytes,
            "by_device": {
                index: {"train_seconds": seconds} for index, seconds in enumerate(train_seconds)
            },
        }
        with (self._directory / "rounds.jsonl").open("a") as file:
            file.write(json.dumps(record) + "\n")
        if (
            self._round_number - self._last_snapshot_round
            >= _SNAPSHOT_INTERVAL_FRACTION * self._round_number
        ):
            np.save(self._directory / "model.tmp.npy", flatten_weights(weights))
            (self._directory / "model.tmp.npy").replace(self._directory / "model.npy")
            self._last_snapshot_round = self._round_number
            # The benchmark deletes the file when it scores it. Waiting excludes that from round
            # times.
            while (self._directory / "model.npy").exists():
                time.sleep(0.002)
        self._round_start_time = time.monotonic()
