import socket
import ssl
import subprocess
import sys

import httpx
import pytest

from tests.support import find_free_port
from tests.support.prometheus import fetch_metrics, parse_samples
from wordfleet.tls.certificate_authority import CertificateAuthority
from wordfleet.tls.identity import DEVICE_NAME
from wordfleet_monitoring import health


def test_only_the_scraper_gets_metrics(authority, start_exporter):
    pi, other_pi = authority.issue_device_identity("pi"), authority.issue_device_identity("other")
    port = start_exporter(pi)
    response = fetch_metrics(
        authority.issue_scraper_identity().create_ssl_context(server=False), port, DEVICE_NAME
    )
    assert parse_samples(response.text)["trainer_up"] == 0
    # Prometheus 3 fails a scrape whose type it doesn't know, where 2 would guess.
    assert response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    for client_identity, path in ((other_pi, "/metrics"), (pi, "/metrics"), (other_pi, "/health")):
        rejection = fetch_metrics(
            client_identity.create_ssl_context(server=False), port, DEVICE_NAME, path
        )
        assert (rejection.status_code, "wordfleet_" in rejection.text) == (403, False)


def test_untrusted_peers_are_rejected_and_hold_no_connection_slot(
    authority, start_exporter, tmp_path
):
    pi = authority.issue_device_identity("pi")
    port = start_exporter(pi)
    foreign_context = (
        CertificateAuthority(tmp_path / "another fleet")
        .issue_aggregator_identity()
        .create_ssl_context(server=False)
    )
    foreign_context.load_verify_locations(pi.ca_certificate_file)
    for context in [
        foreign_context,
        ssl.create_default_context(cafile=pi.ca_certificate_file),
    ] * 10:
        with pytest.raises((httpx.TransportError, ssl.SSLError)):
            fetch_metrics(context, port, DEVICE_NAME)
    with socket.create_connection(("127.0.0.1", port)):  # An idle connection.
        assert health.check_exporter(pi, port)["healthy"]


def test_health_fails_without_an_exporter(authority):
    result = health.check_exporter(authority.issue_device_identity("pi"), find_free_port())
    assert not result["healthy"]
    assert "doesn't respond" in result["reason"]


def test_missing_keys_and_port_in_use_give_a_one_line_error(authority, start_exporter, tmp_path):
    pi = authority.issue_device_identity("pi")
    for keys_directory, port, expected_message in (
        (tmp_path, find_free_port(), "fleet keys"),
        (pi.directory, start_exporter(pi), "port"),
    ):
        command = [sys.executable, "-m", "wordfleet_monitoring", "exporter", "--host=127.0.0.1"]
        command += [f"--keys={keys_directory}", f"--status={tmp_path}", f"--port={port}"]
        completed_process = subprocess.run(command, capture_output=True, text=True)
        assert (completed_process.returncode, completed_process.stderr.count("\n")) == (1, 1)
        assert expected_message in completed_process.stderr


def test_exporter_imports_no_heavy_library():
    code = "import sys, wordfleet_monitoring.__main__, wordfleet_monitoring.exporter, "
    code += "wordfleet_monitoring.hardware.emulated; print(*sys.modules)"
    imported_modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not imported_modules & {"numpy", "typer", "rich", "pydantic", "cryptography", "flwr"}
