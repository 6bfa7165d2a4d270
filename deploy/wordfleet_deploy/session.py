"""The context of one command: the fleet file, the deploy state and the host connections."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from wordfleet.errors import WordfleetError
from wordfleet_deploy import checks
from wordfleet_deploy.config import FleetFile, Machine
from wordfleet_deploy.login import SshAuthenticator
from wordfleet_deploy.remote.host import CheckProblem, Host
from wordfleet_deploy.remote.parallel import map_in_parallel
from wordfleet_deploy.remote.scripts import system
from wordfleet_deploy.remote.ssh.shell import RemoteShell
from wordfleet_deploy.state import DeployState


class Session:
    """If `is_mutating`, the session locks the local state and each host that it connects to."""

    def __init__(
        self,
        fleet_file_path: Path,
        trust_new_hosts: bool = False,
        is_mutating: bool = False,
        take_over: bool = False,
    ) -> None:
        self.fleet_file = FleetFile.load(fleet_file_path)
        self.settings = self.fleet_file.settings
        self.state = DeployState(self.fleet_file.directory)
        self._take_over = take_over
        self._is_mutating, self._exit_stack = is_mutating, ExitStack()
        self._authenticator = SshAuthenticator(self.fleet_file, trust_new_hosts, self._exit_stack)
        self.aggregator = self._create_host(self.fleet_file.aggregator)

    def __enter__(self) -> Self:
        if self._is_mutating:
            self._exit_stack.enter_context(self.state.acquire_lock())
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def get_pi_hosts(self, names: Sequence[str] = ()) -> list[Host]:
        """Return the Pis in `names`, or all active Pis if `names` is empty."""
        machines = self.fleet_file.find_machines(names) if names else self.get_active_pis()
        return [self._create_host(machine) for machine in machines if machine.is_pi]

    def get_active_pis(self, reinstated_names: Sequence[str] = ()) -> list[Machine]:
        """Return the Pis that are not removed, or are in `reinstated_names`."""
        removed_names = self.state.read_removed_names() - {
            pi.name for pi in self.fleet_file.find_machines(reinstated_names)
        }
        return [pi for pi in self.fleet_file.pis if pi.name not in removed_names]

    def is_aggregator_selected(self, names: Sequence[str]) -> bool:
        return not names or self.fleet_file.aggregator in self.fleet_file.find_machines(names)

    def connect_hosts(self, hosts: Sequence[Host]) -> None:
        self._authenticator.connect_hosts([host for host in hosts if host.machine.destination])
        if self._is_mutating:
            map_in_parallel(hosts, _acquire_host_lock)

    def connect_owned_hosts(self, hosts: Sequence[Host]) -> None:
        """Connect without preflight checks. A mutating session blocks other fleets' hosts."""
        self.connect_hosts(hosts)
        if self._is_mutating:
            map_in_parallel(
                [host for host in hosts if host.is_deployable], checks.check_fleet_membership
            )

    def connect_aggregator(self) -> Host:
        self.connect_owned_hosts([self.aggregator])
        self.require_aggregator()
        return self.aggregator

    def require_aggregator(self) -> None:
        if not self.aggregator.is_deployable:
            raise WordfleetError(
                f"The aggregator can't be used. {self.aggregator.describe_blocking_problems()}"
            )

    def check_hosts(self, pis: Sequence[Host]) -> None:
        self.connect_hosts(hosts := [self.aggregator, *pis])
        for pi in pis:
            if address := self._get_aggregator_address(pi):
                pi.aggregator_address = f"{address}:{self.settings.aggregator.port}"
        map_in_parallel([host for host in hosts if host.is_deployable], checks.run_checks)

    def _get_aggregator_address(self, pi: Host) -> str | None:
        """Return the address at which `pi` can reach the aggregator, if known."""
        address = self.aggregator.address
        if not self.aggregator.machine.destination and isinstance(pi.shell, RemoteShell):
            address = pi.shell.local_address if pi.shell.is_direct else ""
        # The aggregator listens on IPv4.
        return self.settings.aggregator.address or (None if ":" in address else address)

    def _create_host(self, machine: Machine) -> Host:
        role = "device" if machine.is_pi else "aggregator"
        host = Host(machine, f"/var/lib/wordfleet/{role}", f"wordfleet-{role}")
        host.ca_certificate, host.allow_takeover = self.state.read_ca_certificate(), self._take_over
        if not machine.destination:
            # Each fleet has its own local aggregator directory and Compose project.
            host.data_directory = str(self.state.local_aggregator_directory)
            host.login_ids = f"{os.getuid()}:{os.getgid()}"
            host.compose_project += f"-{self.state.name}"
        return host


def _acquire_host_lock(host: Host) -> None:
    if isinstance(host.shell, RemoteShell):
        try:
            host.shell.start_keepalive_script(system.acquire_lock(host))
        except WordfleetError as error:
            host.problems["lock"] = CheckProblem("It can't be locked.", str(error))
