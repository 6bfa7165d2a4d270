"""Protocol version mismatches between an aggregator and a device."""

import json

import httpx
import pytest

from tests.server.transport.test_grid import open_connection
from tests.support import wait_until
from tests.support.instrumented_fleet import start_instrumented_fleet
from wordfleet.protocol.version import PROTOCOL_VERSION, VERSION_HEADER
from wordfleet.tls.certificate_authority import CertificateAuthority
from wordfleet_client.transport import ConnectionRejectedError

DEPLOY_COMMAND = "`wordfleet fleet deploy pi`"


@pytest.fixture
def authority(tmp_path):
    authority = CertificateAuthority(tmp_path / "keys")
    authority.issue_device_identity("pi")
    return authority


def activate_with_version(grid, identity, version):
    """A `version` of None sends no header, as wordfleet 0.1 does."""
    with open_connection(grid, identity) as connection:
        del connection._client.headers[VERSION_HEADER]
        if version is not None:
            connection._client.headers[VERSION_HEADER] = str(version)
        connection.activate_node()


@pytest.mark.parametrize("version", [None, PROTOCOL_VERSION - 1, PROTOCOL_VERSION + 1])
def test_mismatch_is_logged_once_and_cleared_by_deploy(fleet_grid, authority, caplog, version):
    identity = authority.issue_device_identity("pi")
    for _ in range(3):
        with pytest.raises(ConnectionRejectedError):
            activate_with_version(fleet_grid, identity, version)
    (message,) = fleet_grid.describe_version_mismatches()
    assert f"pi uses protocol version {version or 1} " in message
    assert message.endswith(DEPLOY_COMMAND)
    assert caplog.messages == [message]
    assert not fleet_grid.get_node_ids()

    activate_with_version(fleet_grid, identity, PROTOCOL_VERSION)
    assert not fleet_grid.describe_version_mismatches()


@pytest.mark.parametrize("version", [PROTOCOL_VERSION - 1, PROTOCOL_VERSION + 1])
def test_device_reports_mismatch(fleet_grid, authority, monkeypatch, version):
    monkeypatch.setattr("wordfleet_client.transport.PROTOCOL_VERSION", version)
    with (
        open_connection(fleet_grid, authority.issue_device_identity("pi")) as connection,
        pytest.raises(ConnectionRejectedError, match=f"version {version} .* {DEPLOY_COMMAND}"),
    ):
        connection.activate_node()


def test_non_integer_version_is_a_bad_request(fleet_grid, authority):
    with pytest.raises(httpx.HTTPStatusError, match="400"):
        activate_with_version(fleet_grid, authority.issue_device_identity("pi"), "two")


def test_status_file_names_device_to_deploy(authority, tmp_path):
    with start_instrumented_fleet(tmp_path) as fleet:
        with pytest.raises(ConnectionRejectedError):
            activate_with_version(fleet.grid, authority.issue_device_identity("pi"), None)
        status_file = fleet.runs_directory / "status.json"
        wait_until(lambda: status_file.exists() and DEPLOY_COMMAND in status_file.read_text())
        status = json.loads(status_file.read_text())
    assert status["stage"].startswith("Waiting for")
    assert status["connected"] == []
