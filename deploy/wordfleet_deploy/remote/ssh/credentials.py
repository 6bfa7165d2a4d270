"""SSH authentication in OpenSSH's order: agent keys, key files, then the password."""

import socket
import subprocess
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from paramiko import AuthenticationException, PKey, SSHException, Transport
from paramiko.agent import AgentSSH
from paramiko.pkey import UnknownKeyType

from wordfleet_deploy.remote.ssh.route import Route


@dataclass(frozen=True)
class Credentials:
    """An authentication strategy. Paramiko's supports neither IdentityAgent nor IdentitiesOnly."""

    route: Route
    password: str | None

    def authenticate(self, transport: Transport) -> None:
        with closing(_SocketAgent(self.route.agent_socket)) as agent:
            for key in self._iter_keys(agent):
                with suppress(SSHException):
                    transport.auth_publickey(self.route.user, key)
                if transport.is_authenticated():
                    return
        if self.password is not None:
            transport.auth_password(self.route.user, self.password)
        if not transport.is_authenticated():
            raise AuthenticationException

    def _iter_keys(self, agent: AgentSSH) -> Iterator[PKey]:
        agent_keys = agent.get_keys()
        configured_fingerprints = (
            {_read_fingerprint(key_path) for key_path in self.route.identity_files}
            if agent_keys
            else set()
        )
        yield from (key for key in agent_keys if key.fingerprint in configured_fingerprints)
        if not self.route.identities_only:
            yield from (key for key in agent_keys if key.fingerprint not in configured_fingerprints)
        for key_path in self.route.identity_files:
            # TypeError means that the key is encrypted, so only the agent can use it.
            with suppress(
                OSError, TypeError, ValueError, SSHException, UnknownKeyType, UnsupportedAlgorithm
            ):
                yield PKey.from_path(key_path)


class _SocketAgent(AgentSSH):
    """A client for the agent at `path`, with no keys if that is unreachable.

    Paramiko's Agent always uses SSH_AUTH_SOCK.
    """

    def __init__(self, path: str | None) -> None:
        super().__init__()
        self._socket = socket.socket(socket.AF_UNIX)
        if path:
            with suppress(OSError, SSHException):
                self._socket.connect(path)
                self._connect(self._socket)  # type: ignore[attr-defined]

    def close(self) -> None:
        self._socket.close()


def _read_fingerprint(key_path: str) -> str:
    """Return the fingerprint of `key_path`, or of its .pub file if only that exists.

    ssh-keygen needs no passphrase for this.
    """
    command = [
        "ssh-keygen",
        "-l",
        "-f",
        key_path if Path(key_path).is_file() else f"{key_path}.pub",
    ]
    completed_process = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    return "".join(completed_process.stdout.split()[1:2])
