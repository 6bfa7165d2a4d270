"""The number of CPU cores available to this process."""

import math
import os
from pathlib import Path


def count_usable_cores() -> int:
    """Respect the CPU affinity and the cgroup CPU quota, both of which `os.cpu_count` ignores."""
    core_count = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    )
    for file_names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        paths = [Path("/sys/fs/cgroup", name) for name in file_names]
        if paths[0].exists():
            quota, period = " ".join(path.read_text() for path in paths).split()
            if quota.isdigit():
                return min(core_count or 1, math.ceil(int(quota) / int(period)))
    return core_count or 1
