"""A fleet's numbered runs: finding a job's run, and deleting models that learned deleted text."""

import logging
import shutil
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from wordfleet.errors import WordfleetError
from wordfleet.protocol.training_job import TrainingJob
from wordfleet.storage.files import write_json
from wordfleet.storage.run_directory import FORMAT_VERSION, RunDirectory
from wordfleet.storage.run_schema import RunMetadata
from wordfleet_server.privacy.policy import PrivacyPolicy
from wordfleet_server.training.checkpoint import is_directory_available

log = logging.getLogger(__name__)
# The `trigger` of a run that the operator ordered with `fleet train`.
EXPERIMENT = "experiment"


def get_run_number(run: RunDirectory) -> int:
    return int(run.path.name)


def is_finished(run: RunDirectory) -> bool:
    return bool(run.read_metadata().get("result"))


def is_private(run: RunDirectory) -> bool:
    return PrivacyPolicy.from_stored_recipe(run.read_metadata()["recipe"]).uses_differential_privacy


class RunHistory:
    """Runs are numbered directories in `directory`, whose `latest` links to the current one."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def list_runs(self) -> list[RunDirectory]:
        paths = (path for path in self.directory.glob("*") if path.name.isdecimal())
        runs = map(RunDirectory, sorted(paths, key=lambda path: int(path.name)))
        return [run for run in runs if run.metadata_file.exists()]

    def get_last_run_number(self) -> int:
        return max(map(get_run_number, self.list_runs()), default=0)

    def link_latest(self, run: RunDirectory) -> None:
        (temporary_link := self.directory / ".latest").unlink(missing_ok=True)
        temporary_link.symlink_to(run.path.name)
        temporary_link.replace(self.directory / "latest")

    def list_job_runs(self, job: TrainingJob) -> list[RunDirectory]:
        """Return the runs of `job`, newest first.

        A deployed job's runs end at an automatic run of another job, or at an unreadable run.
        """
        job_runs = []
        for run in reversed(self.list_runs()):
            try:
                metadata = run.read_metadata()
                settings = metadata["recipe"] | metadata.get("job_settings", {})
                stored_job = metadata["order"], job.recipe.with_overrides(**settings)
            except (WordfleetError, KeyError, TypeError):
                log.warning("Cannot use %s, so its run is ignored.", run.metadata_file)
                metadata, stored_job = {}, None
            if stored_job == (job.label, job.recipe):
                job_runs.append(run)
            elif metadata.get("trigger") != EXPERIMENT and not job.deployed_job:
                break
        return job_runs

    def find_experiment_run(self, job: TrainingJob) -> RunDirectory | None:
        """Return the run that `job` ordered. Any later run of `job` is automatic."""
        return next(reversed(self.list_job_runs(job)), None)

    def prepare_next_directory(self, min_run_number: int) -> Path:
        """Of the earlier runs, only the newest keeps its checkpoints, which are large."""
        for run in self.list_runs()[:-1]:
            for checkpoint_file in run.path.glob("checkpoint*.safetensors"):
                checkpoint_file.unlink()
        run_number = max(self.get_last_run_number() + 1, min_run_number)
        while not is_directory_available(path := self.directory / f"{run_number:03}"):
            run_number += 1
        return path

    def purge_runs(self, last_run_number: int, active_path: Path | None) -> list[str]:
        """Purge the automatic runs up to `last_run_number`, except the one at `active_path`.

        Return the names of those that are kept: experiments, and runs that cannot be read. Runs
        with `dp_epsilon` are neither purged nor listed.
        """
        kept_names, previous_label = [], None
        for run in self.list_runs():
            if get_run_number(run) > last_run_number:
                break
            try:
                metadata = run.read_metadata()
                is_exempt, label = is_private(run), metadata["order"]
            except (WordfleetError, KeyError, AttributeError):
                kept_names.append(run.path.name)
                continue
            if is_exempt:
                pass
            elif _is_experiment(metadata, previous_label):
                kept_names.append(run.path.name)
            elif run.path != active_path:
                _purge_run(run, metadata)
            previous_label = label
        return kept_names


def _is_experiment(metadata: RunMetadata, previous_label: str | None) -> bool:
    """Version 0.1 stored no `trigger`. Its `fleet train` labeled a job with the time."""
    if "trigger" in metadata:
        return metadata["trigger"] == EXPERIMENT
    with suppress(ValueError):
        has_time_zone = datetime.fromisoformat(metadata["order"]).tzinfo is not None
        return has_time_zone and metadata["order"] != previous_label
    return False


def _purge_run(run: RunDirectory, metadata: RunMetadata) -> None:
    """Keep only the settings and word totals. Losses and sample suggestions depend on the text."""
    for path in run.path.iterdir():
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif path != run.metadata_file:
            path.unlink()
    if not metadata.get("purged"):
        write_json(run.metadata_file, FORMAT_VERSION, metadata | {"result": None, "purged": True})
