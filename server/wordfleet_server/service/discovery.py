"""Updates Prometheus's targets file when a Pi's address changes."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from wordfleet.errors import WordfleetError
from wordfleet.tls.identity import DEVICE_NAME, Identity
from wordfleet_monitoring import EXPORTER_PORT, health
from wordfleet_monitoring.targets import read_exporters, read_targets, write_targets

log = logging.getLogger(__name__)
_POLL_INTERVAL_SECONDS = 3


class TargetDiscovery:
    """Tracks each Pi's exporter address, starting from the one that the deploy recorded.

    The address changes when the Pi connects from another one and the exporter there authenticates
    with the Pi's key. Behind NAT, as on Docker Desktop, client addresses alone are unreliable.
    """

    def __init__(
        self,
        identity: Identity,
        get_client_addresses: Callable[[], dict[str, str]],
        exporters_file: Path | None,
        targets_file: Path,
    ) -> None:
        self._identity, self._get_client_addresses = identity, get_client_addresses
        self._exporters_file, self._targets_file = exporters_file, targets_file
        self._deployed_addresses = self._read_deployed_addresses()
        self._addresses = dict(self._deployed_addresses)
        self._written_addresses: dict[str, str] | None = None
        # Reuse the addresses discovered before a restart, unless the exporters file is newer.
        with suppress(OSError, WordfleetError):
            if (
                not exporters_file
                or targets_file.stat().st_mtime_ns > exporters_file.stat().st_mtime_ns
            ):
                self._addresses |= read_targets(targets_file)

    def start_updates(self) -> None:
        self._targets_file.parent.mkdir(parents=True, exist_ok=True)
        self.update_targets()
        threading.Thread(target=self._update_forever, daemon=True).start()

    def update_targets(self) -> None:
        allowlist = self._identity.read_allowlist()
        previous_addresses, self._deployed_addresses = (
            self._deployed_addresses,
            self._read_deployed_addresses(),
        )
        self._addresses |= {
            name: address
            for name, address in self._deployed_addresses.items()
            if previous_addresses.get(name) != address
        }
        candidate_addresses = {}
        for name, host in self._get_client_addresses().items():
            port = self._addresses.get(name, f":{EXPORTER_PORT}").rpartition(":")[2]
            address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
            if name in allowlist and address != self._addresses.get(name):
                candidate_addresses[name] = address
        addresses = list(set(candidate_addresses.values()))
        with ThreadPoolExecutor(32) as pool:
            keys_by_address = dict(
                zip(addresses, pool.map(self._fetch_public_key, addresses), strict=True)
            )
        self._addresses |= {
            name: address
            for name, address in candidate_addresses.items()
            if keys_by_address[address] == allowlist[name]
        }
        targets = {
            name: self._addresses[name] for name in sorted(allowlist) if name in self._addresses
        }
        if targets != self._written_addresses:
            write_targets(self._targets_file, targets)
            self._written_addresses = targets

    def _update_forever(self) -> None:
        last_error_message = ""
        while True:
            time.sleep(_POLL_INTERVAL_SECONDS)
            try:
                self.update_targets()
                last_error_message = ""
            except (OSError, WordfleetError) as error:
                if str(error) != last_error_message:
                    log.warning("Prometheus's targets are not up to date. %s", error)
                last_error_message = str(error)

    def _read_deployed_addresses(self) -> dict[str, str]:
        path = self._exporters_file
        return read_exporters(path) if path and path.exists() else {}

    def _fetch_public_key(self, address: str) -> bytes | None:
        host, _, port = address.rpartition(":")
        try:
            with health.open_tls_connection(
                self._identity, host.strip("[]"), int(port), DEVICE_NAME
            ) as connection:
                certificate = x509.load_der_x509_certificate(connection.getpeercert(True) or b"")
        except OSError:
            return None
        key = certificate.public_key()
        return key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
