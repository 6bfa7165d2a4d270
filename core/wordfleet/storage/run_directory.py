"""Read access to a run directory. `docs/training.md` describes its files."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from wordfleet.errors import WordfleetError
from wordfleet.storage.files import create_corrupt_file_error, read_json
from wordfleet.storage.run_schema import RoundRecord, RunMetadata

FORMAT_VERSION = 1


@dataclass(frozen=True)
class RunDirectory:
    path: Path

    @property
    def metadata_file(self) -> Path:
        return self.path / "run.json"

    @property
    def rounds_file(self) -> Path:
        return self.path / "rounds.jsonl"

    @property
    def checkpoint_file(self) -> Path:
        return self.path / "checkpoint.safetensors"

    @property
    def report_file(self) -> Path:
        return self.path / "report.html"

    def read_metadata(self) -> RunMetadata:
        """Return run.json: `recipe`, `corpus`, `versions` and, for a finished run, `result`."""
        if not self.metadata_file.is_file():
            raise WordfleetError(
                f"There is no run in {self.path}. Give the --out directory of a run."
            )
        return cast(RunMetadata, read_json(self.metadata_file, FORMAT_VERSION))

    def verify_membership(self, path: Path, attributes: Mapping[str, Any]) -> None:
        """Raise an error if the model or checkpoint at `path` was written by another run.

        `attributes` are from its header. A directory with no readable run.json accepts any file.
        """
        try:
            metadata = self.read_metadata()
        except WordfleetError:
            return
        belongs_to_run = attributes.get("run_id") == metadata.get("run_id")
        result = metadata.get("result") or {}
        if "run_id" not in metadata and "round" in attributes and metadata.get("kind") != "local":
            # Runs of wordfleet 0.1 have no id, but a finished one's result describes its model.
            belongs_to_run &= result.get("best_round", attributes["round"]) == attributes["round"]
            belongs_to_run &= result.get("validation") in (None, attributes["validation"])
        if not belongs_to_run:
            raise create_foreign_file_error(path)

    def validate_not_purged(self) -> None:
        if self.read_metadata().get("purged"):
            raise WordfleetError(
                f"The model of {self.path} was deleted, because it may have learned text that "
                "was deleted from a Pi. Use a later run, or built-in."
            )

    def read_records(self) -> list[RoundRecord]:
        """Return the round records, ignoring a final line that a crash truncated."""
        content = self.rounds_file.read_bytes() if self.rounds_file.exists() else b""
        try:
            return [json.loads(line) for line in content.split(b"\n")[:-1]]
        except ValueError as error:
            raise create_corrupt_file_error(self.rounds_file) from error


def create_foreign_file_error(path: Path) -> WordfleetError:
    return WordfleetError(
        f"{path} belongs to another run than the run.json beside it. Move it out of that "
        "directory; --resume then restores it from the run's checkpoints."
    )
