"""Child processes and temporary directories that do not outlive their parent, even on SIGKILL."""

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# Its standard input closes when the parent exits. The second removal allows for a child process
# that was still writing.
_CLEANUP_SCRIPT = (
    'exec 3<&0; { read _ <&3; [ -d "$0" ] && { rm -rf "$0"; sleep 1; rm -rf "$0"; }; } &'
)


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    """Yield a directory that is removed however this process ends."""
    directory = tempfile.TemporaryDirectory(prefix="wordfleet-")
    cleanup_process = subprocess.Popen(
        ["/bin/sh", "-c", _CLEANUP_SCRIPT, directory.name],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    with cleanup_process, directory:
        cleanup_process.wait()
        yield Path(directory.name)


@contextmanager
def run_child_module(
    module: str, *arguments: object, **popen_options: Any
) -> Iterator[subprocess.Popen[Any]]:
    """Run `python -m module` until the block ends, then kill it and close its pipes.

    It has its own session, so that Ctrl-C reaches only the parent. If the parent is killed, the
    child's standard input closes: the child must exit then, as `exit_with_parent` makes it.
    """
    command = [sys.executable, "-P", "-m", module, *map(str, arguments)]
    popen_options.setdefault("stdin", subprocess.PIPE)
    with subprocess.Popen(command, start_new_session=True, **popen_options) as process:
        try:
            yield process
        finally:
            process.kill()


def exit_with_parent() -> None:
    """Make this process exit at the end of its standard input, a pipe that its parent holds."""

    def wait_for_end_of_input() -> None:
        while os.read(0, 1):
            pass
        os._exit(1)

    threading.Thread(target=wait_for_end_of_input, daemon=True).start()
