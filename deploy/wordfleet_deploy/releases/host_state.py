"""A host's running containers and its last verified release."""

import json
from dataclasses import asdict, dataclass
from typing import NamedTuple, Self

from wordfleet_deploy.remote import file_transfer
from wordfleet_deploy.remote.host import Host
from wordfleet_deploy.remote.scripts import docker, files

VERIFIED_RELEASE_FILE = "release.json"
_FORMAT_VERSION = 1


@dataclass(frozen=True)
class VerifiedRelease:
    """The last release that became healthy.

    `earlier_image` is the rollback target, and the field names are the keys of release.json.
    """

    release: str = ""
    image: str = ""
    earlier_image: str = ""
    user: str = ""

    def save(self, host: Host) -> None:
        file_transfer.upload_files(
            host,
            {
                VERIFIED_RELEASE_FILE: json.dumps(
                    {"format": _FORMAT_VERSION, **asdict(self)}
                ).encode()
            },
        )


class ContainerStatus(NamedTuple):
    state: str
    health: str
    restart_count: int

    @property
    def status(self) -> str:
        return self.health if self.state == "running" else self.state


@dataclass(frozen=True)
class HostState:
    """A snapshot of a host. `started_release` is the last one started, verified or not."""

    verified_release: VerifiedRelease
    started_release: str
    containers: dict[str, ContainerStatus]

    @classmethod
    def from_host(cls, host: Host) -> Self:
        script = docker.list_containers(host) + files.read_files(
            host, VERIFIED_RELEASE_FILE, "started"
        )
        container_lines, release_json, started_release = host.shell.run_short_script(script).split(
            "\0"
        )
        rows = (line.split() for line in container_lines.splitlines() if line)
        containers = {
            name: ContainerStatus(state, health, int(restart_count))
            for name, state, health, restart_count in rows
        }
        return cls(
            VerifiedRelease(
                **file_transfer.parse_versioned_json(
                    release_json, VERIFIED_RELEASE_FILE, _FORMAT_VERSION
                )
            ),
            started_release,
            containers,
        )

    def get_unhealthy_services(self, services: tuple[str, ...]) -> dict[str, str]:
        """Return the status of each unhealthy container, and "missing" for absent `services`."""
        statuses = {name: container.status for name, container in self.containers.items()}
        statuses = dict.fromkeys(services, "missing") | statuses
        return {name: status for name, status in statuses.items() if status != "healthy"}
