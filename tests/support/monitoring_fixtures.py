"""Fixtures for tests that start an exporter."""

import threading
from contextlib import ExitStack

import pytest

from wordfleet.tls.certificate_authority import CertificateAuthority
from wordfleet_monitoring.exporter import Exporter
from wordfleet_monitoring.hardware.board import Board
from wordfleet_monitoring.hardware.vcgencmd import Vcgencmd
from wordfleet_monitoring.http_server import MetricsServer


@pytest.fixture
def authority(tmp_path):
    return CertificateAuthority(tmp_path / "keys")


@pytest.fixture
def sensorless_board(tmp_path):
    """A machine with no vcgencmd and no sensors, until a test writes their files."""
    return Board(
        tmp_path,
        vcgencmd=Vcgencmd([str(tmp_path / "vcgencmd")]),
        thermal_zone=tmp_path / "temp",
        hwmon=tmp_path / "hwmon",
        wireless=tmp_path / "wireless",
    )


@pytest.fixture
def start_exporter(sensorless_board):
    """A function that starts an exporter with `identity` and returns its port."""
    with ExitStack() as stack:

        def start_server(identity, host="127.0.0.1", port=0):
            server = stack.enter_context(
                MetricsServer(Exporter(sensorless_board), identity, host, port)
            )
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return server.server_address[1]

        yield start_server
