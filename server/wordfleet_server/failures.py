"""Why a device's response was unusable or was clipped. `docs/faults.md` explains each reason."""

from dataclasses import dataclass, field
from enum import StrEnum


class FailureReason(StrEnum):
    """The values are stored in rounds.jsonl and used as metric labels."""

    LATE = "late"
    LOST = "lost"
    MALFORMED = "malformed"
    OVERSIZED = "oversized"
    NOT_FINITE = "not finite"
    IMPLAUSIBLE = "absurd"
    CLIPPED = "clipped"
    DEVICE_ERROR = "error"


REJECTION_REASONS = (
    FailureReason.MALFORMED,
    FailureReason.OVERSIZED,
    FailureReason.NOT_FINITE,
    FailureReason.IMPLAUSIBLE,
)


@dataclass(frozen=True)
class Failure:
    """For a `DEVICE_ERROR`, `exception_name` is the class of the exception on the device."""

    reason: FailureReason
    exception_name: str = ""

    def __str__(self) -> str:
        if self.reason is FailureReason.DEVICE_ERROR:
            return f"an error, {self.exception_name!r}"
        return self.reason.value


@dataclass
class FailureLog:
    """The latest failure of each device. `record_failure` is the only writer."""

    _failures_by_device: dict[str, Failure] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self._failures_by_device)

    def record_failure(self, device_name: str, failure: Failure) -> None:
        self._failures_by_device[device_name] = failure

    def describe_failures(self) -> list[str]:
        """Return each distinct failure's description, sorted."""
        return sorted(set(map(str, self._failures_by_device.values())))

    def to_record(self) -> dict[str, str]:
        """Return the value of `faults` in rounds.jsonl."""
        return {name: str(failure) for name, failure in self._failures_by_device.items()}


class RejectedResponseError(Exception):
    def __init__(self, failure_reason: FailureReason) -> None:
        super().__init__(failure_reason)
        self.failure_reason = failure_reason
