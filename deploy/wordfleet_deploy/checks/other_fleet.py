"""Check whether the host has another fleet's keys, which a deploy would replace."""

from wordfleet_deploy.remote.host import CheckProblem, Host, HostKind
from wordfleet_deploy.remote.scripts import quote_remote_path

HOST_KINDS = tuple(HostKind)
_CA_CERTIFICATE_FILE = "keys/authority.pem"


def build_probe_script(host: Host) -> str:
    return f"cat {quote_remote_path(host, _CA_CERTIFICATE_FILE)}"


def parse_probe_output(output: str, host: Host) -> CheckProblem | None:
    host.is_in_another_fleet = output not in ("", host.ca_certificate.strip())
    if not host.is_in_another_fleet:
        return None
    return CheckProblem(
        "It is in another fleet: its keys are not from the .wordfleet directory here.",
        "Remove it from that fleet, restore the directory, or run `fleet deploy --take-over`.",
        is_blocking=not host.allow_takeover,
    )
