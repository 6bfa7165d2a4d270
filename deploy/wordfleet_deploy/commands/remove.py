"""`fleet remove`: revoke Pis and uninstall wordfleet. Their text and their model are kept."""

import time
from collections.abc import Sequence

from wordfleet.errors import WordfleetError
from wordfleet_deploy.aggregator import control, privacy_ledger
from wordfleet_deploy.commands import CommandReport, build_outcome_report
from wordfleet_deploy.outcome import Outcome, OutcomeStatus
from wordfleet_deploy.releases.host_state import VERIFIED_RELEASE_FILE, HostState
from wordfleet_deploy.remote.host import Host
from wordfleet_deploy.remote.parallel import map_in_parallel
from wordfleet_deploy.remote.scripts import docker, files, suggest
from wordfleet_deploy.session import Session

_REVOCATION_TIMEOUT_SECONDS = 15


def remove_hosts(session: Session, names: Sequence[str]) -> CommandReport:
    known_names = (
        session.state.authority.issue_aggregator_identity().read_allowlist().keys()
        | session.state.read_removed_names()
    )
    unlisted_names = [
        name for name in names if name in known_names - {pi.name for pi in session.fleet_file.pis}
    ]
    listed_names = [name for name in names if name not in unlisted_names]
    hosts = session.get_pi_hosts(listed_names) if listed_names else []
    includes_aggregator = bool(listed_names) and session.is_aggregator_selected(listed_names)

    # Revoke first, so that it never waits for a lost or stolen Pi.
    if revoked_names := {*unlisted_names, *(host.name for host in hosts)}:
        _revoke_devices(session, revoked_names)
    else:
        session.connect_aggregator()
    session.connect_owned_hosts(hosts)
    hosts += [session.aggregator] * includes_aggregator
    outcomes = dict.fromkeys(unlisted_names, Outcome(OutcomeStatus.REMOVED, "Its key is revoked."))
    outcomes |= {
        host.name: outcome
        for host, outcome in zip(hosts, map_in_parallel(hosts, _uninstall_host), strict=True)
    }
    privacy_ledger.back_up_ledger(session.aggregator, session.state)
    return build_outcome_report(outcomes)


def _revoke_devices(session: Session, names: set[str]) -> None:
    state = session.state
    state.write_removed_names(state.read_removed_names() | names)
    for name in names:
        state.authority.revoke_device(name)
    state.record_exporters({})
    control.send_allowlist(aggregator := session.connect_aggregator(), state)
    container = HostState.from_host(aggregator).containers.get("aggregator")
    if not container or container.state != "running":
        return  # It reads the allowlist at startup.
    deadline = time.monotonic() + _REVOCATION_TIMEOUT_SECONDS
    while (fleet_status := control.read_fleet_status(aggregator)) and names & set(
        fleet_status.admitted
    ):
        if time.monotonic() > deadline:
            raise WordfleetError(
                "The aggregator has not confirmed the revocation. See `fleet logs aggregator`."
            )
        time.sleep(0.2)


def _uninstall_host(host: Host) -> Outcome:
    script = [
        docker.stop_services(host),
        files.delete_paths(host, VERIFIED_RELEASE_FILE, "releases", "keys", "state/cache"),
        docker.prune_images(host.role, ()),
        suggest.uninstall_suggest_command() if host.machine.is_pi else "",
    ]
    detail = "Its key is revoked" if host.machine.is_pi else "Its runs are kept"
    try:
        if not host.is_deployable:
            raise WordfleetError(host.describe_blocking_problems())
        host.shell.run_script("\n".join(script))
    except WordfleetError as error:
        return Outcome(OutcomeStatus.SKIPPED, f"{detail}, but wordfleet is still on it. {error}")
    return Outcome(OutcomeStatus.REMOVED, f"{detail}.")
