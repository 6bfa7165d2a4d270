"""A fleet's certificate authority, which issues every machine's identity."""

import hashlib
import re
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from wordfleet.storage.files import write_atomically, write_json
from wordfleet.tls.identity import (
    AGGREGATOR_NAME,
    DEVICE_NAME,
    FORMAT_VERSION,
    SCRAPER_NAME,
    Identity,
)

_PEM = serialization.Encoding.PEM
# A Pi has no real-time clock, so it may boot with the build date of its OS image.
_CLOCK_SKEW_ALLOWANCE = timedelta(days=3 * 365)
_AUTHORITY_VALIDITY = timedelta(days=30 * 365)
_IDENTITY_VALIDITY = timedelta(days=2 * 365)
RENEWAL_WINDOW = _IDENTITY_VALIDITY / 2


class CertificateAuthority:
    """Stores the CA's key, and a subdirectory for each identity, under `directory`.

    Keys are never regenerated. Issuing an identity again renews its certificate if less than
    `RENEWAL_WINDOW` of its validity remains.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._ca_identity = Identity(directory / "authority")
        self._key = _load_or_create_key(self._ca_identity)
        self._issuer_name = _build_x509_name("wordfleet authority")
        if not self._ca_identity.metadata_file.exists():
            key_usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
            self._sign_certificate(
                self._ca_identity,
                _create_certificate_builder(self._issuer_name, self._key, _AUTHORITY_VALIDITY)
                .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
                .add_extension(key_usage, critical=True),
                "authority",
            )

    def issue_aggregator_identity(self) -> Identity:
        identity = self._issue_identity(
            self._directory / "aggregator", "aggregator", AGGREGATOR_NAME
        )
        if not identity.allowlist_file.exists():
            write_json(identity.allowlist_file, FORMAT_VERSION, {"devices": {}})
        return identity

    def issue_scraper_identity(self) -> Identity:
        """Issue Prometheus's identity, which can read metrics but not act as a server or device."""
        return self._issue_identity(self._directory / "scraper", "scraper", SCRAPER_NAME)

    def issue_device_identity(self, name: str) -> Identity:
        """Issue the identity of device `name`, and add it to the aggregator's allowlist."""
        identity = self._issue_identity(self._get_device_directory(name), name, DEVICE_NAME)
        public_key = _load_or_create_key(identity).public_key()
        allowlist = self.issue_aggregator_identity().read_allowlist()
        pem = public_key.public_bytes(_PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
        if allowlist.get(name) != pem:
            self._write_allowlist(allowlist | {name: pem})
        return identity

    def revoke_device(self, name: str) -> None:
        """Delete the device's key first, so that it cannot be added to the allowlist again."""
        if (directory := self._get_device_directory(name)).exists():
            Identity(directory).metadata_file.unlink(missing_ok=True)
            shutil.rmtree(directory)
        allowlist = self.issue_aggregator_identity().read_allowlist()
        self._write_allowlist(
            {other_name: key for other_name, key in allowlist.items() if other_name != name}
        )

    def _write_allowlist(self, allowlist: dict[str, bytes]) -> None:
        pem_by_name = {name: key.decode() for name, key in allowlist.items()}
        write_json(
            self.issue_aggregator_identity().allowlist_file,
            FORMAT_VERSION,
            {"devices": pem_by_name},
        )

    def _get_device_directory(self, name: str) -> Path:
        return self._directory / "devices" / _get_directory_name(name)

    def _issue_identity(self, directory: Path, name: str, role: str) -> Identity:
        identity = Identity(directory)
        if (
            not identity.metadata_file.exists()
            or get_remaining_validity(identity.certificate_file.read_bytes()) < RENEWAL_WINDOW
        ):
            extended_key_usages = [ExtendedKeyUsageOID.CLIENT_AUTH]
            if role != SCRAPER_NAME:
                extended_key_usages.append(ExtendedKeyUsageOID.SERVER_AUTH)
            self._sign_certificate(
                identity,
                _create_certificate_builder(
                    _build_x509_name(role), _load_or_create_key(identity), _IDENTITY_VALIDITY
                )
                .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
                .add_extension(x509.SubjectAlternativeName([x509.DNSName(role)]), critical=False)
                .add_extension(x509.ExtendedKeyUsage(extended_key_usages), critical=False),
                name,
            )
        return identity

    def _sign_certificate(
        self, identity: Identity, builder: x509.CertificateBuilder, name: str
    ) -> None:
        authority_key_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(
            self._key.public_key()
        )
        builder = builder.issuer_name(self._issuer_name).add_extension(
            authority_key_id, critical=False
        )
        write_atomically(
            identity.certificate_file, builder.sign(self._key, hashes.SHA256()).public_bytes(_PEM)
        )
        write_atomically(
            identity.ca_certificate_file, self._ca_identity.certificate_file.read_bytes()
        )
        # Written last, because its presence marks the identity's directory as complete.
        write_json(identity.metadata_file, FORMAT_VERSION, {"name": name})


def get_remaining_validity(certificate: bytes) -> timedelta:
    return x509.load_pem_x509_certificate(certificate).not_valid_after_utc - datetime.now(UTC)


def _load_or_create_key(identity: Identity) -> ec.EllipticCurvePrivateKey:
    if not identity.key_file.exists():
        identity.directory.mkdir(parents=True, exist_ok=True)
        pem = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        write_atomically(identity.key_file, pem, mode=0o600)
    key = serialization.load_pem_private_key(identity.key_file.read_bytes(), None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    return key


def _create_certificate_builder(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, validity_period: timedelta
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW_ALLOWANCE)
        .not_valid_after(now + validity_period)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _build_x509_name(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _get_directory_name(name: str) -> str:
    """Return `name` if it is valid and distinct on every file system, otherwise its hash."""
    is_portable = re.fullmatch(r"[a-z0-9][a-z0-9.-]{0,62}", name)
    return name if is_portable else "_" + hashlib.sha256(name.encode()).hexdigest()[:16]
