"""Scripts for files in a host's data directory.

An upload is a gzipped tar, extracted to a temporary directory and then renamed.
"""

from collections.abc import Iterable
from shlex import quote

from wordfleet_deploy.remote.host import Host
from wordfleet_deploy.remote.scripts import quote_remote_path


def read_files(host: Host, *names: str) -> str:
    """Print each file, preceded by a NUL byte. A missing file prints as empty."""
    return "\n".join(
        f"printf '\\0'; cat {quote_remote_path(host, name)} 2>/dev/null || true" for name in names
    )


def install_files(host: Host, names: Iterable[str]) -> str:
    """Replace each file atomically, in order. Parent directories, which may be mounted, remain."""
    move_commands = (
        f'mkdir -p ./{quote(name.rpartition("/")[0])}; mv -f "$new"/{quote(name)} {quote(name)}'
        for name in names
    )
    return "\n".join([_extract_upload(host), *move_commands])


def install_directory(host: Host, name: str) -> str:
    """Create the directory `name` atomically, accessible only to the container user."""
    parent = quote(name.rpartition("/")[0])
    return f'{_extract_upload(host)}\nmkdir -p {parent}; mv "$new" {quote(name)}'


def probe_path(host: Host, name: str) -> str:
    """Print `yes` if `name` exists."""
    return f"if [ -e {quote_remote_path(host, name)} ]; then echo yes; fi"


def create_owned_directories(host: Host, user: str, *names: str) -> str:
    """Create directories that only `user` can access.

    Errors from chown are ignored, since a running container may delete files meanwhile.
    """
    paths = " ".join(quote_remote_path(host, name) for name in names)
    return f"""
        mkdir -p {paths}; chmod 700 {paths}
        [ "$(id -u)" != 0 ] || chown -Rhf {quote(user)} {paths} || true
    """


def prune_directory(host: Host, directory: str, retained_path: str) -> str:
    return f"""
        for old in {quote_remote_path(host, directory)}/*; do
            [ "$old" = {quote_remote_path(host, retained_path)} ] || rm -rf "$old"
        done
    """


def delete_paths(host: Host, *names: str) -> str:
    return "rm -rf " + " ".join(quote_remote_path(host, name) for name in names)


def archive_run(host: Host, run_name: str) -> str:
    return f"cd {quote_remote_path(host, 'runs')}; tar -cf - {quote(run_name)}/*"


def list_finished_runs(host: Host) -> str:
    return f"""
        cd {quote_remote_path(host, "runs")} 2>/dev/null || exit 0
        grep -l '^ "result": {{' [0-9]*/run.json 2>/dev/null || true
    """


def _extract_upload(host: Host) -> str:
    return f"""
        umask 022; mkdir -p {quote_remote_path(host)}; cd {quote_remote_path(host)}
        rm -rf .incoming.*; new=$(mktemp -d .incoming.XXXXXX); trap 'rm -rf "$new"' EXIT
        tar -xzmf - -C "$new"
        [ "$(id -u)" != 0 ] || chown -Rh {host.container_user} "$new"
    """
