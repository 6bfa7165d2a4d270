"""Host keys, verified against the same known_hosts files as ssh uses."""

import subprocess
from dataclasses import dataclass
from typing import Any

from paramiko import MissingHostKeyPolicy, PKey, SSHClient, Transport

from wordfleet_deploy.remote.ssh.route import Route


@dataclass
class HostKeyError(Exception):
    route: Route
    key: PKey


class UnknownHostKeyError(HostKeyError):
    def trust_key(self) -> None:
        path = self.route.known_hosts_files[0]
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        needs_newline = path.exists() and path.read_bytes()[-1:] not in (b"", b"\n")
        with path.open("a") as file:
            file.write(
                "\n" * needs_newline + f"{self.route.host_key_name} {_format_key(self.key)}\n"
            )


class ChangedHostKeyError(HostKeyError):
    pass


class KnownHosts(MissingHostKeyPolicy):
    """A policy that verifies every host key, since no keys are loaded into Paramiko.

    ssh-keygen does the lookup, because it supports hashed names, patterns and revocations.
    """

    def __init__(self, route: Route) -> None:
        self._route = route
        self.is_verified = False
        self._trusted_keys: set[str] = set()
        self._revoked_keys: set[str] = set()
        for path in route.known_hosts_files:
            if path.is_file():
                command = ["ssh-keygen", "-F", route.host_key_name, "-f", str(path)]
                output = subprocess.run(command, capture_output=True, text=True).stdout
                for fields in map(str.split, output.splitlines()):
                    if fields[0] == "@revoked":
                        self._revoked_keys.add(" ".join(fields[2:4]))
                    elif fields[0][0] not in "#@":
                        self._trusted_keys.add(" ".join(fields[1:3]))

    def create_transport(self, *arguments: Any, **options: Any) -> Transport:
        """Create a transport that prefers the host key types listed in known_hosts."""
        transport = Transport(*arguments, **options)
        trusted_types = tuple(
            key.split()[0].replace("ssh-rsa", "rsa-") for key in self._trusted_keys
        )
        security_options = transport.get_security_options()
        security_options.key_types = sorted(
            security_options.key_types, key=lambda key_type: not key_type.startswith(trusted_types)
        )
        return transport

    def missing_host_key(self, client: SSHClient, hostname: str, key: PKey) -> None:
        if _format_key(key) in self._trusted_keys - self._revoked_keys:
            self.is_verified = True
            return
        is_changed = self._trusted_keys or _format_key(key) in self._revoked_keys
        raise (ChangedHostKeyError if is_changed else UnknownHostKeyError)(self._route, key)


def _format_key(key: PKey) -> str:
    return f"{key.get_name()} {key.get_base64()}"
