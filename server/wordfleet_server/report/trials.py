"""Loads runs for a report. Any run may lack rounds, scores, a loss or device telemetry."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

from wordfleet.base_model import resolve_run_path
from wordfleet.errors import WordfleetError
from wordfleet.model.metrics import SCORE_NAMES
from wordfleet.storage.run_directory import RunDirectory
from wordfleet.storage.run_schema import RunMetadata
from wordfleet_server.report.devices import DeviceHistory, build_device_histories

Scores = dict[str, float]


@dataclass(frozen=True)
class Trial:
    """A loaded run. Each of `records` gains `bytes`, the cumulative traffic in both directions."""

    name: str
    path: Path
    metadata: RunMetadata
    records: list[dict[str, Any]]
    result: dict[str, Any]

    @classmethod
    def load(cls, path: Path, name: str = "") -> Self:
        run_directory = RunDirectory(path)
        metadata = run_directory.read_metadata()
        # A private run stores withheld values as null.
        records: list[dict[str, Any]] = [
            {key: value for key, value in record.items() if value is not None}
            for record in run_directory.read_records()
        ]
        cumulative_bytes = accumulate(
            record.get("bytes_up", 0) + record.get("bytes_down", 0) for record in records
        )
        for record, total in zip(records, cumulative_bytes, strict=True):
            record["bytes"] = total
        name = (name or path.resolve().name).encode(errors="replace").decode()
        return cls(name, path, metadata, records, metadata.get("result") or {})

    @classmethod
    def load_all(cls, paths: Sequence[Path]) -> list[Self]:
        """Load `paths`, naming each trial by its path relative to their common parent directory."""
        resolved_paths = [path.resolve() for path in paths]
        parent = os.path.commonpath([path.parent for path in resolved_paths])
        names = [str(path.relative_to(parent)) for path in resolved_paths]
        return list(map(cls.load, paths, names))

    @property
    def kind(self) -> str:
        return str(
            self.metadata.get("kind") or ("emulate" if "corpus" in self.metadata else "fleet")
        )

    @property
    def seed(self) -> int | None:
        seed: int | None = self.metadata.get("recipe", {}).get("seed")
        return seed

    @property
    def is_finished(self) -> bool:
        return bool(self.metadata.get("result"))

    @property
    def epsilon(self) -> float | None:
        """The privacy cost so far, or None without differential privacy."""
        return self.records[-1].get("epsilon") if self.records else None

    @property
    def test_scores(self) -> Scores:
        return _extract_scores(self.result) if self.result.get("split") == "test" else {}

    @cached_property
    def best_record(self) -> dict[str, Any]:
        """The record of `best_round` or, in an unfinished run, of the lowest perplexity."""
        scored_records = [record for record in self.records if "perplexity" in record]
        if "best_round" in self.result:
            return next(
                (
                    record
                    for record in scored_records
                    if record["round"] == self.result["best_round"]
                ),
                {},
            )
        return min(scored_records, key=lambda record: record["perplexity"], default={})

    @property
    def validation_scores(self) -> Scores:
        return _extract_scores(self.result.get("validation") or self.best_record)

    @property
    def costs(self) -> dict[str, float]:
        last_record = self.records[-1] if self.records else {}
        costs = {"rounds": last_record.get("round"), "seconds": last_record.get("elapsed")}
        costs |= {"bytes": last_record.get("bytes") or None}
        return {key: value for key, value in costs.items() if value is not None}

    @cached_property
    def devices(self) -> list[DeviceHistory]:
        return build_device_histories(self.records)

    @cached_property
    def device_scores(self) -> tuple[str, dict[str, Scores]]:
        """The split on which the best model was scored, and the scores by device name."""
        if test_scores_by_device := self.result.get("by_device"):
            return "test", {
                name: scores for name, scores in test_scores_by_device.items() if scores
            }
        device_entries = self.best_record.get("by_device", {}).items()
        scores_by_device = {
            name: entry["validation"] for name, entry in device_entries if entry.get("validation")
        }
        # A simulation validates centrally, so it has a single entry.
        return "validation", scores_by_device if len(scores_by_device) > 1 else {}

    def get_series(self, x_key: str, y_key: str) -> tuple[list[float], list[float]]:
        points = [
            record
            for record in self.records
            if x_key in record and math.isfinite(record.get(y_key, math.nan))
        ]
        return [record[x_key] for record in points], [record[y_key] for record in points]

    def get_epoch_losses(self, key: str) -> dict[str, list[float]]:
        """Each device's loss after each local epoch, in the first round that had several."""
        for record in self.records:
            losses_by_device = {}
            for name, telemetry in record.get("by_device", {}).items():
                if len(telemetry.get("epoch_losses") or ()) > 1:
                    losses_by_device[name] = telemetry.get(key) or []
            if losses_by_device:
                return losses_by_device
        return {}


def find(paths: Sequence[Path]) -> list[Path]:
    """Find the run directories in or directly under `paths`. Files are skipped, for `runs/*`."""
    run_paths: dict[Path, Path] = {}
    paths = list(map(resolve_run_path, paths))
    for path in [path for path in paths if not path.is_file()] or paths:
        metadata_file = RunDirectory(path).metadata_file
        files = (
            [metadata_file]
            if metadata_file.is_file()
            else sorted(path.glob(f"*/{metadata_file.name}"))
        )
        if not files:
            raise WordfleetError(
                f"There is no run in {path}. Give the --out directory of a run, "
                "or a directory that contains runs."
            )
        for file in files:
            run_paths.setdefault(file.parent.resolve(), file.parent)
    return list(run_paths.values())


def _extract_scores(source: Mapping[str, Any]) -> Scores:
    scores = {key: source[key] for key in SCORE_NAMES if source.get(key) is not None}
    return {key: value for key, value in scores.items() if math.isfinite(value)}
