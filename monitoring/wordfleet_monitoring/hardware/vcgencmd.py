"""Queries a Pi's firmware through vcgencmd, which can hang indefinitely."""

import re
import subprocess
import sys
import time
from collections.abc import Sequence

_TIMEOUT_SECONDS = 1
_BACKOFF_SECONDS = 30


class Vcgencmd:
    def __init__(self, program: Sequence[str] = ("vcgencmd",)) -> None:
        self._program = program
        self._unsupported_commands: set[str] = set()
        self._hung_process: subprocess.Popen[bytes] | None = None
        self._backoff_deadline = 0.0
        self._logged_errors: set[str] = set()

    def find(self, command: str, pattern: str) -> str | None:
        """Return the first group of `pattern` in the output of `command`, or None."""
        match = re.search(pattern, self.run_command(command))
        return match[1] if match else None

    def run_command(self, command: str) -> str:
        """Return the output of `command`, or "" if it cannot run.

        After a timeout, no process starts until the hung one exits and `_BACKOFF_SECONDS` pass.
        """
        is_hung = self._hung_process is not None and self._hung_process.poll() is None
        if (
            is_hung
            or command in self._unsupported_commands
            or time.monotonic() < self._backoff_deadline
        ):
            return ""
        try:
            process = subprocess.Popen(
                [*self._program, *command.split()],
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        except OSError as error:
            self._log_error_once(
                f"can't be run ({error.strerror}). `wordfleet fleet check` says why."
            )
            return ""
        try:
            output = process.communicate(timeout=_TIMEOUT_SECONDS)[0].decode(errors="replace")
        except subprocess.TimeoutExpired:
            process.kill()  # No wait(): a process blocked in the driver doesn't exit.
            self._hung_process = process
            self._backoff_deadline = time.monotonic() + _BACKOFF_SECONDS
            self._log_error_once("hangs. If this persists, reboot the Pi.")
            return ""
        if "Command not registered" in output:
            self._unsupported_commands.add(command)
        elif "Can't open device file" in output:
            self._log_error_once(
                "can't open /dev/vcio_gencmd or /dev/vcio. Let this user read one."
            )
        return output

    def _log_error_once(self, error_message: str) -> None:
        """Log each `error_message` once, because every scrape repeats the commands."""
        if error_message not in self._logged_errors:
            self._logged_errors.add(error_message)
            print(f"vcgencmd {error_message}", file=sys.stderr)
