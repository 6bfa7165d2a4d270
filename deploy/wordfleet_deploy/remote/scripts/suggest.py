"""Scripts that install `wordfleet-suggest`, which runs the trained model on a Pi."""

from shlex import join

from wordfleet_deploy.remote.host import Host

_COMMAND_PATH = "/usr/local/bin/wordfleet-suggest"


def install_suggest_command(host: Host) -> str:
    """Install the wrapper. It allocates a TTY if its caller has one, for the interactive prompt."""
    command = ["wordfleet", "suggest", "/state"]
    if not host.machine.uses_partition:
        command += ["--learn", host.container_text_path, *host.machine.selection_arguments]
    lines = (
        "#!/bin/sh",
        "if [ -t 0 ] && [ -t 1 ]; then terminal=-it; else terminal=-i; fi",
        f'exec sudo docker exec $terminal {host.compose_project}-trainer-1 {join(command)} "$@"',
    )
    return f"printf '%s\\n' {join(lines)} > {_COMMAND_PATH}; chmod 755 {_COMMAND_PATH}"


def uninstall_suggest_command() -> str:
    return f"rm -f {_COMMAND_PATH}"
