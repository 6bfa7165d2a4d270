"""The Compose project directory: a checkout, or a copy of the files in an installed wheel."""

import re
import shutil
from pathlib import Path
from typing import Any

from wordfleet.errors import WordfleetError
from wordfleet_deploy.compose.engine import connect_client, query_cli
from wordfleet_deploy.containers import build_context

PROJECT_LABEL = "com.docker.compose.project"
_COMPOSE_FILE = "docker-compose.yml"


def create_project(directory: Path) -> None:
    validate_empty_directory(directory)
    build_context.write_build_context("client", directory)
    build_context.write_build_context("server", directory)
    shutil.copy(build_context.PROJECT_DIRECTORY / _COMPOSE_FILE, directory)


def find_project_directory() -> Path:
    """Search the working directory and its parents, as Compose does."""
    for directory in (Path.cwd(), *Path.cwd().parents):
        if (directory / _COMPOSE_FILE).is_file() and (
            directory / "deploy" / "wordfleet_deploy"
        ).is_dir():
            return directory
    raise WordfleetError(
        f"wordfleet's {_COMPOSE_FILE} isn't here. Change to the directory that contains it, "
        "or create one with `wordfleet compose init DIRECTORY`."
    )


def validate_empty_directory(directory: Path) -> None:
    if directory.is_file() or any(directory.glob("*")):
        raise WordfleetError(f"{directory} exists and is not an empty directory. Choose another.")


def load_config() -> Any:
    """Return the project as Compose resolves it, with `.env` and the override file."""
    return query_cli("compose", "config", "--format", "json", directory=find_project_directory())


def remove_surplus_pis(pi_count: int) -> None:
    """Delete the containers and volumes of Pis beyond `pi_count`.

    `docker compose down -v` would miss them, since the Compose files no longer name them.
    """
    if not shutil.which("docker"):
        return
    project_name = load_config()["name"]
    label = f"{PROJECT_LABEL}={project_name}"
    with connect_client() as client:
        for volume in client.volumes.list(filters={"label": label}):
            if (match := re.fullmatch(rf"{project_name}_pi(\d+)-\w+", volume.name)) and int(
                match[1]
            ) > pi_count:
                filters: dict[str, Any] = {"label": label, "volume": volume.name}
                for container in client.containers.list(all=True, filters=filters):
                    container.remove(force=True)
                volume.remove()
