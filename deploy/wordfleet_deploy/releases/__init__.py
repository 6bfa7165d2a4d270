"""A release: everything that one host runs, identified by a digest of its Compose file."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import yaml

from wordfleet.tls.identity import Identity
from wordfleet_deploy.remote.file_transfer import FileContents, hash_files
from wordfleet_deploy.remote.host import Host


@dataclass(frozen=True)
class Release:
    """One host's image, Compose configuration and files.

    `directories` are named by the digests of their contents. `keys` are stored outside the release,
    so a rollback never restores an old certificate.
    """

    image: str
    compose_config: dict[str, Any]
    keys: FileContents
    directories: dict[str, FileContents]
    writable_directories: tuple[str, ...]

    @cached_property
    def compose_file(self) -> bytes:
        """The Compose file, with `$` escaped to prevent variable interpolation."""
        text = yaml.safe_dump(self.compose_config, allow_unicode=True, width=1 << 20)
        return text.replace("$", "$$").encode()

    @property
    def name(self) -> str:
        return hash_files({"compose.yml": self.compose_file})

    @property
    def services(self) -> dict[str, dict[str, Any]]:
        return dict(self.compose_config["services"])


def create_bind_mount(source: str, target: str, writable: bool = False) -> dict[str, Any]:
    """Use the long syntax, which allows colons in paths and never creates a missing source."""
    mount = {"type": "bind", "source": source, "target": target, "read_only": not writable}
    return mount | {"bind": {"create_host_path": False}}


def create_data_mount(host: Host, name: str, target: str, writable: bool = False) -> dict[str, Any]:
    return create_bind_mount(f"{host.data_directory}/{name}", target, writable)


def list_key_files(identity: Identity, directory: str = "keys") -> FileContents:
    paths = (
        identity.key_file,
        identity.certificate_file,
        identity.ca_certificate_file,
        identity.metadata_file,
    )
    return {f"{directory}/{path.name}": path for path in paths}


def build_certificate_labels(identity: Identity) -> dict[str, str]:
    """Return a label with the certificate's digest, so that a renewal recreates the container."""
    return {"wordfleet.certificate": hash_files({"certificate": identity.certificate_file})}
