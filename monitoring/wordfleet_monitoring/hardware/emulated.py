"""An emulated chip whose temperature follows the trainer's load. Not fitted to a real board."""

import math
import os
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from wordfleet.errors import WordfleetError
from wordfleet.storage import files
from wordfleet_monitoring import status
from wordfleet_monitoring.hardware.board import Board
from wordfleet_monitoring.hardware.temperature_sensor import EMULATED_BOARD_FILE, THROTTLE_CELSIUS
from wordfleet_monitoring.hardware.vcgencmd import Vcgencmd

_IDLE_CELSIUS = 45.0
_HARD_LIMIT_CELSIUS = 85
_TIME_CONSTANT_SECONDS = 30
_UPDATE_INTERVAL_SECONDS = 1
_CAPPED_FLAG, _THROTTLED_FLAG = 1 << 1, 1 << 2


@dataclass
class ThermalModel:
    """Newton's law of cooling. It sets the throttle flags but does not slow the trainer."""

    full_load_celsius: float
    celsius: float = _IDLE_CELSIUS
    load: float = 0
    throttle_flags: int = 0

    def advance_time(self, load: float, elapsed_seconds: float) -> None:
        self.load = min(load, 1)
        steady_state_celsius = _IDLE_CELSIUS + self.load * (self.full_load_celsius - _IDLE_CELSIUS)
        decay_factor = math.exp(-elapsed_seconds / _TIME_CONSTANT_SECONDS)
        self.celsius = steady_state_celsius + (self.celsius - steady_state_celsius) * decay_factor
        active_flags = _CAPPED_FLAG * (self.celsius >= THROTTLE_CELSIUS)
        active_flags |= _THROTTLED_FLAG * (self.celsius >= _HARD_LIMIT_CELSIUS)
        self.throttle_flags = (self.throttle_flags >> 16 | active_flags) << 16 | active_flags

    def save(self, directory: Path) -> None:
        """Write the state as one line, for the emulated vcgencmd and `TemperatureSensor`."""
        is_full_speed = self.load > 0.05 and not self.throttle_flags & _CAPPED_FLAG
        hertz, volts = (2_400_000_000, 0.88) if is_full_speed else (1_500_000_000, 0.72)
        line = f"{self.celsius * 1000:.0f} {self.celsius:.1f} "
        line += f"{self.throttle_flags:#x} {hertz} {volts:.4f}"
        files.write_atomically(
            directory / EMULATED_BOARD_FILE, f"{line} {0.8 + 5 * self.load:.8f}\n".encode()
        )


def create_emulated_board(board: Board) -> Board:
    """Use the emulated vcgencmd, and disable the kernel's sensors, which are the host's."""
    board = replace(board, thermal_zone=Path(os.devnull), hwmon=Path(os.devnull))
    command = [
        "/bin/sh",
        Path(__file__).with_name("vcgencmd.sh"),
        board.status_directory / EMULATED_BOARD_FILE,
    ]
    return replace(board, vcgencmd=Vcgencmd(list(map(str, command))), source="emulated")


def start_emulation(board: Board, model: ThermalModel) -> Board:
    """Update `model` in a daemon thread, and return a board that reads from it."""

    def update_model_forever() -> None:
        while True:
            start_time = time.monotonic()
            time.sleep(_UPDATE_INTERVAL_SECONDS)
            trainer = status.read_status(board.status_directory)
            model.advance_time(trainer.load if trainer else 0, time.monotonic() - start_time)
            with suppress(WordfleetError):
                model.save(board.status_directory)

    model.save(board.status_directory)
    threading.Thread(target=update_model_forever, daemon=True).start()
    return create_emulated_board(board)
