"""Reading a service's volume through Docker's archive API, which runs nothing in a container."""

import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from docker.errors import ImageNotFound, NotFound
from docker.models.containers import Container
from docker.types import Mount

from wordfleet.errors import WordfleetError
from wordfleet_deploy.compose import project
from wordfleet_deploy.compose.engine import connect_client

_SERVICE_LABEL = "com.docker.compose.service"


@contextmanager
def open_container(service: str, volume: str, mount_path: str) -> Iterator[Container]:
    """Yield the container of `service`, running or stopped, with `volume` at `mount_path`.

    `docker compose down` removes it. Then yield a temporary one, which is never started.
    """
    config = project.load_config()
    volume_name = config["volumes"][volume]["name"]
    with connect_client() as client:
        labels = [f"{project.PROJECT_LABEL}={config['name']}", f"{_SERVICE_LABEL}={service}"]
        filters: dict[str, Any] = {"label": labels, "volume": volume_name}
        if containers := client.containers.list(all=True, filters=filters, ignore_removed=True):
            yield containers[0]
            return
        try:
            client.volumes.get(volume_name)
        except NotFound:
            raise WordfleetError(
                "This fleet has never started, or `down -v` deleted its volumes. "
                "Run `docker compose up` first."
            ) from None
        image = config["services"][service]["image"]
        try:
            container = client.containers.create(
                image,
                ["true"],
                mounts=[Mount(mount_path, volume_name, read_only=True, no_copy=True)],
                network_mode="none",
                # Override the image's labels, by which Compose would adopt the container.
                labels={project.PROJECT_LABEL: "", _SERVICE_LABEL: ""},
            )
        except ImageNotFound:
            raise WordfleetError(
                f"The image {image} is missing. Run `docker compose create`, then try again."
            ) from None
        try:
            yield container
        finally:
            container.remove(v=True)


@contextmanager
def open_archive(container: Container, path: str) -> Iterator[tarfile.TarFile]:
    """Yield `path` as an archive whose first member is `path` itself. Links are not followed."""
    try:
        chunks, _ = container.get_archive(path)
    except NotFound:
        raise FileNotFoundError(path) from None
    with tempfile.TemporaryFile() as buffer:
        buffer.writelines(chunks)
        buffer.seek(0)
        with tarfile.open(fileobj=buffer) as archive:
            yield archive


def read_password() -> str:
    """Return the password of Grafana's user `admin`."""
    with open_container("grafana", "grafana-settings", "/etc/grafana") as container:
        try:
            with open_archive(container, "/etc/grafana/admin-password") as archive:
                file = archive.extractfile("admin-password")
                assert file
                return file.read().decode().strip()
        except FileNotFoundError:
            raise WordfleetError(
                "Grafana has no password yet. See `docker compose logs setup`."
            ) from None
