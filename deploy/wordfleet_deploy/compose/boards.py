"""CPU and memory limits with which a container approximates a Raspberry Pi board."""

from dataclasses import dataclass

from wordfleet.errors import WordfleetError

# The exporter and its health check process.
_EXPORTER_MEGABYTES = 60


@dataclass(frozen=True)
class BoardProfile:
    """`cores` counts desktop cores.

    `memory_megabytes` is the RAM that the board's OS leaves free.
    """

    cores: float
    memory_megabytes: int

    @property
    def trainer_limits(self) -> dict[str, float]:
        return {
            "cpus": self.cores,
            **_build_memory_limits(self.memory_megabytes - _EXPORTER_MEGABYTES),
        }

    @property
    def exporter_limits(self) -> dict[str, float]:
        return _build_memory_limits(_EXPORTER_MEGABYTES)


BOARD_PROFILES = {
    "pi-zero2": BoardProfile(0.4, 300),
    "pi3": BoardProfile(0.5, 750),
    "pi4": BoardProfile(1, 1700),
    "pi5": BoardProfile(2, 3700),
}


def get_board_profile(name: str) -> BoardProfile:
    if (key := name.strip().lower()) not in BOARD_PROFILES:
        raise WordfleetError(
            f"There is no board {name!r}. Use one of: {', '.join(BOARD_PROFILES)}."
        )
    return BOARD_PROFILES[key]


def _build_memory_limits(megabytes: int) -> dict[str, float]:
    """Disable swap, so that exceeding the limit kills the process instead of slowing it."""
    return dict.fromkeys(("mem_limit", "memswap_limit"), megabytes * 1_000_000)
