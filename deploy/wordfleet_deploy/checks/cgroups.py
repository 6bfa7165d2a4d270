"""Check for the memory cgroup, which Raspberry Pi OS disables by default."""

from wordfleet_deploy.remote.host import CheckProblem, Host, HostKind

HOST_KINDS = (HostKind.PI,)


def build_probe_script(host: Host) -> str:
    return "cat /sys/fs/cgroup/cgroup.controllers || ls /sys/fs/cgroup"


def parse_probe_output(output: str, host: Host) -> CheckProblem | None:
    host.has_memory_cgroup = "memory" in output.split()
    if host.has_memory_cgroup:
        return None
    return CheckProblem(
        "The memory cgroup is off, so the trainer's memory has no limit.",
        "Add cgroup_enable=memory to the line in /boot/firmware/cmdline.txt, and reboot.",
        is_blocking=False,
    )
