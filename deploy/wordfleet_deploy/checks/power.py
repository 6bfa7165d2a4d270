"""Check the firmware's undervoltage flags."""

import re

from wordfleet_deploy.remote.host import CheckProblem, Host, HostKind

HOST_KINDS = (HostKind.PI,)
_UNDERVOLTAGE_NOW, _UNDERVOLTAGE_SINCE_BOOT = 1 << 0, 1 << 16


def build_probe_script(host: Host) -> str:
    return "timeout 2 vcgencmd get_throttled"


def parse_probe_output(output: str, host: Host) -> CheckProblem | None:
    flags = int(match[1], 16) if (match := re.search(r"throttled=(0x\w+)", output)) else 0
    if not flags & (_UNDERVOLTAGE_NOW | _UNDERVOLTAGE_SINCE_BOOT):
        return None
    return CheckProblem(
        "Its voltage is too low."
        if flags & _UNDERVOLTAGE_NOW
        else "Its voltage has been too low since boot.",
        "Use the official power supply, or a shorter cable.",
        is_blocking=False,
    )
