"""Builders of shell scripts. Every script is safe to interrupt and rerun.

Scripts that can run on the operator's machine use only POSIX features.
"""

from shlex import quote

from wordfleet_deploy.remote.host import Host


def quote_remote_path(host: Host, name: str = "") -> str:
    """Return the shell-quoted path of `name` in the host's data directory."""
    return quote(f"{host.data_directory}/{name}" if name else host.data_directory)


def build_uninterruptible_script(host: Host, script: str) -> str:
    """Wrap `script` so that it survives a disconnect, and later wrapped scripts wait for it."""
    log_path = quote_remote_path(host, "last-step.log")
    return f"""
        mkdir -p {quote_remote_path(host)}
        if command -v flock >/dev/null; then
            exec 9> {quote_remote_path(host, "step.lock")}; flock 9
        fi
        sh -ec {quote(script)} > {log_path} 2>&1 9>&- </dev/null ||
            {{ tail -n 3 {log_path} >&2; exit 1; }}
    """
