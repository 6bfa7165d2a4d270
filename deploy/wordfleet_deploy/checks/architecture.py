"""Check that the userland is 64-bit. `uname` reports only the kernel's architecture."""

from wordfleet_deploy.remote.host import CheckProblem, Host, HostKind

HOST_KINDS = (HostKind.PI, HostKind.SERVER)
PLATFORMS = {
    "arm64": "linux/arm64",
    "aarch64": "linux/arm64",
    "amd64": "linux/amd64",
    "x86_64": "linux/amd64",
}


def build_probe_script(host: Host) -> str:
    return "dpkg --print-architecture || uname -m"


def parse_probe_output(output: str, host: Host) -> CheckProblem | None:
    if output not in PLATFORMS:
        return CheckProblem(
            f"Its architecture is {output}, and LiteRT needs a 64-bit one.",
            "Flash Raspberry Pi OS (64-bit).",
        )
    host.platform = PLATFORMS[output]
    return None
