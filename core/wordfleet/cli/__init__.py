"""The `wordfleet` command. Other packages' commands are imported by name, when invoked."""

import errno
import io
import json
import os
import signal
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple, NoReturn

import click
import typer

from wordfleet.cli.output import print_status
from wordfleet.errors import WordfleetError, create_missing_extra_error, escape_control_characters
from wordfleet.log_escaping import install_log_escaping
from wordfleet.storage.files import expand_user_path


class CommandSpec(NamedTuple):
    module: str  # Defines a function or a Typer app named after the command.
    extra: str | None
    help_text: str


_TRAIN_MODULE, _CORE_MODULE = "wordfleet_server.cli.train", "wordfleet.cli.commands"
# The keys are the section headings in `--help`.
_COMMANDS_BY_SECTION = {
    "Train": {
        "inspect": CommandSpec(
            "wordfleet.cli.inspect", None, "Show what a file or directory of text holds."
        ),
        "emulate": CommandSpec(
            _TRAIN_MODULE,
            "server",
            "Train here, with a real aggregator and a process for each device.",
        ),
        "simulate": CommandSpec(
            _TRAIN_MODULE, "server", "Train with one virtual device for each author."
        ),
        "baseline": CommandSpec(_TRAIN_MODULE, "server", "Train what federation is compared with."),
        "pretrain": CommandSpec(_TRAIN_MODULE, "server", "Train a base model on public text."),
        "sweep": CommandSpec(
            "wordfleet_server.cli.experiments", "server", "Train a grid of settings and seeds."
        ),
    },
    "Use a run": {
        "suggest": CommandSpec(_CORE_MODULE, None, "Suggest the next word."),
        "evaluate": CommandSpec(_CORE_MODULE, None, "Score a run's model."),
        "report": CommandSpec(
            "wordfleet_server.cli.experiments", "server", "Compare runs on one page of plots."
        ),
        "export": CommandSpec(
            "wordfleet_server.cli.export", "server", "Write a model for other programs."
        ),
    },
    "Run a fleet": {
        "fleet": CommandSpec("wordfleet_deploy.cli", "deploy", "Run a fleet of real Pis."),
        "compose": CommandSpec(
            "wordfleet_deploy.compose.cli", "deploy", "Shape the emulated Docker fleet."
        ),
        "aggregator": CommandSpec(
            "wordfleet_server.cli.aggregator", "server", "Be the aggregator of a fleet."
        ),
        "device": CommandSpec("wordfleet_client.cli", "client", "Be one device of a fleet."),
    },
}
COMMANDS = {
    name: spec for section in _COMMANDS_BY_SECTION.values() for name, spec in section.items()
}


class _UserExpandedPath(click.Path):
    """Expands `~`, which a shell leaves unexpanded in `--out=~/run` and in quoted paths."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(expand_user_path(value), param, ctx)


def build_command(command_name: str) -> click.Command:
    """Build the root command. All but `command_name` are stubs, for listing in `--help`."""
    app = typer.Typer(
        help="Federated next-word prediction for Raspberry Pi fleets.",
        add_completion=False,
        suggest_commands=False,  # Click already suggests commands.
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for heading, section in _COMMANDS_BY_SECTION.items():
        for name, (module, _, help_text) in section.items():
            command = getattr(import_module(module), name) if name == command_name else lambda: None
            if isinstance(command, typer.Typer):
                app.add_typer(command, name=name, help=help_text)
            else:
                app.command(name, help=help_text, rich_help_panel=heading)(command)
    root_command = typer.main.get_command(app)
    _expand_paths(root_command)
    return click.version_option(package_name="wordfleet", message="wordfleet %(version)s")(
        root_command
    )


def _expand_paths(command: click.Command) -> None:
    for parameter in command.params:
        if isinstance(parameter.type, click.Path):
            parameter.type = _UserExpandedPath()
    for subcommand in command.commands.values() if isinstance(command, click.Group) else ():
        _expand_paths(subcommand)


def run_command(command_name: str, arguments: list[str]) -> int:
    """Return the command's exit code. Unlike Typer's `main`, propagate `KeyboardInterrupt`."""
    command = build_command(command_name)
    try:
        with command.make_context("wordfleet", arguments.copy()) as context:
            command.invoke(context)
    except click.exceptions.Exit as exit_exception:
        return exit_exception.exit_code
    return 0


def main() -> None:
    # The NumPy workload is small, and a BLAS thread pool would compete with training for CPU.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # Under nohup, SIGHUP stays ignored.
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    install_log_escaping()
    arguments = sys.argv[1:] or ["--help"]
    command_name = next((argument for argument in arguments if not argument.startswith("-")), "")
    extra = COMMANDS[command_name].extra if command_name in COMMANDS else None
    try:
        # Fail early. Otherwise a child process fails after the run directory is partly created.
        if extra == "server" and not (find_spec("tensorflow") or {"-h", "--help"} & {*arguments}):
            raise create_missing_extra_error(f"`wordfleet {command_name}`", extra)
        exit_code = run_command(command_name, arguments)
        sys.stdout.flush()
        sys.exit(exit_code)
    except (KeyboardInterrupt, click.Abort):
        if "--json" in arguments:
            _exit_with_error("It was interrupted before it had a result.", 130)
        sys.exit(130)
    except BrokenPipeError:  # As with `| head`. Redirect so that the flush at exit cannot fail.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except click.ClickException as error:
        _exit_with_error(_format_usage_error(error), error.exit_code)
    except WordfleetError as error:
        _exit_with_error(str(error), local_message=error.local_message)
    except MemoryError:
        _exit_with_error(
            "Out of memory. Lower hidden, embedding, layers, vocabulary or batch_size, "
            "or use a smaller corpus or a machine with more memory."
        )
    except ModuleNotFoundError as error:
        extra = "ray" if error.name == "ray" else extra or "all"
        _exit_with_error(
            f"{error}. {create_missing_extra_error(f'`wordfleet {command_name}`', extra)}"
        )
    except OSError as error:
        path_prefix = f"{error.filename}: " if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            _exit_with_error(
                f"{path_prefix}{os.strerror(error.errno)}. Free some disk space, in the output "
                f"directory and in {os.environ.get('TMPDIR') or '/tmp'}, or set TMPDIR to another."
            )
        if not error.strerror:
            raise
        _exit_with_error(
            f"{path_prefix}{error.strerror}. Check the path, its permissions and the free space."
        )


def _format_usage_error(error: click.ClickException) -> str:
    cause = " ".join(error.format_message().split())
    if cause.startswith("Got unexpected extra"):
        return f"{cause}. Quote a text or path that has spaces, or see --help."
    return f"{cause}{'' if cause.endswith(('.', '?', '?)')) else '.'} See --help."


def _exit_with_error(
    message: str, exit_code: int = 1, local_message: str | None = None
) -> NoReturn:
    """With --json, another machine may capture both streams, so only a TTY gets `local_message`."""
    as_json = "--json" in sys.argv
    if not local_message or (as_json and not sys.stderr.isatty()):
        local_message = message
    print_status(f"Error: {escape_control_characters(local_message)}")
    if as_json:
        print(json.dumps({"error": escape_control_characters(message)}))
    sys.exit(exit_code)
