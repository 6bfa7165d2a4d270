"""Diagnose an SSH authentication failure."""

from wordfleet_deploy.remote.host import CheckProblem, Host
from wordfleet_deploy.remote.ssh.connection import LoginError


def diagnose_failure(failure: Exception, host: Host) -> CheckProblem | None:
    if not isinstance(failure, LoginError):
        return None
    account = f"{failure.route.user}@{failure.route.host}"
    if failure.is_at_jump_host:
        return CheckProblem(
            f"The jump host refused the login {account}.",
            "Install your key on it with ssh-copy-id.",
        )
    return CheckProblem(
        f"It refused the login {account}.",
        "Check the username. Enter the password in a terminal, or install a key with ssh-copy-id.",
    )
