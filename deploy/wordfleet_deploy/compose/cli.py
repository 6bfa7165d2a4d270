"""The `wordfleet compose` commands. Imports are deferred so that `--help` is fast."""

import os
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from wordfleet.cli.output import JsonOption, print_result, print_status
from wordfleet_deploy.compose import boards

compose = Typer()

# The server image has this many mount points.
_MAX_PI_COUNT = 100


@compose.command()
def init(
    directory: Annotated[Path, Argument(help="A new directory.")], json: JsonOption = False
) -> None:
    """Write all that `docker compose up` needs. A checkout has it already."""
    from wordfleet_deploy.compose import project

    project.create_project(directory)
    print_result({"folder": str(directory)}, f"Now run `docker compose up` in {directory}.", json)


@compose.command()
def override(
    pis: Annotated[
        int, Option("--pis", "--devices", min=1, max=_MAX_PI_COUNT, help="How many Pis.")
    ] = 3,
    board: Annotated[
        list[str] | None,
        Option(
            help=f"Limit each Pi to one of {', '.join(boards.BOARD_PROFILES)}. Repeat it for a mix."
        ),
    ] = None,
    secure_only: Annotated[
        bool, Option("--secure-only", help="The Pis require secure aggregation.")
    ] = False,
    json: JsonOption = False,
) -> None:
    """Write the override file for another number of Pis, or a board's CPU and memory.

    The containers and volumes of surplus Pis are deleted immediately.
    """
    from wordfleet_deploy.compose import override

    path = override.write_override_file(
        pis, [boards.get_board_profile(name) for name in board or ()], secure_only
    )
    print_result(
        {"file": str(path), "pis": pis, "boards": board or []},
        f"Wrote {path}. Apply it with `docker compose up --remove-orphans`.",
        json,
    )


@compose.command()
def model(
    out: Annotated[Path, Argument(help="A new directory for the run.")],
    run: Annotated[str, Option(help="A run's number.")] = "latest",
    json: JsonOption = False,
) -> None:
    """Copy a run, with its model and report, out of the fleet. The fleet may be up or down."""
    from wordfleet.storage.run_directory import RunDirectory
    from wordfleet_deploy.compose import runs

    runs.fetch_run(run, out)
    run_directory = RunDirectory(out)
    round_count, is_finished = (
        len(run_directory.read_records()),
        bool(run_directory.read_metadata().get("result")),
    )
    print_result(
        {"run": str(out), "rounds": round_count, "finished": is_finished},
        f"Copied {'a finished' if is_finished else 'an unfinished'} run of {round_count} rounds "
        f"to {out}.",
        json,
    )


@compose.command()
def password(json: JsonOption = False) -> None:
    """Print the password of Grafana's user `admin`."""
    from wordfleet_deploy.compose import volumes

    admin_password = volumes.read_password()
    print_result({"user": "admin", "password": admin_password}, admin_password, json)


@compose.command(hidden=True)
def setup(pis: Annotated[int, Option(envvar="WORDFLEET_PIS", min=1, max=_MAX_PI_COUNT)]) -> None:
    """Populate the volumes. This is the command of the `setup` service."""
    from wordfleet_deploy.compose.environment import ComposeEnvironment
    from wordfleet_deploy.compose.setup import populate_volumes

    print_status(f"Issuing keys and partitioning the corpus across {pis} Pis.")
    # A corpus may be larger than /tmp, which is in memory.
    with tempfile.TemporaryDirectory(dir="/fleet/authority") as tempfile.tempdir:
        job = populate_volumes(Path("/fleet"), pis, ComposeEnvironment(os.environ, Path("/inputs")))
    print_status(f"Ready to train on {job.label}.")
