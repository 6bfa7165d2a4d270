"""Connecting to many hosts concurrently, with shared prompts for host keys and the password."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack

import click

from wordfleet.cli.output import print_status
from wordfleet.errors import WordfleetError
from wordfleet_deploy import checks
from wordfleet_deploy.config import FleetFile
from wordfleet_deploy.remote.host import Host
from wordfleet_deploy.remote.parallel import map_in_parallel
from wordfleet_deploy.remote.ssh import route
from wordfleet_deploy.remote.ssh.connection import LoginError, SshConnector
from wordfleet_deploy.remote.ssh.host_keys import HostKeyError, UnknownHostKeyError
from wordfleet_deploy.remote.ssh.shell import CONNECTION_ERRORS, RemoteShell, SudoError


class SshAuthenticator:
    """Connects to hosts. A failure is recorded in that host's `problems` and affects no other."""

    def __init__(self, fleet_file: FleetFile, trust_new_keys: bool, exit_stack: ExitStack) -> None:
        self._ssh_config_path = (
            fleet_file.resolve_path(path) if (path := fleet_file.settings.ssh_config) else None
        )
        self._timeout_seconds = fleet_file.settings.timeout
        self._trust_new_keys, self._exit_stack = trust_new_keys, exit_stack
        self._password: str | None = None
        self._failures: dict[Host, Exception] = {}

    def connect_hosts(self, hosts: Sequence[Host]) -> None:
        self._attempt_connections(hosts)
        while self._confirm_new_keys():
            pass
        prompted_hosts: set[Host] = set()
        while sys.stdin.isatty() and (
            pending_hosts := [
                host for host in self._get_hosts_needing_password() if host not in prompted_hosts
            ]
        ):
            prompted_hosts.add(pending_hosts[0])
            suffix = f" (also tried on {len(pending_hosts) - 1} more)" if pending_hosts[1:] else ""
            prompt = (
                f"Password for {pending_hosts[0].machine.destination}{suffix}, or Enter to skip"
            )
            password = click.prompt(prompt, "", hide_input=True, show_default=False, err=True)
            if not password:
                break
            self._password = password
            self._attempt_connections(self._get_hosts_needing_password())
        for host, failure in self._failures.items():
            checks.diagnose_failure(host, failure)
        self._failures.clear()

    def _confirm_new_keys(self) -> bool:
        """Trust new host keys if permitted, and reconnect.

        Return whether that revealed more unknown keys, as happens behind a new jump host.
        """
        errors_by_host = {
            host: error
            for host, error in self._failures.items()
            if isinstance(error, UnknownHostKeyError)
        }
        errors_by_key_name = {error.route.host_key_name: error for error in errors_by_host.values()}
        if not errors_by_key_name or not (self._trust_new_keys or sys.stdin.isatty()):
            return False
        for name, error in errors_by_key_name.items():
            print_status(f"New host key: {name} {error.key.get_name()} {error.key.fingerprint}")
        if not (self._trust_new_keys or click.confirm("Trust and remember them?", err=True)):
            return False
        for error in errors_by_key_name.values():
            error.trust_key()
        self._attempt_connections(list(errors_by_host))
        # If known_hosts is /dev/null, the same keys remain unknown, so do not loop on them.
        remaining_errors = (
            error for error in self._failures.values() if isinstance(error, UnknownHostKeyError)
        )
        return any(
            error.route.host_key_name not in errors_by_key_name for error in remaining_errors
        )

    def _get_hosts_needing_password(self) -> list[Host]:
        return [
            host
            for host, failure in self._failures.items()
            if (isinstance(failure, LoginError) and not failure.is_at_jump_host)
            or (isinstance(failure, SudoError) and failure.is_password_required)
        ]

    def _attempt_connections(self, hosts: Sequence[Host]) -> None:
        connector = SshConnector(self._timeout_seconds, self._exit_stack)

        def connect_host(host: Host) -> Exception | None:
            assert host.machine.destination
            try:
                ssh_route = route.resolve_route(
                    host.machine.destination, host.machine.jump, self._ssh_config_path
                )
                shell = RemoteShell(ssh_route, self._password, connector)
            except (
                *CONNECTION_ERRORS,
                HostKeyError,
                LoginError,
                SudoError,
                WordfleetError,
            ) as error:
                return error
            self._exit_stack.callback(shell.close)
            host.shell, host.login_ids, host.address = shell, shell.login_ids, shell.remote_address
            return None

        for host, failure in zip(hosts, map_in_parallel(hosts, connect_host), strict=True):
            self._failures.pop(host, None)
            if failure:
                self._failures[host] = failure
