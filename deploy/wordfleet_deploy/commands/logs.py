"""`fleet logs`: read the containers' logs from several hosts concurrently."""

import io
from collections.abc import Sequence
from typing import Any

from wordfleet.cli.output import print_status
from wordfleet.errors import WordfleetError, escape_control_characters
from wordfleet_deploy.commands import CommandReport
from wordfleet_deploy.remote.host import Host
from wordfleet_deploy.remote.parallel import map_in_parallel
from wordfleet_deploy.remote.scripts import docker
from wordfleet_deploy.remote.ssh.shell import RemoteShell
from wordfleet_deploy.session import Session


def fetch_logs(
    session: Session, names: Sequence[str], line_count: int, follow: bool
) -> CommandReport:
    hosts = [session.aggregator] if session.is_aggregator_selected(names) else []
    hosts += session.get_pi_hosts(names)
    session.connect_hosts(hosts)

    def read_host_logs(host: Host) -> list[str] | None:
        output = _LinePrinter(host.name) if follow else io.BytesIO()
        if follow and isinstance(host.shell, RemoteShell):
            host.shell.read_timeout_seconds = None
        try:
            if not host.is_deployable:
                raise WordfleetError(host.describe_blocking_problems())
            host.shell.stream_script(docker.read_logs(host, line_count, follow), (), output)
        except WordfleetError as error:
            print_status(_format_line(f"{host.name}:", str(error)))
            return None
        return output.getvalue().decode(errors="replace").splitlines()

    logs_by_host = {
        host.name: log
        for host, log in zip(hosts, map_in_parallel(hosts, read_host_logs), strict=True)
    }
    text = "\n".join(
        _format_line(name, line) for name, log in logs_by_host.items() for line in log or ()
    )
    return CommandReport(None not in logs_by_host.values(), {"hosts": logs_by_host}, text)


def _format_line(host_name: str, line: str) -> str:
    return escape_control_characters(f"{host_name} {line}")


class _LinePrinter(io.BytesIO):
    """A stream that prints each complete line as it is written."""

    def __init__(self, host_name: str) -> None:
        self._host_name, self._partial_line = host_name, b""

    def write(self, chunk: Any) -> int:
        *lines, self._partial_line = (self._partial_line + chunk).split(b"\n")
        for line in lines:
            print(
                _format_line(self._host_name, line.decode(errors="replace")) + "\n",
                end="",
                flush=True,
            )
        return len(chunk)
