"""A fleet machine during one command: its shell and the results of the preflight checks."""

from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import PurePosixPath
from typing import NamedTuple

from wordfleet_deploy.config import Machine
from wordfleet_deploy.containers.build_context import Role
from wordfleet_deploy.remote.shell import LocalShell, Shell

# The containers' user when the SSH user, or the text's owner, is root.
_NOBODY_USER = "65534:65534"


class HostKind(Enum):
    """A Pi, a remote aggregator host, or the local machine as the aggregator host."""

    PI = auto()
    SERVER = auto()
    LOCAL = auto()


class CheckProblem(NamedTuple):
    """A failed check. If `is_blocking`, a deploy skips the host."""

    description: str
    fix: str
    is_blocking: bool = True

    def to_json(self) -> dict[str, str | bool]:
        """Return the problem with the keys of `fleet check --json`."""
        return {"what": self.description, "fix": self.fix, "blocks": self.is_blocking}


@dataclass(eq=False)
class Host:
    """A host. `data_directory` contains every file that wordfleet stores on it."""

    machine: Machine
    data_directory: str
    compose_project: str
    shell: Shell = field(default_factory=LocalShell)
    problems: dict[str, CheckProblem] = field(default_factory=dict)
    login_ids: str = ""
    address: str = ""
    # The aggregator's `host:port`, as reachable from this host.
    aggregator_address: str = ""
    # The fleet's CA certificate. Empty before the first deploy.
    ca_certificate: str = ""
    allow_takeover: bool = False

    is_in_another_fleet: bool = False
    platform: str = ""
    memory_bytes: int = 0
    has_memory_cgroup: bool = False
    needs_docker: bool = False
    is_rootless: bool = False
    text_path: str = ""
    text_is_file: bool = False
    text_owner: str = ""
    vcgencmd: tuple[str, str, str] | None = None  # Program path, device path, device group ID.

    @property
    def name(self) -> str:
        return self.machine.name

    @property
    def kind(self) -> HostKind:
        if not self.machine.destination:
            return HostKind.LOCAL
        return HostKind.PI if self.machine.is_pi else HostKind.SERVER

    @property
    def role(self) -> Role:
        return "client" if self.machine.is_pi else "server"

    @property
    def services(self) -> tuple[str, ...]:
        is_pi = self.machine.is_pi
        return ("trainer", "exporter") if is_pi else ("aggregator", "prometheus", "grafana")

    @property
    def is_deployable(self) -> bool:
        return not any(problem.is_blocking for problem in self.problems.values())

    @property
    def container_user(self) -> str:
        """The `uid:gid` of the containers, which never maps to the host's root."""
        if self.is_rootless:
            return "0:0"  # Rootless Docker maps this to the login user, who owns the files.
        owners = (self.text_owner, self.login_ids, _NOBODY_USER)
        return next(owner for owner in owners if owner and not owner.startswith("0:"))

    @property
    def container_text_path(self) -> str:
        """The text's mount point. A file keeps its name, which determines its format."""
        return f"/text/{PurePosixPath(self.text_path).name}" if self.text_is_file else "/text"

    def describe_blocking_problems(self) -> str:
        return " ".join(
            f"{problem.description} {problem.fix}"
            for problem in self.problems.values()
            if problem.is_blocking
        )
