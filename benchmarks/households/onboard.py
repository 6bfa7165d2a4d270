"""Debian's on-screen keyboard, in a subprocess of the Python that its extension is built for."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.households.typing_simulation import SUGGESTION_COUNT

_SYSTEM_PYTHON = Path("/usr/bin/python3")
_PACKAGE_DIRECTORY = Path("/usr/lib/python3/dist-packages/Onboard")
_ENGLISH_MODEL = Path("/usr/share/onboard/models/en_US.lm")
_WORKER_SCRIPT = Path(__file__).with_name("onboard_worker.py")


def get_unavailable_reason() -> str | None:
    for path in (_SYSTEM_PYTHON, _PACKAGE_DIRECTORY / "pypredict", _ENGLISH_MODEL):
        if not path.exists():
            return f"{path} is missing; install Debian's onboard and onboard-data"
    return None


class OnboardKeyboard:
    def __init__(self, worker: subprocess.Popen[str]) -> None:
        self._worker = worker

    def learn_messages(self, messages: list[str]) -> None:
        self._send_request({"learn": messages})

    def suggest_words(self, text: str) -> tuple[list[str], float]:
        response = self._send_request({"text": text, "count": SUGGESTION_COUNT})
        return response["suggestions"], response["cpu_seconds"]

    def _send_request(self, request: dict[str, Any]) -> Any:
        assert self._worker.stdout
        print(json.dumps(request), file=self._worker.stdin, flush=True)
        if not (line := self._worker.stdout.readline()):
            raise RuntimeError(f"{_WORKER_SCRIPT.name} exited with status {self._worker.wait()}")
        return json.loads(line)


@contextmanager
def start_onboard() -> Iterator[OnboardKeyboard]:
    """Start Onboard's predictor with an empty model of the user."""
    command: list[str | Path] = [_SYSTEM_PYTHON, "-I", _WORKER_SCRIPT]
    command += [_PACKAGE_DIRECTORY, _ENGLISH_MODEL]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as worker:
        yield OnboardKeyboard(worker)
