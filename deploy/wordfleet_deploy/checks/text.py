"""Check that a Pi's text exists and is readable by its owner, as whom the trainer runs."""

from pathlib import PurePosixPath
from shlex import quote

from wordfleet import readers
from wordfleet.errors import WordfleetError
from wordfleet_deploy.remote.host import CheckProblem, Host, HostKind
from wordfleet_deploy.remote.scripts import files
from wordfleet_deploy.remote.ssh.shell import RemoteShell

HOST_KINDS = (HostKind.PI,)


def build_probe_script(host: Host) -> str:
    if not host.machine.text:
        return files.probe_path(host, "text")
    return f"""
        text=$(realpath -e -- {quote(_resolve_text_path(host))}) || exit
        owner=$(stat -c %u:%g "$text")
        printf '%s\\n' "$text" $owner
        case $owner in 0:*) owner={host.container_user};; esac
        as_owner="timeout 5 setpriv --reuid ${{owner%:*}} --regid ${{owner#*:}} --clear-groups"
        if [ -d "$text" ]; then
            cd "$text"; echo directory
            $as_owner find . -name '.?*' -prune -o ! -type l ! -readable -print -quit | grep -q . \\
                && echo unreadable && exit
            $as_owner find . -name '.?*' -prune -o -type f -size +0 -print -quit | grep -q . \\
                || echo empty
        else
            exec 3< "$text"; echo file
            $as_owner test -r /proc/self/fd/3 || echo unreadable
            [ -s "$text" ] || echo empty
        fi
    """


def parse_probe_output(output: str, host: Host) -> CheckProblem | None:
    if upload := host.machine.upload:
        try:
            if not readers.list_corpus_files(upload):
                # If the Pi holds an earlier upload, the deploy must proceed to delete it.
                fix = str(readers.create_empty_corpus_error(upload))
                return CheckProblem("Its text can't be uploaded.", fix, is_blocking=not output)
        except WordfleetError as error:
            return CheckProblem("Its text can't be uploaded.", str(error))
    if not host.machine.text:
        return None
    if not output:
        return CheckProblem(
            f"There is no text at {_resolve_text_path(host)}.",
            'Correct text in fleet.toml, or replace it with upload or corpus = "built-in".',
        )
    host.text_path, host.text_owner, file_type, *flags = output.split("\n")
    host.text_is_file = file_type == "file"
    if "unreadable" in flags:
        return CheckProblem(
            f"User {host.container_user} can't read all of {host.text_path}.",
            "Use chown -R to give all of its files one owner with read permission.",
        )
    if "empty" in flags:
        return CheckProblem(
            f"{host.text_path} is empty.",
            "The Pi starts training once it has text.",
            is_blocking=False,
        )
    return None


def _resolve_text_path(host: Host) -> str:
    """Return the absolute `text` path. `~/notes` and `notes` are both in the SSH user's home."""
    assert isinstance(host.shell, RemoteShell)
    configured_path = PurePosixPath(host.machine.text or "")
    parts = (
        configured_path.parts[1:] if configured_path.parts[:1] == ("~",) else configured_path.parts
    )
    return str(PurePosixPath(host.shell.home_directory, *parts))
