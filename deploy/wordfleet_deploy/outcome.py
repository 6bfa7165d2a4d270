"""The per-host result of a command that modifies the fleet."""

from enum import StrEnum
from typing import NamedTuple


class OutcomeStatus(StrEnum):
    UNCHANGED = "unchanged"
    UPDATED = "updated"
    # The release failed verification, which stops the rollout before the next batch.
    FAILED = "failed"
    # A problem specific to this host, such as being unreachable.
    SKIPPED = "skipped"
    HELD_BACK = "held back"
    REMOVED = "removed"


class Outcome(NamedTuple):
    status: OutcomeStatus
    detail: str = ""

    @property
    def is_success(self) -> bool:
        return self.status in (
            OutcomeStatus.UNCHANGED,
            OutcomeStatus.UPDATED,
            OutcomeStatus.REMOVED,
        )

    def to_json(self) -> dict[str, str]:
        """Return the outcome with the keys of `--json`."""
        return {"result": self.status, "detail": self.detail}

    def __str__(self) -> str:
        return f"{self.status}. {self.detail}".strip()
