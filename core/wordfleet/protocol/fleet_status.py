"""The fleet's status, which the aggregator writes to its runs directory."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from wordfleet.storage.files import write_json

STATUS_FILE = "status.json"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class FleetStatus:
    """The field names are the keys in the file and in `fleet status --json`.

    `models` has each device's last reported `model_name`. `runs_with_deleted_text` lists the runs
    that are kept although they may have learned text that was later deleted.
    """

    admitted: list[str]
    connected: list[str]
    stage: str
    run: str
    models: dict[str, str] = field(default_factory=dict)
    runs_with_deleted_text: list[str] = field(default_factory=list)

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Self:
        names = {known_field.name for known_field in fields(cls)}
        return cls(**{key: value for key, value in document.items() if key in names})

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def save(self, runs_directory: Path) -> None:
        write_json(runs_directory / STATUS_FILE, FORMAT_VERSION, self.to_dict())
