"""Reads a process's peak resident memory, which psutil doesn't report on Linux."""

from pathlib import Path

import psutil


def read_peak_memory_bytes(process: psutil.Process) -> int:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024
