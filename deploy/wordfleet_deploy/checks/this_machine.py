"""Check that the operator's machine has Docker and Compose, to run the aggregator."""

from wordfleet_deploy.checks.architecture import PLATFORMS
from wordfleet_deploy.remote.host import CheckProblem, Host, HostKind

HOST_KINDS = (HostKind.LOCAL,)


def build_probe_script(host: Host) -> str:
    return """
        docker version --format '{{.Server.Arch}}' && docker compose version --short &&
            docker info --format '{{.SecurityOptions}}'
    """


def parse_probe_output(output: str, host: Host) -> CheckProblem | None:
    match output.splitlines():
        case [architecture, _, security_options] if architecture in PLATFORMS:
            host.platform, host.is_rootless = (
                PLATFORMS[architecture],
                "name=rootless" in security_options,
            )
            return None
        case [_]:
            return CheckProblem(
                "This machine has no `docker compose`.", "Install Compose 2 or later."
            )
    return CheckProblem(
        "Docker doesn't respond on this machine.",
        "Install and start it, and check that `docker ps` works without sudo.",
    )
