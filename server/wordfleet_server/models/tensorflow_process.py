"""TensorFlow runs in a short-lived child process, so that it holds no memory and prints nothing."""

import errno
import gc
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NoReturn, Self

from wordfleet.errors import WordfleetError
from wordfleet.processes import create_temporary_directory, exit_with_parent, run_child_module

_OUT_OF_MEMORY = re.compile(r"MemoryError|bad_alloc|OOM when|[Cc]annot allocate|failed to map")
_DISK_FULL = re.compile(r"No space left|Disk quota exceeded|No usable temporary directory")


class TensorFlowProcess:
    """Runs `module`, whose `__main__` calls `run_task`, for the duration of a `with` block.

    `directory` is the process's temporary directory. It may leave its results there.
    """

    directory: Path

    def __init__(self, module: str, *arguments: object) -> None:
        self._module, self._arguments = module, arguments

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.directory = stack.enter_context(create_temporary_directory())
            environment = {"CUDA_VISIBLE_DEVICES": "", "KERAS_BACKEND": "tensorflow"}
            child = run_child_module(
                self._module,
                *self._arguments,
                env=os.environ | environment | {"TMPDIR": str(self.directory)},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                text=True,
                errors="replace",
            )
            self._process: subprocess.Popen[str] = stack.enter_context(child)
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def wait_for_exit(self, task_description: str) -> None:
        assert self._process.stderr
        stderr = self._process.stderr.read()  # `communicate` would close stdin, and so end it.
        if not (exit_status := self._process.wait()):
            return
        if _DISK_FULL.search(stderr):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), tempfile.gettempdir())
        if exit_status == -signal.SIGKILL or _OUT_OF_MEMORY.search(stderr):
            raise MemoryError
        cause = (stderr.strip() or f"exit status {exit_status}").splitlines()[-1]
        raise WordfleetError(f"TensorFlow could not {task_description}: {cause}")


def run_task(task: Callable[..., None]) -> NoReturn:
    """Call `task` with the process's arguments. It should import TensorFlow only when called."""
    exit_with_parent()
    gc.disable()  # Garbage collection slows TensorFlow's start.
    task(*sys.argv[1:])
    os._exit(0)  # TensorFlow takes half a second to shut down.
