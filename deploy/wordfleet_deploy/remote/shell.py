"""The interface for running shell scripts, and its local implementation."""

import os
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from io import BytesIO
from typing import BinaryIO

from wordfleet.errors import WordfleetError, escape_control_characters


class ScriptError(WordfleetError):
    """A script exited with a nonzero status. The message is the last three lines of stderr."""

    def __init__(self, stderr: bytes) -> None:
        lines = stderr.decode(errors="replace").strip().splitlines()
        message = escape_control_characters(" ".join(lines[-3:]))
        super().__init__(message or "A command failed with no error output.")


class Shell(ABC):
    @abstractmethod
    def stream_script(self, script: str, stdin_chunks: Iterable[bytes], output: BinaryIO) -> None:
        """Run `script` with `sh -e`, writing `stdin_chunks` to it and its stdout to `output`."""

    def run_script(self, script: str, stdin_chunks: Iterable[bytes] = ()) -> str:
        self.stream_script(script, stdin_chunks, output := BytesIO())
        return output.getvalue().decode(errors="replace")

    def run_short_script(self, script: str) -> str:
        """Run `script` with a short timeout if the host is remote, and return its stdout."""
        return self.run_script(script)


class LocalShell(Shell):
    def stream_script(self, script: str, stdin_chunks: Iterable[bytes], output: BinaryIO) -> None:
        with tempfile.TemporaryFile() as stderr_file:
            with subprocess.Popen(
                ["sh", "-ec", script],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr_file,
            ) as process:
                assert process.stdin
                assert process.stdout
                with suppress(BrokenPipeError), process.stdin:
                    process.stdin.writelines(stdin_chunks)
                while chunk := os.read(process.stdout.fileno(), 1 << 16):
                    output.write(chunk)
            if process.returncode:
                stderr_file.seek(0)
                raise ScriptError(stderr_file.read())
