"""The status file that a trainer shares with the exporter and the health check."""

import json
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

from wordfleet.errors import WordfleetError
from wordfleet.storage.files import read_json, write_atomically

PHASES = ("prepare", "download", "train", "evaluate", "upload", "wait")
# A trainer writes its status once a second. An older status means that the trainer is down.
STALE_SECONDS = 10
_FILENAME = "trainer.json"
_FORMAT_VERSION = 1
# The fields of `TrainerStatus` that have a different key in the file.
_KEY_BY_FIELD = {
    "is_connected": "connected",
    "dataset_error": "text_fault",
    "throttle_sleep_seconds": "paced_seconds",
    "trained_words": "words",
    "epoch_count": "epochs",
}


@dataclass
class TrainerStatus:
    """Counters are cumulative since the trainer started. `load` is its CPU usage, from 0 to 1."""

    is_connected: bool = False
    dataset_error: str | None = None
    phase: str = "prepare"
    phase_seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(PHASES, 0.0))
    throttle_sleep_seconds: float = 0
    trained_words: int = 0
    words_per_second: float | None = None
    epoch_count: int = 0
    epoch_seconds: float | None = None
    epoch_estimate_seconds: float | None = None
    bytes_up: int = 0
    bytes_down: int = 0
    memory_bytes: int = 0
    cpu_seconds: float = 0
    load: float = 0


def write_status(directory: Path, status: TrainerStatus) -> None:
    """Write with mode 0600, because the dataset error contains the owner's file names."""
    values = {_KEY_BY_FIELD.get(name, name): value for name, value in asdict(status).items()}
    content = {"format": _FORMAT_VERSION, **values, "written": time.time()}
    write_atomically(directory / _FILENAME, json.dumps(content).encode(), 0o600)


def delete_status(directory: Path) -> None:
    (directory / _FILENAME).unlink(missing_ok=True)


def read_status(directory: Path) -> TrainerStatus | None:
    """Return the trainer's status, or None if it is missing, invalid or stale."""
    field_by_key = {_KEY_BY_FIELD.get(name, name): name for name in TrainerStatus.__annotations__}
    try:
        content = read_json(directory / _FILENAME, _FORMAT_VERSION)
        age_seconds = time.time() - content.pop("written")
        values = {field_by_key[key]: value for key, value in content.items()}
        return TrainerStatus(**values) if abs(age_seconds) < STALE_SECONDS else None
    except (OSError, KeyError, TypeError, WordfleetError):
        return None
