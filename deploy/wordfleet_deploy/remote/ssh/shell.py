"""A root shell on a host, over one SSH connection. The password is kept only in memory."""

import re
import shlex
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO

from paramiko import Channel, SSHException

from wordfleet.errors import WordfleetError
from wordfleet_deploy.remote.shell import ScriptError, Shell
from wordfleet_deploy.remote.ssh.connection import SshConnector
from wordfleet_deploy.remote.ssh.route import Route

CONNECTION_ERRORS = (OSError, EOFError, SSHException)
_HEARTBEAT_INTERVAL_SECONDS = 5
# Long enough to load an image onto an SD card, which produces no output.
_READ_TIMEOUT_SECONDS = 1800


class ConnectionLostError(WordfleetError):
    def __init__(self) -> None:
        super().__init__("The connection was lost. Run the command again to resume.")


class SudoError(Exception):
    """sudo failed. `is_password_required` is false if no password could succeed.

    sudo's error message contains "password", and that of sudo-rs contains "authentication".
    """

    def __init__(self, script_error: ScriptError) -> None:
        self.is_password_required = bool(
            re.search("password|authentication", str(script_error), re.I)
        )


class RemoteShell(Shell):
    """A shell that runs scripts as root.

    `login_ids` is the SSH user's `uid:gid`; `local_address` and `remote_address` are the endpoints
    that the host reports.
    """

    def __init__(self, route: Route, password: str | None, connector: SshConnector) -> None:
        self._timeout_seconds = connector.timeout_seconds
        self.is_direct = not (route.jump or route.proxy_command)
        self.read_timeout_seconds: float | None = _READ_TIMEOUT_SECONDS
        self._sudo_prefix, self._password = "", b""
        self._exit_stack = ExitStack()
        try:
            self._connection = connector.open_connection(route, password)
            self._exit_stack.callback(self._connection.close)
            output = self._run_with_timeout('printf %s "$(id -u):$(id -g) $SSH_CONNECTION $HOME"')
            if not (match := re.fullmatch(r"(\d+:\d+) (\S+) \d+ (\S+) \d+ (.*)", output)):
                raise WordfleetError(
                    f"The login shell printed unexpected output: {output[:40]!r}. Use a shell "
                    "whose startup files print nothing without a terminal."
                )
            self.login_ids, self.local_address, self.remote_address, self.home_directory = (
                match.groups()
            )
            if not self.login_ids.startswith("0:"):
                self._configure_sudo(password)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._exit_stack.close()

    def stream_script(self, script: str, stdin_chunks: Iterable[bytes], output: BinaryIO) -> None:
        with self._open_channel(script, self.read_timeout_seconds) as channel:
            for chunk in stdin_chunks:
                try:
                    channel.sendall(chunk)
                except OSError:  # The script exited or the connection closed.
                    break
            channel.shutdown_write()
            while chunk := channel.recv(1 << 16):
                output.write(chunk)
            _validate_exit_status(channel)

    def start_keepalive_script(self, script: str) -> None:
        """Start `script`, wait for its first byte of output, then send it heartbeat lines."""
        channel = self._exit_stack.enter_context(self._open_channel(script, _READ_TIMEOUT_SECONDS))
        if not channel.recv(1):
            _validate_exit_status(channel)
        closed = threading.Event()
        self._exit_stack.callback(closed.set)

        def send_heartbeats() -> None:
            with suppress(*CONNECTION_ERRORS):
                while not closed.wait(_HEARTBEAT_INTERVAL_SECONDS):
                    channel.sendall(b"\n")

        threading.Thread(target=send_heartbeats, daemon=True).start()

    def run_short_script(self, script: str) -> str:
        return self._run_with_timeout(script, extra_seconds=20)

    def _run_with_timeout(self, script: str, extra_seconds: float = 0) -> str:
        with self._open_channel(script, self._timeout_seconds + extra_seconds) as channel:
            channel.shutdown_write()
            output = channel.makefile("rb").read()
            _validate_exit_status(channel)
        return output.decode(errors="replace")

    @contextmanager
    def _open_channel(self, script: str, timeout_seconds: float | None) -> Iterator[Channel]:
        script = f"export LC_ALL=C.UTF-8 LANGUAGE= PATH=$PATH:/usr/sbin:/sbin\n{script}"
        try:
            channel = self._connection.create_session()
            try:
                channel.settimeout(timeout_seconds)
                channel.exec_command(f"{self._sudo_prefix}sh -ec {shlex.quote(script)}")
                if self._password:
                    channel.sendall(self._password)
                yield channel
            finally:
                with suppress(*CONNECTION_ERRORS):
                    channel.close()
        except CONNECTION_ERRORS as error:
            raise ConnectionLostError from error

    def _configure_sudo(self, password: str | None) -> None:
        """Choose the sudo prefix.

        `-k` ignores cached credentials, so sudo always consumes the password from stdin and no
        script receives it.
        """
        try:
            self._run_with_timeout("sudo -k -n true")
            self._sudo_prefix = "sudo -n "
        except ScriptError as probe_error:
            if not SudoError(probe_error).is_password_required or password is None:
                raise SudoError(probe_error) from None
            self._sudo_prefix = "env LC_ALL=C sudo -k -S -p '' "
            self._password = f"{password}\n".encode()
            try:
                self._run_with_timeout("true", extra_seconds=5)
            except ScriptError as error:
                raise SudoError(error) from None


def _validate_exit_status(channel: Channel) -> None:
    stderr = channel.makefile_stderr("rb").read()
    if (exit_status := channel.recv_exit_status()) < 0:
        raise ConnectionLostError
    if exit_status:
        raise ScriptError(stderr)
