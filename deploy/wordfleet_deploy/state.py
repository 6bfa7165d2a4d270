"""A fleet's state on the operator's machine, in `.wordfleet` beside fleet.toml."""

import hashlib
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from wordfleet.errors import WordfleetError
from wordfleet.storage.files import read_json, write_atomically, write_json
from wordfleet.tls.certificate_authority import CertificateAuthority
from wordfleet.tls.identity import Identity
from wordfleet_monitoring import targets

_FORMAT_VERSION = 1


class DeployState:
    def __init__(self, parent_directory: Path) -> None:
        self.directory = parent_directory / ".wordfleet"
        self.keys_directory = self.directory / "keys"
        self.exporters_file = self.directory / "exporters.json"
        self.ledger_file = self.directory / "privacy.json"
        self.local_aggregator_directory = self.directory / "aggregator"
        self._removed_file = self.directory / "removed.json"

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Lock the state for a mutating command. The OS releases the lock if the process dies."""
        self.directory.mkdir(mode=0o700, exist_ok=True)
        (self.directory / ".gitignore").write_text("*\n")
        if not (self.directory / "name").exists():
            write_atomically(self.directory / "name", self.name.encode())
        lock = FileLock(self.directory / "lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise WordfleetError(
                "Another deploy of this fleet is running. Wait for it to finish."
            ) from None
        try:
            yield
        finally:
            lock.release()

    @property
    def name(self) -> str:
        """An ID that distinguishes fleets on one machine, and survives a directory move."""
        if (path := self.directory / "name").exists():
            return path.read_text()
        return hashlib.sha256(bytes(self.directory)).hexdigest()[:6]

    @cached_property
    def authority(self) -> CertificateAuthority:
        return CertificateAuthority(self.keys_directory)

    def read_ca_certificate(self) -> str:
        """Return the CA certificate without creating keys. It is empty before the first deploy."""
        path = Identity(self.keys_directory / "authority").certificate_file
        return path.read_text() if path.exists() else ""

    def ensure_dashboard_password_file(self) -> Path:
        if not (path := self.directory / "dashboard-password").exists():
            write_atomically(path, secrets.token_urlsafe(18).encode(), mode=0o600)
        return path

    def read_removed_names(self) -> set[str]:
        """Return the removed Pis, which stay excluded until a deploy names them explicitly."""
        return (
            set(read_json(self._removed_file, _FORMAT_VERSION)["names"])
            if self._removed_file.exists()
            else set()
        )

    def write_removed_names(self, names: Iterable[str]) -> None:
        write_json(self._removed_file, _FORMAT_VERSION, {"names": sorted(names)})

    def record_partitions(self, sent_digests: Mapping[str, str]) -> dict[str, str]:
        """Record `sent_digests`, and return the partition digest of each Pi in the allowlist."""
        path = self.directory / "shares.json"
        allowlist = self.authority.issue_aggregator_identity().read_allowlist()
        digests = read_json(path, _FORMAT_VERSION)["dealings"] if path.exists() else {}
        write_json(path, _FORMAT_VERSION, {"dealings": (digests := digests | dict(sent_digests))})
        return {name: digest for name, digest in digests.items() if name in allowlist}

    def record_exporters(self, discovered_addresses: Mapping[str, str]) -> None:
        """Update the exporters file. A Pi absent from `discovered_addresses` keeps its address."""
        stored_addresses = (
            targets.read_exporters(self.exporters_file) if self.exporters_file.exists() else {}
        )
        allowlist = self.authority.issue_aggregator_identity().read_allowlist()
        addresses = {
            name: address
            for name, address in (stored_addresses | dict(discovered_addresses)).items()
            if name in allowlist
        }
        targets.write_exporters(self.exporters_file, dict(sorted(addresses.items())))
