"""Runs a command that starts Ray, so that Ray can reach only the loopback interface.

By default, a Ray 2.55 head node posts a usage report even with usage statistics off, queries three
cloud metadata endpoints, and finds its own address by connecting to a public DNS server.
"""

import os
import shutil
import subprocess
from pathlib import Path

_LOOPBACK_NAMESPACE_PREFIX = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def is_isolation_available() -> bool:
    return (
        bool(shutil.which("unshare"))
        and not subprocess.run(build_isolated_command("true")).returncode
    )


def build_isolated_command(*arguments: object) -> list[str]:
    """Build a command that runs `arguments` in a new network namespace."""
    return [*_LOOPBACK_NAMESPACE_PREFIX, *map(str, arguments)]


def build_isolated_environment(temporary_directory: Path) -> dict[str, str]:
    """Ray creates Unix sockets in `temporary_directory`, so that must be a short path."""
    # Ray reads its cloud provider from this file, and then queries no metadata endpoint.
    (temporary_directory / "ray_bootstrap_config.yaml").write_text("{}\n")
    return os.environ | {
        "HOME": str(temporary_directory),
        "RAY_TMPDIR": str(temporary_directory),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Bind to loopback on every OS.
        "RAY_OVERRIDE_RESOURCES": '{"TPU": 0}',  # TPU detection queries a metadata endpoint.
        "RAY_ADDRESS": "",
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
    }
