"""The `wordfleet fleet` commands. Imports are deferred so that `--help` is fast."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from wordfleet.cli.output import JsonOption, print_result, print_status
from wordfleet.errors import WordfleetError

if TYPE_CHECKING:
    from wordfleet_deploy.commands import CommandReport
    from wordfleet_deploy.session import Session

fleet = Typer()
_DEFAULT_FILE = Path("fleet.toml")

FileOption = Annotated[
    Path, Option("--file", envvar="WORDFLEET_FILE", help="The path of fleet.toml.")
]
HostsArgument = Annotated[
    list[str] | None, Argument(help="Names, or ranges of them. Default: all.")
]
TrustOption = Annotated[
    bool,
    Option(
        "--trust-new-hosts", help="Accept new host keys without a prompt, but never changed ones."
    ),
]


@fleet.command()
def init(file: FileOption = _DEFAULT_FILE) -> None:
    """Write a fleet.toml to edit."""
    from wordfleet_deploy.containers.build_context import PROJECT_DIRECTORY

    if file.exists():
        raise WordfleetError(f"{file} exists already. Edit it, or choose another --file.")
    file.write_bytes((PROJECT_DIRECTORY / "fleet.example.toml").read_bytes())
    print_status(f"Wrote {file}. List your Pis in it, then run: wordfleet fleet deploy")


@fleet.command()
def check(
    hosts: HostsArgument = None,
    file: FileOption = _DEFAULT_FILE,
    trust: TrustOption = False,
    json: JsonOption = False,
) -> None:
    """Run the preflight checks on every host, and report problems with their fixes."""
    from wordfleet_deploy.commands.check import check_fleet

    with _create_session(file, trust_new_hosts=trust) as session:
        _print_report(check_fleet(session, hosts or ()), json)


@fleet.command()
def deploy(
    hosts: HostsArgument = None,
    file: FileOption = _DEFAULT_FILE,
    trust: TrustOption = False,
    take_over: Annotated[
        bool, Option("--take-over", help="Give new keys to hosts that are in another fleet.")
    ] = False,
    json: JsonOption = False,
) -> None:
    """Check, build, send, start and verify. A host that fails is rolled back."""
    from wordfleet_deploy.commands.deploy import deploy_fleet

    with _create_session(
        file, trust_new_hosts=trust, is_mutating=True, take_over=take_over
    ) as session:
        _print_report(deploy_fleet(session, hosts or ()), json)


@fleet.command()
def status(
    hosts: HostsArgument = None, file: FileOption = _DEFAULT_FILE, json: JsonOption = False
) -> None:
    """Show each host's health and the training progress."""
    from wordfleet_deploy.commands.status import get_fleet_status

    with _create_session(file) as session:
        _print_report(get_fleet_status(session, hosts or ()), json)


@fleet.command()
def logs(
    hosts: HostsArgument = None,
    lines: Annotated[int, Option("-n", "--lines", min=0, help="Lines per container.")] = 30,
    follow: Annotated[
        bool, Option("-f", "--follow", help="Stream new lines until Ctrl-C.")
    ] = False,
    file: FileOption = _DEFAULT_FILE,
    json: JsonOption = False,
) -> None:
    """Show the containers' logs."""
    from wordfleet_deploy.commands.logs import fetch_logs

    if follow and json:
        raise WordfleetError("--follow cannot be combined with --json. Omit one of them.")
    with _create_session(file) as session:
        _print_report(fetch_logs(session, hosts or (), lines, follow), json)


@fleet.command()
def train(
    recipe: Annotated[
        str | None,
        Option(metavar="NAME_OR_FILE", help="A built-in recipe or a file. Default: the fleet's."),
    ] = None,
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting; repeatable.")
    ] = None,
    rounds: Annotated[int | None, Option(help="The maximum number of rounds.")] = None,
    seed: Annotated[int | None, Option(help="The seed of the new run.")] = None,
    init: Annotated[
        str | None, Option(metavar="RUN", help="Start from this run's model, or `built-in`.")
    ] = None,
    file: FileOption = _DEFAULT_FILE,
    json: JsonOption = False,
) -> None:
    """Start a new run, with no redeploy. Earlier runs are kept."""
    from wordfleet.recipe import PRIVACY_SETTINGS
    from wordfleet_deploy.commands.train import start_training

    with _create_session(file, is_mutating=True) as session:
        configured_recipe, assignments = session.fleet_file.load_recipe(), overrides or ()
        requested_recipe = (
            configured_recipe.with_base_recipe(recipe, assignments)
            if recipe
            else configured_recipe.with_overrides(assignments)
        ).with_overrides(rounds=rounds, seed=seed, init=init)
        for key in PRIVACY_SETTINGS:
            if (old_value := getattr(configured_recipe, key)) and old_value != getattr(
                requested_recipe, key
            ):
                comparison = (
                    f"{getattr(requested_recipe, key)} for this run, not {old_value}".lower()
                )
                print_status(f"{key} is {comparison} as in {file}.")
        _print_report(start_training(session, requested_recipe), json)


@fleet.command()
def model(
    run: Annotated[int | None, Argument(min=1, help="Default: the last one to finish.")] = None,
    out: Annotated[Path | None, Option(help="Default: runs/fleet-RUN.")] = None,
    file: FileOption = _DEFAULT_FILE,
    json: JsonOption = False,
) -> None:
    """Copy a finished run, with its model and report, to this machine."""
    from wordfleet_deploy.commands.model import download_run

    with _create_session(file) as session:
        _print_report(download_run(session, run, out), json)


@fleet.command()
def rollback(
    hosts: HostsArgument = None, file: FileOption = _DEFAULT_FILE, json: JsonOption = False
) -> None:
    """Redeploy each host's previous image."""
    from wordfleet_deploy.commands.rollback import roll_back_fleet

    with _create_session(file, is_mutating=True) as session:
        _print_report(roll_back_fleet(session, hosts or ()), json)


@fleet.command()
def remove(
    hosts: Annotated[list[str], Argument(help="Pis, or `aggregator` to stop that.")],
    file: FileOption = _DEFAULT_FILE,
    json: JsonOption = False,
) -> None:
    """Revoke Pis immediately, and uninstall wordfleet from them. Text and runs are kept."""
    from wordfleet_deploy.commands.remove import remove_hosts

    with _create_session(file, is_mutating=True) as session:
        _print_report(remove_hosts(session, hosts), json)


def _create_session(file: Path, **options: bool) -> "Session":
    from wordfleet_deploy.session import Session

    return Session(file, **options)


def _print_report(report: "CommandReport", as_json: bool) -> None:
    print_result({"ok": report.is_success, **report.json_fields}, report.text, as_json)
    if not report.is_success:
        raise Exit(1)
