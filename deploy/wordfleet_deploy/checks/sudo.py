"""Diagnose a sudo failure. Installing and using Docker both require root."""

from wordfleet_deploy.remote.host import CheckProblem, Host
from wordfleet_deploy.remote.ssh.shell import SudoError


def diagnose_failure(failure: Exception, host: Host) -> CheckProblem | None:
    if not isinstance(failure, SudoError):
        return None
    if failure.is_password_required:
        return CheckProblem(
            "sudo requires a valid password.",
            "Run the command in a terminal, and enter it at the prompt.",
        )
    return CheckProblem(
        "The SSH user may not use sudo.", "Log in as the user created in Raspberry Pi Imager."
    )
