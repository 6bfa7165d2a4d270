"""Diagnose a failure to reach the host's SSH server."""

import socket

from wordfleet.errors import WordfleetError
from wordfleet_deploy.remote.host import CheckProblem, Host


def diagnose_failure(failure: Exception, host: Host) -> CheckProblem:
    if isinstance(failure, socket.gaierror):
        return CheckProblem(
            "Its hostname does not resolve.",
            "Check its spelling and that it is on, or give its IP address.",
        )
    if isinstance(failure, ConnectionRefusedError):
        return CheckProblem(
            "It refuses SSH connections.",
            "Enable SSH in Raspberry Pi Imager, or check the port.",
        )
    if isinstance(failure, WordfleetError):
        return CheckProblem("It can't be used over SSH.", str(failure))
    # Paramiko wraps any error that occurs while it waits for the SSH banner.
    if isinstance(failure.__context__ or failure, EOFError | ConnectionError):
        return CheckProblem(
            "It closed the connection before authentication.",
            "sshd temporarily blocks a client after failed logins. Wait a minute.",
        )
    return CheckProblem("It doesn't respond.", "Check its power and its network, or raise timeout.")
