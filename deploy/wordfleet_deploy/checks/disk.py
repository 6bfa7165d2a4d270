"""Check that there is disk space for Docker and two releases."""

from wordfleet_deploy.remote.host import CheckProblem, Host, HostKind

HOST_KINDS = (HostKind.PI, HostKind.SERVER)
_MIN_FREE_GB = {"client": 1.0, "server": 5.0}


def build_probe_script(host: Host) -> str:
    return "df --output=avail -B1 /var/lib/docker || df --output=avail -B1 /var/lib"


def parse_probe_output(output: str, host: Host) -> CheckProblem | None:
    free_gb, required_gb = int(output.split()[-1]) / 1e9, _MIN_FREE_GB[host.role]
    if free_gb < required_gb:
        return CheckProblem(
            f"Only {free_gb:.1f} GB of disk is free, and {required_gb:.0f} GB is needed.",
            "Delete some files, or use a larger card.",
        )
    return None
