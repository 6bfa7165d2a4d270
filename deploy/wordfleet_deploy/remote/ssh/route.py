"""Resolving a host's SSH configuration with `ssh -G`, which supports all of its syntax."""

import getpass
import os
import re
import shutil
import socket
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from wordfleet.errors import WordfleetError
from wordfleet_deploy.config.hosts import Destination

_MAX_JUMP_HOSTS = 5


@dataclass(frozen=True)
class Route:
    host: str
    port: int
    user: str
    identity_files: tuple[str, ...]
    identities_only: bool
    agent_socket: str | None
    host_key_name: str
    known_hosts_files: tuple[Path, ...]
    jump: "Route | None"
    proxy_command: str | None


def resolve_route(
    destination: Destination, jump: str | None, config: Path | None, depth: int = 0
) -> Route:
    if depth > _MAX_JUMP_HOSTS:
        raise WordfleetError(f"The jump hosts of {destination} form a cycle. Check ProxyJump.")
    options = _query_ssh_options(destination, config)
    host, port, user = options["hostname"][0], int(options["port"][0]), options["user"][0]

    alias, local_hostname = "".join(options["hostkeyalias"]), socket.gethostname()
    tokens = {"%": "%", "h": host, "n": destination.host, "p": port, "r": user}
    tokens |= {"k": alias or destination.host, "d": Path.home(), "i": os.getuid()}
    tokens |= {"u": getpass.getuser(), "l": local_hostname, "L": local_hostname.partition(".")[0]}

    def substitute_tokens(text: str) -> str:
        return re.sub("%(.)", lambda token: str(tokens.get(token[1], token[0])), text)

    def expand_path(path: str) -> str:
        return os.path.expanduser(os.path.expandvars(substitute_tokens(path)))  # noqa: PTH111

    jump_route = None
    if hops := jump or "".join(options["proxyjump"]):
        earlier_hops, _, last_hop = hops.rpartition(",")
        jump_route = resolve_route(
            Destination.from_string(last_hop), earlier_hops or None, config, depth + 1
        )
    agent = "".join(options["identityagent"]) or "SSH_AUTH_SOCK"
    if agent == "SSH_AUTH_SOCK" or agent.startswith("$"):
        agent = os.environ.get(agent.removeprefix("$"), "none")
    known_hosts_paths = [
        *_split_paths(options["userknownhostsfile"][0]),
        *_split_paths(options["globalknownhostsfile"][0]),
    ]
    return Route(
        host,
        port,
        user,
        identity_files=tuple(map(expand_path, options["identityfile"])),
        identities_only=options["identitiesonly"] == ["yes"],
        agent_socket=None if agent == "none" else expand_path(agent),
        host_key_name=alias or (host if port == 22 else f"[{host}]:{port}"),
        known_hosts_files=tuple(Path(expand_path(path)) for path in known_hosts_paths),
        jump=jump_route,
        proxy_command=substitute_tokens("".join(options["proxycommand"])) or None,
    )


def _query_ssh_options(destination: Destination, config: Path | None) -> dict[str, list[str]]:
    if not shutil.which("ssh"):
        raise WordfleetError("ssh is not installed on this machine. Install the OpenSSH client.")
    values_by_flag = {"-F": config, "-l": destination.user, "-p": destination.port}
    flags = [part for flag, value in values_by_flag.items() if value for part in (flag, str(value))]
    completed_process = subprocess.run(
        ["ssh", "-G", *flags, "--", destination.host],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if completed_process.returncode:
        raise WordfleetError(
            f"ssh can't read its configuration: {completed_process.stderr.strip()}"
        )
    options = defaultdict(list)
    for line in completed_process.stdout.splitlines():
        key, _, value = line.partition(" ")
        options[key].append(value)
    return options


def _split_paths(path_list: str) -> list[str]:
    """Split at each space before `/` or `~`, since ssh prints paths unquoted."""
    return path_list.replace(" /", "\n/").replace(" ~", "\n~").splitlines()
