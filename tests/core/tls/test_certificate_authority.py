"""Tests of the renewal and revocation of identities."""

from datetime import timedelta

from wordfleet.tls import certificate_authority
from wordfleet.tls.certificate_authority import CertificateAuthority, get_remaining_validity


def test_expiring_certificate_is_renewed_with_the_same_key(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(certificate_authority, "_IDENTITY_VALIDITY", timedelta(days=100))
        identity = CertificateAuthority(tmp_path).issue_device_identity("pi1")
    private_key, allowlist = (
        identity.key_file.read_bytes(),
        CertificateAuthority(tmp_path).issue_aggregator_identity().read_allowlist(),
    )
    assert get_remaining_validity(identity.certificate_file.read_bytes()).days < 100

    renewed_certificate = (
        CertificateAuthority(tmp_path).issue_device_identity("pi1").certificate_file.read_bytes()
    )
    assert get_remaining_validity(renewed_certificate).days > 700
    assert identity.key_file.read_bytes() == private_key
    assert CertificateAuthority(tmp_path).issue_aggregator_identity().read_allowlist() == allowlist
    assert (
        CertificateAuthority(tmp_path).issue_device_identity("pi1").certificate_file.read_bytes()
        == renewed_certificate
    )
    identity.create_ssl_context(server=False)  # Raises if the key and the certificate don't match.


def test_reissuing_a_revoked_device_creates_a_new_key(tmp_path):
    authority = CertificateAuthority(tmp_path)
    for name in ("pi1", "../Zoë"):
        authority.issue_device_identity(name)
    original_allowlist = authority.issue_aggregator_identity().read_allowlist()
    authority.revoke_device("../Zoë")
    authority.revoke_device("../Zoë")
    assert authority.issue_aggregator_identity().read_allowlist() == {
        "pi1": original_allowlist["pi1"]
    }
    authority.issue_device_identity("../Zoë")
    assert (
        authority.issue_aggregator_identity().read_allowlist()["../Zoë"]
        != original_allowlist["../Zoë"]
    )
