"""One machine's TLS identity: its private key, its certificate and the CA certificate."""

import ssl
from dataclasses import dataclass
from pathlib import Path

from wordfleet.errors import WordfleetError
from wordfleet.storage.files import create_corrupt_file_error, read_json

FORMAT_VERSION = 1
# Peers are verified by these certificate names, independently of their network addresses.
AGGREGATOR_NAME = "aggregator.wordfleet.invalid"
DEVICE_NAME = "device.wordfleet.invalid"
SCRAPER_NAME = "scraper.wordfleet.invalid"


@dataclass(frozen=True)
class Identity:
    directory: Path

    @property
    def key_file(self) -> Path:
        return self.directory / "key.pem"

    @property
    def certificate_file(self) -> Path:
        return self.directory / "certificate.pem"

    @property
    def ca_certificate_file(self) -> Path:
        return self.directory / "authority.pem"

    @property
    def metadata_file(self) -> Path:
        return self.directory / "identity.json"

    @property
    def allowlist_file(self) -> Path:
        """The aggregator's map from each allowed device's name to its public key."""
        return self.directory / "roster.json"

    @property
    def name(self) -> str:
        if not self.metadata_file.is_file():
            raise WordfleetError(f"There are no fleet keys in {self.directory}. Check the path.")
        return str(read_json(self.metadata_file, FORMAT_VERSION)["name"])

    def read_allowlist(self) -> dict[str, bytes]:
        try:
            devices = read_json(self.allowlist_file, FORMAT_VERSION)["devices"]
            return {name: public_key.encode() for name, public_key in devices.items()}
        except (AttributeError, KeyError) as error:
            raise create_corrupt_file_error(self.allowlist_file) from error

    def validate_keys(self) -> None:
        """Raise `WordfleetError` if the keys cannot be loaded. OpenSSL's errors name no file."""
        try:
            self.create_ssl_context(server=False)
        except OSError as error:
            cause = "one is damaged" if isinstance(error, ssl.SSLError) else error.strerror
            raise WordfleetError(
                f"Cannot use the fleet keys in {self.directory}: {cause}. "
                "Check the path, or deploy again."
            ) from error

    def create_ssl_context(self, server: bool) -> ssl.SSLContext:
        """Create a mutual TLS context that requires a peer certificate from the fleet's CA."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(self.ca_certificate_file)
        context.load_cert_chain(self.certificate_file, self.key_file)
        return context
