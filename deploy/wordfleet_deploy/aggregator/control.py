"""Sending the allowlist and the training job to the aggregator, and reading its status."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from wordfleet import recipe_checks
from wordfleet.errors import WordfleetError
from wordfleet.protocol import fleet_status
from wordfleet.protocol.training_job import FORMAT_VERSION, TrainingJob
from wordfleet.recipe import Recipe
from wordfleet_deploy.aggregator.attachments import collect_attachments
from wordfleet_deploy.config import Machine
from wordfleet_deploy.releases.aggregator import EXPORTERS_FILE
from wordfleet_deploy.remote import file_transfer
from wordfleet_deploy.remote.host import Host
from wordfleet_deploy.state import DeployState

_JOB_FILE = "order/order.json"
_LAST_DEPLOYED_FILE = "order/last-deployed"


def send_allowlist(aggregator: Host, state: DeployState) -> None:
    identity = state.authority.issue_aggregator_identity()
    local_files = {
        f"keys/{identity.allowlist_file.name}": identity.allowlist_file,
        EXPORTERS_FILE: state.exporters_file,
    }
    if file_transfer.read_remote_files(aggregator, *local_files) != [
        path.read_text() for path in local_files.values()
    ]:
        file_transfer.upload_files(aggregator, local_files)


def validate_recipe(recipe: Recipe, pis: Sequence[Machine]) -> None:
    """Raise if `pis` cannot train `recipe`, or would reject it."""
    collect_attachments(recipe)
    if not recipe.secure_aggregation and (names := [pi.name for pi in pis if pi.secure_only]):
        raise WordfleetError(
            f"Pis with secure_only would refuse this run: {', '.join(names)}. "
            "Set secure_aggregation = true, under [set] or with --set."
        )
    recipe_checks.validate_privacy_settings(recipe, len(pis))


def send_job(
    aggregator: Host,
    state: DeployState,
    label: str,
    recipe: Recipe,
    deployed_job: TrainingJob | None = None,
) -> None:
    recipe, files = collect_attachments(recipe)
    TrainingJob(label, recipe, deployed_job).save(job_path := state.directory / "order.json")
    file_transfer.upload_files(aggregator, {**files, _JOB_FILE: job_path})


def send_experiment(aggregator: Host, state: DeployState, label: str, recipe: Recipe) -> None:
    """Send a job that keeps the deployed one, if there is one, for automatic runs."""
    (text,) = file_transfer.read_remote_files(aggregator, _JOB_FILE)
    last_job = None
    with suppress(WordfleetError, KeyError, TypeError):  # A new job replaces a damaged one.
        last_job = _parse_job(text)
    last_job = last_job or TrainingJob(label, collect_attachments(recipe)[0])
    send_job(aggregator, state, label, recipe, last_job.deployed_job or last_job)


def send_job_if_changed(
    aggregator: Host,
    state: DeployState,
    recipe: Recipe,
    partition_digest: str,
    explicit_settings: Collection[str],
) -> None:
    """Send a job if it differs from the last deploy's, so a deploy never undoes `fleet train`."""
    label = file_transfer.hash_files(
        {partition_digest: collect_attachments(recipe)[0].model_dump_json().encode()}
    )
    last_label, last_job = file_transfer.read_remote_files(
        aggregator, _LAST_DEPLOYED_FILE, _JOB_FILE
    )
    if last_label != label:
        job = _parse_job(last_job)
        while job:
            recipe.validate_protections(job.recipe, explicit_settings, "fleet.toml's [set]")
            job = job.deployed_job
        send_job(aggregator, state, label, recipe)
        file_transfer.upload_files(aggregator, {_LAST_DEPLOYED_FILE: label.encode()})


def read_fleet_status(aggregator: Host) -> fleet_status.FleetStatus | None:
    name = f"runs/{fleet_status.STATUS_FILE}"
    (text,) = file_transfer.read_remote_files(aggregator, name)
    if not text:
        return None
    document = file_transfer.parse_versioned_json(text, name, fleet_status.FORMAT_VERSION)
    return fleet_status.FleetStatus.from_dict(document)


def _parse_job(text: str) -> TrainingJob | None:
    if not text:
        return None
    return TrainingJob.from_dict(
        file_transfer.parse_versioned_json(text, _JOB_FILE, FORMAT_VERSION)
    )
