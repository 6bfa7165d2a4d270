"""A local backup of the fleet's privacy ledger, from which a new aggregator is initialized."""

from typing import Any

from wordfleet.storage.files import write_json
from wordfleet_deploy.remote import file_transfer
from wordfleet_deploy.remote.host import Host
from wordfleet_deploy.state import DeployState

_LEDGER_FILE, _FORMAT_VERSION = "runs/privacy.json", 1


def back_up_ledger(aggregator: Host, state: DeployState) -> bool:
    """Merge the aggregator's ledger into the backup, and return whether that ledger is stale."""
    remote_runs = _parse_runs(*file_transfer.read_remote_files(aggregator, _LEDGER_FILE))
    ledgers = [remote_runs]
    for path in (state.ledger_file, state.local_aggregator_directory / _LEDGER_FILE):
        ledgers.append(_parse_runs(path.read_text() if path.exists() else ""))
    # Privacy cost only grows, so a run's entry with the most releases is the newest.
    entries = (entry for ledger in ledgers for entry in ledger.items())
    merged_runs = dict(sorted(entries, key=lambda entry: entry[1]["releases"]))
    if merged_runs and state.directory.exists():
        write_json(state.ledger_file, _FORMAT_VERSION, {"runs": merged_runs})
    return merged_runs != remote_runs


def restore_ledger(aggregator: Host, state: DeployState) -> None:
    """Upload the backup if the aggregator's ledger is stale.

    Such an aggregator has not been serving this fleet, so it is not writing to its ledger.
    """
    if back_up_ledger(aggregator, state):
        file_transfer.upload_files(aggregator, {_LEDGER_FILE: state.ledger_file})


def _parse_runs(text: str) -> dict[str, Any]:
    return dict(
        file_transfer.parse_versioned_json(text, _LEDGER_FILE, _FORMAT_VERSION).get("runs", {})
    )
