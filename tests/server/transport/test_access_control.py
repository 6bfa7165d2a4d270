"""Authentication and size limits on the fleet's ports."""

import socket
import ssl
import threading
from contextlib import contextmanager, suppress

import httpx
import pytest
from flwr.proto import fleet_pb2
from flwr.supercore.protobuf.translation import PROTOBUF_REQUEST_TYPES
from prometheus_client import CollectorRegistry, Gauge

from tests.server.transport.test_grid import open_connection, pull_request, send_request
from wordfleet.protocol.version import PROTOCOL_VERSION, VERSION_HEADER
from wordfleet.tls.certificate_authority import CertificateAuthority
from wordfleet_client.transport import ConnectionRejectedError
from wordfleet_monitoring.http_server import MetricsServer
from wordfleet_server.transport.grid import FleetGrid

FLOWER_PATHS = sorted(path for _, path in PROTOBUF_REQUEST_TYPES)
VERSION_HEADERS = {VERSION_HEADER: PROTOCOL_VERSION}
PUSH_PATH, PULL_PATH = "/v1/fleet/push-messages", "/v1/fleet/pull-messages"


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    authority = CertificateAuthority(tmp_path_factory.mktemp("fleet"))
    authority.issue_device_identity("pi")
    return authority


@pytest.fixture(params=["devices' port", "aggregator's metrics", "a Pi's metrics"])
def port(request, authority, fleet_grid):
    if request.param == "devices' port":
        yield fleet_grid.port
        return
    identity = (
        authority.issue_device_identity("pi")
        if "Pi" in request.param
        else authority.issue_aggregator_identity()
    )
    Gauge("secret", "", registry=(registry := CollectorRegistry()))
    with MetricsServer(registry, identity, "127.0.0.1", 0) as endpoint:
        threading.Thread(target=endpoint.serve_forever, args=(0.01,)).start()
        yield endpoint.server_address[1]
        endpoint.shutdown()


def disable_verification(context):
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


@contextmanager
def open_socket(port, context):
    tcp_socket = socket.create_connection(("127.0.0.1", port), timeout=10)
    with (
        tcp_socket,
        disable_verification(context).wrap_socket(tcp_socket)
        if context
        else tcp_socket as connection,
    ):
        yield connection


def send_raw_request(port, context, request):
    """Return the full response. If the server waits for more input, the timeout fails the test."""
    response = b""
    with suppress(ssl.SSLError, ConnectionError), open_socket(port, context) as connection:
        connection.sendall(request)
        while chunk := connection.recv(4096):
            response += chunk
    return response


def format_request_head(path, headers, method="POST"):
    lines = [
        f"{method} {path} HTTP/1.1",
        "host: x",
        *(f"{name}: {value}" for name, value in headers.items()),
    ]
    return "\r\n".join([*lines, "", ""]).encode()


def test_request_without_fleet_certificate_gets_no_response(port, authority, tmp_path):
    request = format_request_head("/metrics", {"connection": "close"}, "GET")
    assert send_raw_request(
        port, authority.issue_scraper_identity().create_ssl_context(server=False), request
    ).startswith(b"HTTP/1.1")
    other_authority = CertificateAuthority(tmp_path)
    foreign_contexts = [
        identity.create_ssl_context(server=False)
        for identity in (
            other_authority.issue_aggregator_identity(),
            other_authority.issue_scraper_identity(),
        )
    ]
    for context in (None, ssl.create_default_context(), *foreign_contexts):
        assert b"HTTP" not in send_raw_request(port, context, request)


def test_oversized_headers_close_connection(port, authority):
    with open_socket(
        port, authority.issue_device_identity("pi").create_ssl_context(server=False)
    ) as connection:
        connection.sendall(b"GET /metrics HTTP/1.1\r\nlong: ")
        with pytest.raises((ssl.SSLError, ConnectionError)):  # noqa: PT012
            for _ in range(64):
                connection.sendall(b"x" * (1 << 20))


def test_scraper_key_is_rejected_on_every_flower_path_before_body_is_read(fleet_grid, authority):
    context = authority.issue_scraper_identity().create_ssl_context(server=False)
    assert {PUSH_PATH, PULL_PATH} < set(FLOWER_PATHS)
    for path in FLOWER_PATHS:
        response = send_raw_request(
            fleet_grid.port, context, format_request_head(path, {"content-length": 100})
        )
        assert response[9:12] in {b"403", b"404"}
        assert response.endswith(b"\r\n\r\n")
    assert not fleet_grid.get_node_ids()


def test_certificate_identifies_device_whatever_key_it_claims(fleet_grid, authority):
    claimed_key = authority.issue_aggregator_identity().read_allowlist()["pi"]
    request = fleet_pb2.ActivateNodeRequest(public_key=claimed_key)
    with (
        open_connection(fleet_grid, authority.issue_scraper_identity()) as connection,
        pytest.raises(httpx.HTTPStatusError, match="403"),
    ):
        connection.ActivateNode(request)
    assert not fleet_grid.get_node_ids()

    other_identity = authority.issue_device_identity("other")
    fleet_grid.set_allowlist(authority.issue_aggregator_identity().read_allowlist())
    with open_connection(fleet_grid, other_identity) as connection:
        connection.ActivateNode(request)
        assert [node.name for node in fleet_grid.get_nodes()] == ["other"]


def test_scraper_cannot_impersonate_aggregator(authority):
    scraper = authority.issue_scraper_identity()
    scraper.allowlist_file.write_bytes(
        authority.issue_aggregator_identity().allowlist_file.read_bytes()
    )
    with (
        FleetGrid(scraper, "127.0.0.1", 0) as grid,
        open_connection(grid, authority.issue_device_identity("pi")) as pi,
        pytest.raises(ConnectionRejectedError, match="not this fleet's aggregator"),
    ):
        pi.activate_node()


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        (PUSH_PATH, {"content-length": 17 << 20}, b"413"),
        (PULL_PATH, {"content-length": 5000}, b"413"),
        (PUSH_PATH, {"transfer-encoding": "chunked"}, b"411"),
    ],
)
def test_oversized_request_is_rejected_before_its_body_is_sent(
    fleet_grid, authority, path, headers, status
):
    pi = authority.issue_device_identity("pi")
    request = format_request_head(path, VERSION_HEADERS | headers)
    assert (
        send_raw_request(fleet_grid.port, pi.create_ssl_context(server=False), request)[9:12]
        == status
    )


def test_accepted_socket_uses_tcp_keepalive(fleet_grid, authority):
    with open_connection(fleet_grid, authority.issue_device_identity("pi")) as connection:
        connection.activate_node()
        (server_connection,) = fleet_grid._server.server_state.connections
        server_socket = server_connection.transport.get_extra_info("socket")
        assert server_socket.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)


def test_oversized_reply_fails_its_request_immediately(fleet_grid, authority):
    pi = authority.issue_device_identity("pi")
    with open_connection(fleet_grid, pi) as connection:
        node = connection.activate_node()
        with send_request(fleet_grid, node) as replies:
            pull_request(connection, node)
            request = format_request_head(PUSH_PATH, VERSION_HEADERS | {"content-length": 1 << 40})
            send_raw_request(fleet_grid.port, pi.create_ssl_context(server=False), request)
    assert [reply.error.reason for reply in replies] == ["oversized"]
