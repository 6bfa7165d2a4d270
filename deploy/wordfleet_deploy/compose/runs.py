"""Copying a run out of its volume."""

from pathlib import Path

from docker.models.containers import Container

from wordfleet.errors import WordfleetError
from wordfleet_deploy.compose import project, volumes
from wordfleet_deploy.run_archive import extract_run

_LATEST = "latest"


def fetch_run(name: str, output_directory: Path) -> None:
    """Copy the run `name`. Its files are replaced atomically, so an unfinished run is usable."""
    project.validate_empty_directory(output_directory)
    with volumes.open_container("aggregator", "runs", "/runs") as container:
        run = _resolve_run(container, name)
        with volumes.open_archive(container, f"/runs/{run}") as archive:
            extract_run(archive, run, output_directory)


def _resolve_run(container: Container, name: str) -> str:
    """Return the directory name for `name`, which is a run's number or `latest`."""
    try:
        with volumes.open_archive(container, f"/runs/{_LATEST}") as archive:
            latest = archive.getmember(_LATEST).linkname
    except FileNotFoundError:
        latest = "0"
    run = latest if name == _LATEST else name.zfill(3)
    if run.isdecimal() and _has_run(container, run):
        return run
    candidates = (f"{run_number:03}" for run_number in range(1, int(latest) + 1))
    if not (available := [run for run in candidates if _has_run(container, run)]):
        raise WordfleetError("No run has started yet. See `docker compose logs aggregator`.")
    available += [_LATEST] * (latest in available)
    raise WordfleetError(f"There is no run {name}. Use one of: {', '.join(available)}.")


def _has_run(container: Container, run: str) -> bool:
    try:
        with volumes.open_archive(container, f"/runs/{run}/run.json"):
            return True
    except FileNotFoundError:
        return False
