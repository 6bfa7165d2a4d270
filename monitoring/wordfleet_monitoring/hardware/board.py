"""The paths and programs from which the collectors read a Pi's telemetry."""

from dataclasses import dataclass, field
from pathlib import Path

from wordfleet_monitoring.hardware.temperature_sensor import THERMAL_ZONE
from wordfleet_monitoring.hardware.vcgencmd import Vcgencmd


@dataclass(frozen=True)
class Board:
    """`source` labels the samples from `vcgencmd`. The kernel's sensors are the fallback."""

    status_directory: Path
    disk_path: Path = Path("/")
    vcgencmd: Vcgencmd = field(default_factory=Vcgencmd)
    source: str = "vcgencmd"
    thermal_zone: Path = THERMAL_ZONE
    hwmon: Path = Path("/sys/class/hwmon")
    wireless: Path = Path("/proc/net/wireless")
