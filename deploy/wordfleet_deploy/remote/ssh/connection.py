"""Opening SSH connections: directly, through a proxy command, or through shared jump hosts."""

import logging
import os
import socket
import subprocess
import threading
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from fabric import Config, Connection
from paramiko import SSHException

from wordfleet_deploy.remote.ssh.credentials import Credentials
from wordfleet_deploy.remote.ssh.host_keys import KnownHosts
from wordfleet_deploy.remote.ssh.route import Route

logging.getLogger("paramiko").addHandler(logging.NullHandler())


class LoginError(Exception):
    """The host of `route` rejected every key and the password."""

    def __init__(self, route: Route, is_disconnected: bool) -> None:
        self.route, self.is_disconnected, self.is_at_jump_host = route, is_disconnected, False


class SshConnector:
    """Opens connections, with one shared attempt per jump host. `exit_stack` closes them all."""

    def __init__(self, timeout_seconds: float, exit_stack: ExitStack) -> None:
        self.timeout_seconds, self._exit_stack = timeout_seconds, exit_stack
        self._gateways: dict[Route, Any] = {}
        self._gateway_locks: dict[Route, threading.Lock] = defaultdict(threading.Lock)

    def open_connection(self, route: Route, password: str | None) -> Any:
        try:
            return self._open_connection(route, password)
        except LoginError as error:
            # sshd penalizes each failed connection, so retry only if a password could succeed.
            if password is None or error.is_at_jump_host or not error.is_disconnected:
                raise
        # The agent's keys may have exhausted the server's MaxAuthTries.
        return self._open_connection(replace(route, identity_files=(), agent_socket=None), password)

    def _open_connection(self, route: Route, password: str | None) -> Any:
        known_hosts = KnownHosts(route)
        timeout_options = ("timeout", "banner_timeout", "auth_timeout", "channel_timeout")
        options: dict[str, Any] = dict.fromkeys(timeout_options, self.timeout_seconds)
        options["auth_strategy"] = Credentials(route, password)
        config = Config(overrides={"load_ssh_configs": False}, lazy=True)
        connection = Connection(route.host, route.user, route.port, config)
        connection.connect_kwargs = options | {
            "sock": self._open_stream(route),
            "transport_factory": known_hosts.create_transport,
        }
        connection.client.set_missing_host_key_policy(known_hosts)
        self._exit_stack.callback(connection.client.close)
        try:
            connection.open()
        except (SSHException, EOFError) as error:
            # The server disconnects when MaxAuthTries is exceeded.
            if known_hosts.is_verified:
                is_disconnected = not connection.client.get_transport().is_active()
                raise LoginError(route, is_disconnected) from error
            raise
        # With TCP_USER_TIMEOUT, keepalives close a connection whose peer is unresponsive.
        connection.transport.set_keepalive(self.timeout_seconds)
        return connection

    def _open_stream(self, route: Route) -> Any:
        if route.jump:
            gateway = self._get_gateway(route.jump).transport
            return gateway.open_channel("direct-tcpip", (route.host, route.port), ("", 0))
        if route.proxy_command:
            return self._start_proxy_command(route.proxy_command)
        # Prefer IPv4, because the fleet reuses this connection's endpoint addresses.
        addresses = socket.getaddrinfo(route.host, route.port, type=socket.SOCK_STREAM)
        errors = []
        for family, *_, address in sorted(addresses, key=lambda entry: entry[0]):
            try:
                return self._connect_socket(family, address)
            except OSError as error:
                errors.append(error)
        raise errors[0]

    def _connect_socket(self, family: int, address: Any) -> socket.socket:
        tcp_socket = self._exit_stack.enter_context(socket.socket(family))
        tcp_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if option := getattr(socket, "TCP_USER_TIMEOUT", None):
            tcp_socket.setsockopt(socket.IPPROTO_TCP, option, round(6000 * self.timeout_seconds))
        tcp_socket.settimeout(self.timeout_seconds)
        tcp_socket.connect(address)
        return tcp_socket

    def _start_proxy_command(self, command: str) -> socket.socket:
        """Run `command` in a shell, as ssh does.

        Paramiko's ProxyCommand uses no shell and does not detect that the process has exited.
        """
        parent_socket, child_socket = socket.socketpair()
        arguments = [os.environ.get("SHELL") or "sh", "-c", f"exec {command}"]
        with child_socket:
            process = subprocess.Popen(
                arguments, stdin=child_socket.fileno(), stdout=child_socket.fileno()
            )
        self._exit_stack.enter_context(process)
        self._exit_stack.callback(process.kill)
        return self._exit_stack.enter_context(parent_socket)

    def _get_gateway(self, route: Route) -> Any:
        """Return the cached connection to a jump host, which is never sent the fleet's password."""
        with self._gateway_locks[route]:
            if route not in self._gateways:
                try:
                    self._gateways[route] = self.open_connection(route, None)
                except Exception as error:
                    if isinstance(error, LoginError):
                        error.is_at_jump_host = True
                    self._gateways[route] = error
        if isinstance(gateway := self._gateways[route], Exception):
            raise gateway
        return gateway
