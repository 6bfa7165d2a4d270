"""Check the total RAM. A Pi Zero 2 has about 430 MB after the GPU's allocation."""

from wordfleet_deploy.remote.host import CheckProblem, Host, HostKind

HOST_KINDS = (HostKind.PI, HostKind.SERVER)
_MIN_MEMORY_MB = {"client": 350, "server": 1500}


def build_probe_script(host: Host) -> str:
    return "grep MemTotal /proc/meminfo"


def parse_probe_output(output: str, host: Host) -> CheckProblem | None:
    host.memory_bytes, required_mb = int(output.split()[1]) * 1024, _MIN_MEMORY_MB[host.role]
    if host.memory_bytes < required_mb * 1e6:
        return CheckProblem(
            f"It has {host.memory_bytes / 1e6:.0f} MB of RAM, and {required_mb} MB is needed.",
            "Lower gpu_mem in /boot/firmware/config.txt, or use a larger board.",
        )
    return None
