"""Check that supported versions of Docker and Compose are installed or available from apt."""

import re

from wordfleet_deploy.remote.host import CheckProblem, Host, HostKind

HOST_KINDS = (HostKind.PI, HostKind.SERVER)
# zstd layers need Docker 23. Debian 13 is the first release to package Compose 2.
_MIN_DOCKER_VERSION, _MIN_COMPOSE_VERSION, _MIN_DEBIAN_VERSION = 23, 2, 13
_FIX = "Flash Raspberry Pi OS Trixie, or install Docker and Compose from docs.docker.com."


def build_probe_script(host: Host) -> str:
    return """
        echo "client=$(command -v docker)"
        echo "engine=$(timeout 8 docker version --format '{{.Server.Version}}')"
        echo "compose=$(docker compose version --short)"
        . /etc/os-release; echo "$ID=$VERSION_ID"
    """


def parse_probe_output(output: str, host: Host) -> CheckProblem | None:
    fields = dict(re.findall(r"^(\w+)=(.*)$", output, re.MULTILINE))
    engine_version, compose_version, debian_version = (
        _parse_major_version(fields.get(key, "")) for key in ("engine", "compose", "debian")
    )
    if 0 < engine_version < _MIN_DOCKER_VERSION or 0 < compose_version < _MIN_COMPOSE_VERSION:
        return CheckProblem(f"Docker {fields['engine']} or its Compose is too old.", _FIX)
    if engine_version and compose_version:
        return None
    host.needs_docker = True
    if compose_version:
        return CheckProblem("Docker is not running.", "Deploy starts it.", is_blocking=False)
    missing_component = "Compose" if fields.get("client") else "Docker"
    if debian_version < _MIN_DEBIAN_VERSION:
        return CheckProblem(
            f"{missing_component} is missing, and this system has no package of a supported "
            "version.",
            _FIX,
        )
    return CheckProblem(
        f"{missing_component} is not installed.", "Deploy installs it.", is_blocking=False
    )


def _parse_major_version(version: str) -> int:
    return int(match[0]) if (match := re.search(r"\d+", version)) else 0
