"""Reads a Pi's temperature from one small file, for the trainer's thermal throttling."""

import time
from pathlib import Path

from wordfleet_monitoring.status import STALE_SECONDS

# The temperature at which the firmware starts to throttle, on every board.
THROTTLE_CELSIUS = 80
# The temperature at which a trainer starts to throttle itself and the dashboards turn orange.
WARM_CELSIUS = THROTTLE_CELSIUS - 8
THERMAL_ZONE = Path("/sys/class/thermal/thermal_zone0/temp")
# A file in the status directory. Like the thermal zone's file, it starts with millidegrees.
EMULATED_BOARD_FILE = "emulated-board"


class TemperatureSensor:
    """Ignores the thermal zone on a machine that is not a Pi: 90 °C is normal for a laptop."""

    def __init__(
        self,
        status_directory: Path | None,
        cpuinfo: Path = Path("/proc/cpuinfo"),
        zone: Path = THERMAL_ZONE,
    ) -> None:
        self._emulated_board_file = (
            status_directory / EMULATED_BOARD_FILE if status_directory else None
        )
        self._zone = zone if cpuinfo.exists() and b"Raspberry Pi" in cpuinfo.read_bytes() else None
        self.is_emulated = False

    def read_temperature(self) -> float | None:
        self.is_emulated = self._emulated_board_file is not None and _is_fresh(
            self._emulated_board_file
        )
        path = self._emulated_board_file if self.is_emulated else self._zone
        return read_celsius(path) if path else None


def read_celsius(path: Path) -> float | None:
    try:
        return int(path.read_bytes().partition(b" ")[0]) / 1000
    except (OSError, ValueError):
        return None


def _is_fresh(path: Path) -> bool:
    try:
        return abs(time.time() - path.stat().st_mtime) < STALE_SECONDS
    except OSError:
        return False
