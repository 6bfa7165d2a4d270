"""Check the host's date, which certificates and apt depend on. Training needs no exact clock."""

import time

from wordfleet_deploy.remote.host import CheckProblem, Host, HostKind

HOST_KINDS = (HostKind.PI, HostKind.SERVER)
_MAX_SKEW_SECONDS = 86_400


def build_probe_script(host: Host) -> str:
    """Print the local time of this call, and the host's time.

    The host reads its clock between this call and `parse_probe_output`, so latency is not counted
    as skew.
    """
    return f"echo {time.time():.0f} $(date +%s)"


def parse_probe_output(output: str, host: Host) -> CheckProblem | None:
    request_time, remote_time = map(int, output.split())
    seconds_ahead, seconds_behind = remote_time - time.time(), request_time - remote_time
    if max(seconds_ahead, seconds_behind) > _MAX_SKEW_SECONDS:
        return CheckProblem(
            f"Its clock is {max(seconds_ahead, seconds_behind):,.0f} s "
            f"{'fast' if seconds_ahead > 0 else 'slow'}.",
            "Enable NTP (sudo timedatectl set-ntp true), or set it with date.",
        )
    return None
