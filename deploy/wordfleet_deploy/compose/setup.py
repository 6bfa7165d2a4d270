"""The `setup` service: populate every service's volumes, idempotently, before each start."""

import os
import secrets
import tempfile
from collections.abc import Collection
from pathlib import Path

from wordfleet import recipe_checks
from wordfleet.data import partitioning
from wordfleet.errors import WordfleetError
from wordfleet.protocol.training_job import TrainingJob
from wordfleet.storage.files import write_atomically
from wordfleet.tls.certificate_authority import CertificateAuthority
from wordfleet_deploy.compose.environment import ComposeEnvironment
from wordfleet_monitoring import EXPORTER_PORT
from wordfleet_monitoring.configuration import GRAFANA_DIRECTORY, PROMETHEUS_DIRECTORY
from wordfleet_monitoring.targets import write_targets

_AUTHORITY_DIRECTORY = "authority/keys"
_PASSWORD_FILE = "admin-password"


def populate_volumes(
    volumes_directory: Path, pi_count: int, environment: ComposeEnvironment
) -> TrainingJob:
    """Fill the volumes, which are subdirectories of `volumes_directory`, and return the job.

    Invalid settings are rejected before anything is written.
    """
    pi_names = [f"pi{index + 1}" for index in range(pi_count)]
    _validate_volume_owner(volumes_directory / _AUTHORITY_DIRECTORY)
    recipe, files = environment.load_recipe()
    if (job_path := volumes_directory / "order" / "order.json").exists():
        explicit_settings = environment.list_explicit_settings()
        recipe.validate_protections(
            TrainingJob.load(job_path).recipe, explicit_settings, "WORDFLEET_SET"
        )
    recipe_checks.validate_privacy_settings(recipe, pi_count)
    fingerprint = _partition_corpus(volumes_directory, pi_names, environment)
    _issue_keys(volumes_directory, pi_names)
    _configure_monitoring(volumes_directory, pi_names)
    for name, content in files.items():
        (volumes_directory / name).parent.mkdir(exist_ok=True)
        write_atomically(volumes_directory / name, content)
    # Saved last, because a running aggregator starts the job immediately.
    job = TrainingJob(f"corpus {fingerprint[:16]} on {pi_count} Pis", recipe)
    job.save(job_path)
    return job


def _validate_volume_owner(keys_directory: Path) -> None:
    if keys_directory.exists() and (owner := keys_directory.stat().st_uid) != os.getuid():
        raise WordfleetError(
            f"This fleet's volumes belong to user {owner}. Restore WORDFLEET_USER, or reset "
            "the fleet with `docker compose down -v`, which deletes its runs."
        )


def _partition_corpus(
    volumes_directory: Path, pi_names: list[str], environment: ComposeEnvironment
) -> str:
    with tempfile.TemporaryDirectory() as temporary_directory:
        with environment.open_corpus() as corpus:
            corpus_info = partitioning.partition_corpus(
                corpus,
                [Path(temporary_directory, name) for name in pi_names],
                selection=environment.build_selection(),
            )
        for name in pi_names:
            _sync_directory(Path(temporary_directory, name), volumes_directory / f"{name}-text")
    return str(corpus_info["fingerprint"])


def _issue_keys(volumes_directory: Path, pi_names: list[str]) -> None:
    authority = CertificateAuthority(volumes_directory / _AUTHORITY_DIRECTORY)
    for name in pi_names:
        _sync_directory(
            authority.issue_device_identity(name).directory, volumes_directory / f"{name}-keys"
        )
    for name in authority.issue_aggregator_identity().read_allowlist().keys() - set(pi_names):
        authority.revoke_device(name)
    _sync_directory(
        authority.issue_aggregator_identity().directory, volumes_directory / "aggregator-keys"
    )
    _sync_directory(
        authority.issue_scraper_identity().directory, volumes_directory / "prometheus-settings/keys"
    )


def _configure_monitoring(volumes_directory: Path, pi_names: list[str]) -> None:
    prometheus_directory, grafana_directory = (
        volumes_directory / "prometheus-settings",
        volumes_directory / "grafana-settings",
    )
    _sync_directory(PROMETHEUS_DIRECTORY, prometheus_directory / "prometheus")
    (prometheus_directory / "targets").mkdir(exist_ok=True)
    exporters = {name: f"{name}-exporter:{EXPORTER_PORT}" for name in pi_names}
    write_targets(prometheus_directory / "targets" / "pis.json", exporters)
    _sync_directory(GRAFANA_DIRECTORY, grafana_directory, retained_names=[_PASSWORD_FILE])
    if not (grafana_directory / _PASSWORD_FILE).exists():
        write_atomically(
            grafana_directory / _PASSWORD_FILE,
            secrets.token_urlsafe(18).encode() + b"\n",
            mode=0o600,
        )


def _sync_directory(source: Path, target: Path, retained_names: Collection[str] = ()) -> None:
    """Make `target` match `source`. Writes are atomic, and unchanged files keep their mtime."""
    sources_by_target = {
        target / path.relative_to(source): path for path in source.rglob("*") if path.is_file()
    }
    for path, source_path in sources_by_target.items():
        content = source_path.read_bytes()
        if not path.exists() or path.read_bytes() != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, content, mode=0o600)
    for path in list(target.rglob("*")):
        if path.is_file() and path not in sources_by_target and path.name not in retained_names:
            path.unlink()
