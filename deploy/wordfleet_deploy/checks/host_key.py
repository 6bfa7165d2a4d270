"""Diagnose an unknown or changed SSH host key."""

import shlex

from wordfleet_deploy.remote.host import CheckProblem, Host
from wordfleet_deploy.remote.ssh.host_keys import ChangedHostKeyError, UnknownHostKeyError


def diagnose_failure(failure: Exception, host: Host) -> CheckProblem | None:
    if isinstance(failure, ChangedHostKeyError):
        removal_command = [
            "ssh-keygen",
            "-R",
            failure.route.host_key_name,
            "-f",
            str(failure.route.known_hosts_files[0]),
        ]
        return CheckProblem(
            f"The host key of {failure.route.host_key_name} has changed: this "
            "may be another machine.",
            f"If you reflashed it, run: {shlex.join(removal_command)}",
        )
    if isinstance(failure, UnknownHostKeyError):
        return CheckProblem(
            f"The host key of {failure.route.host_key_name} is new ({failure.key.fingerprint}).",
            "Accept it in a terminal, or add --trust-new-hosts.",
        )
    return None
