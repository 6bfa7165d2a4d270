"""The contract with Flower's internals, over real sockets. Run these before upgrading Flower."""

import contextlib
import os
import ssl
import subprocess
import sys
import threading
import time
from datetime import timedelta
from types import SimpleNamespace

import httpx
import pytest
from flwr.app import ConfigRecord, Message, RecordDict
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import fleet_pb2, heartbeat_pb2
from flwr.serverapp import ServerApp

from tests.support import wait_until
from wordfleet import WordfleetError
from wordfleet.tls.certificate_authority import CertificateAuthority
from wordfleet_client.transport import AggregatorConnection, ConnectionRejectedError
from wordfleet_server.transport.grid import FleetGrid


@pytest.fixture
def authority(tmp_path):
    authority = CertificateAuthority(tmp_path / "fleet")
    authority.issue_device_identity("pi")
    return authority


def open_connection(grid, identity):
    return AggregatorConnection(f"127.0.0.1:{grid.port}", identity)


@contextlib.contextmanager
def send_request(grid, node, timeout_seconds=60):
    """Send one request from a ServerApp, and yield the list that receives its replies."""
    app, replies = ServerApp(), []

    @app.main()
    def main(grid, _):
        content = RecordDict({"packet": ConfigRecord({"request": b"ping"})})
        message = Message(content, node.node_id, "query")
        replies.extend(grid.send_and_receive([message], timeout=timeout_seconds))

    thread = threading.Thread(target=grid.run_app, args=(app,))
    thread.start()
    yield replies
    thread.join(30)
    assert not thread.is_alive()


def pull_request(connection, node):
    (proto,) = connection.PullMessages(fleet_pb2.PullMessagesRequest(node=node)).messages_list
    return message_from_proto(proto)


def push_reply(connection, node, message, payload=b"pong"):
    content = RecordDict({"packet": ConfigRecord({"response": payload})})
    reply = message_to_proto(Message(content, reply_to=message))
    connection.PushMessages(fleet_pb2.PushMessagesRequest(node=node, messages_list=[reply]))


def test_request_and_reply_are_delivered_and_removed_from_store(fleet_grid, authority):
    with open_connection(fleet_grid, authority.issue_device_identity("pi")) as connection:
        node = connection.activate_node()
        assert [info.name for info in fleet_grid.get_nodes()] == ["pi"]
        with send_request(fleet_grid, node) as replies:
            message = pull_request(connection, node)
            assert message.content["packet"]["request"] == b"ping"
            push_reply(connection, node, message)
    assert [reply.content["packet"]["response"] for reply in replies] == [b"pong"]
    assert fleet_grid.get_addresses() == {"pi": "127.0.0.1"}
    assert not fleet_grid.message_store.pending_requests
    assert not fleet_grid.message_store.replies


def test_reply_is_accepted_regardless_of_request_age(fleet_grid, authority):
    with open_connection(fleet_grid, authority.issue_device_identity("pi")) as connection:
        node = connection.activate_node()
        with send_request(fleet_grid, node) as replies:
            message = pull_request(connection, node)
            message.metadata.created_at -= (
                86_400  # Flower's other_node store expires it after 12 hours.
            )
            push_reply(connection, node, message)
    assert [reply.has_content() for reply in replies] == [True]


def test_large_reply_is_written_in_chunks(fleet_grid, authority, monkeypatch):
    sizes, send, large_payload = [], ssl.SSLSocket.send, os.urandom(5 << 20)

    def record_send(ssl_socket, data):
        sizes.append(len(data))
        return send(ssl_socket, data)

    monkeypatch.setattr(ssl.SSLSocket, "send", record_send)
    with open_connection(fleet_grid, authority.issue_device_identity("pi")) as connection:
        node = connection.activate_node()
        with send_request(fleet_grid, node) as replies:
            push_reply(connection, node, pull_request(connection, node), large_payload)
    assert replies[0].content["packet"]["response"] == large_payload
    assert max(sizes) == 64 << 10


def test_silent_device_is_offline_after_20_seconds_and_returns_as_new_client(
    fleet_grid, authority, monkeypatch
):
    clock = SimpleNamespace(monotonic=lambda: now)
    now = time.monotonic()
    monkeypatch.setattr("wordfleet_server.transport.message_store.time", clock)
    with open_connection(fleet_grid, authority.issue_device_identity("pi")) as connection:
        node = connection.activate_node()
        with send_request(fleet_grid, node) as replies:
            pull_request(connection, node)
            now += 19
            (before,) = fleet_grid.get_nodes()
            now += 2
        connection.SendNodeHeartbeat(heartbeat_pb2.SendNodeHeartbeatRequest(node=node))
        (after,) = fleet_grid.get_nodes()
    assert [reply.error.reason for reply in replies] == ["lost"]
    assert after.last_activated_at > before.last_activated_at


def test_late_reply_is_dropped(fleet_grid, authority):
    with open_connection(fleet_grid, authority.issue_device_identity("pi")) as connection:
        node = connection.activate_node()
        with send_request(fleet_grid, node, timeout_seconds=2) as replies:
            message = pull_request(connection, node)
        push_reply(connection, node, message)
    assert not replies
    assert not fleet_grid.message_store.replies


def test_duplicate_reply_is_dropped(fleet_grid, authority):
    with open_connection(fleet_grid, authority.issue_device_identity("pi")) as connection:
        node = connection.activate_node()
        with send_request(fleet_grid, node) as replies:
            message = pull_request(connection, node)
            push_reply(connection, node, message)
            push_reply(connection, node, message)
    assert len(replies) == 1
    assert not fleet_grid.message_store.replies


def test_device_is_offline_immediately_when_its_connections_close(fleet_grid, authority):
    connection = open_connection(fleet_grid, authority.issue_device_identity("pi"))
    node = connection.activate_node()
    with send_request(fleet_grid, node) as replies:
        pull_request(connection, node)
        connection.close()
        wait_until(lambda: replies, 10)  # Its heartbeat would expire in 20 s.
    assert [reply.error.reason for reply in replies] == ["lost"]
    assert not fleet_grid.get_node_ids()


def test_device_cannot_impersonate_another(authority):
    other = authority.issue_device_identity("other")
    with (
        FleetGrid(authority.issue_aggregator_identity(), "127.0.0.1", 0) as grid,
        open_connection(grid, authority.issue_device_identity("pi")) as pi,
        open_connection(grid, other) as other_device,
    ):
        node, other_node = pi.activate_node(), other_device.activate_node()
        with send_request(grid, node) as replies:
            message = pull_request(pi, node)
            for send_call in (
                lambda: pull_request(other_device, node),
                lambda: push_reply(other_device, other_node, message),
            ):
                with pytest.raises(httpx.HTTPStatusError, match="403"):
                    send_call()
            message.metadata.dst_node_id = other_node.node_id
            push_reply(
                other_device, other_node, message
            )  # With its other_node ID, to another node's request.
            message.metadata.dst_node_id = node.node_id
            push_reply(pi, node, message)
    assert [reply.metadata.src_node_id for reply in replies] == [node.node_id]


@pytest.mark.parametrize("offset_seconds", [-3 * 86_400, -600, 20, 3 * 86_400])
def test_device_with_wrong_clock_exchanges_messages(fleet_grid, authority, offset_seconds):
    script = """
import datetime, sys, time
from pathlib import Path
offset, get_time = float(sys.argv[3]), time.time

class OffsetDatetime(datetime.datetime):
    @classmethod
    def now(cls, tz=None):
        return cls.fromtimestamp(time.time(), tz)

time.time, datetime.datetime = lambda: get_time() + offset, OffsetDatetime
from flwr.app import Message
from wordfleet.tls.identity import Identity
from wordfleet_client.transport import serve_requests
echo = lambda message, _: Message(message.content, reply_to=message)
serve_requests(echo, sys.argv[1], Identity(Path(sys.argv[2])))
"""
    keys_directory = authority.issue_device_identity("pi").directory
    arguments = [f"127.0.0.1:{fleet_grid.port}", keys_directory, str(offset_seconds)]
    with subprocess.Popen([sys.executable, "-c", script, *arguments]) as process:
        try:
            (node,) = wait_until(fleet_grid.get_nodes)
            with send_request(fleet_grid, node) as replies:
                wait_until(lambda: replies)
        finally:
            process.kill()
    assert [reply.content["packet"]["request"] for reply in replies] == [b"ping"]


def test_clock_outside_certificate_validity_is_reported(tmp_path, monkeypatch):
    # Certificates that are not yet valid simulate a Pi that boots with a past date.
    monkeypatch.setattr(
        "wordfleet.tls.certificate_authority._CLOCK_SKEW_ALLOWANCE", timedelta(days=-30)
    )
    authority = CertificateAuthority(tmp_path)
    pi = authority.issue_device_identity("pi")
    with (
        FleetGrid(authority.issue_aggregator_identity(), "127.0.0.1", 0) as grid,
        open_connection(grid, pi) as connection,
        pytest.raises(ConnectionRejectedError, match=r"clock says 2\d\d\d-.* Set the clock"),
    ):
        connection.activate_node()


def test_restarted_device_is_accepted_and_its_pending_request_fails(fleet_grid, authority):
    with open_connection(fleet_grid, authority.issue_device_identity("pi")) as connection:
        node = connection.activate_node()
        with send_request(fleet_grid, node) as replies:
            pull_request(connection, node)
            assert connection.activate_node() == node
    assert [reply.has_error() for reply in replies] == [True]


def test_device_with_unknown_key_is_rejected(fleet_grid, authority):
    # Signed by the fleet's authority, but not on the aggregator's allowlist.
    with open_connection(fleet_grid, authority.issue_device_identity("new")) as connection:
        with pytest.raises(ConnectionRejectedError, match="doesn't know this device's key"):
            connection.activate_node()
        with pytest.raises(httpx.HTTPStatusError):
            connection.RegisterNode(fleet_pb2.RegisterNodeFleetRequest())
    assert not fleet_grid.get_node_ids()


def test_replaced_key_is_rejected_although_its_name_is_allowlisted(fleet_grid, authority):
    with open_connection(fleet_grid, authority.issue_device_identity("pi")) as old_connection:
        authority.revoke_device("pi")
        new_identity = authority.issue_device_identity("pi")
        fleet_grid.set_allowlist(authority.issue_aggregator_identity().read_allowlist())
        with pytest.raises(ConnectionRejectedError, match="doesn't know this device's key"):
            old_connection.activate_node()
    with open_connection(fleet_grid, new_identity) as connection:
        node = connection.activate_node()
        assert fleet_grid.get_node_ids() == [node.node_id]


def test_device_of_another_fleet_is_rejected(fleet_grid, authority, tmp_path):
    foreign_identity = CertificateAuthority(tmp_path / "other").issue_device_identity("pi")
    foreign_identity.ca_certificate_file.write_bytes(
        authority.issue_aggregator_identity().ca_certificate_file.read_bytes()
    )
    with (
        open_connection(fleet_grid, foreign_identity) as connection,
        pytest.raises((httpx.TransportError, ssl.SSLError)),
    ):
        connection.activate_node()
    assert not fleet_grid.get_node_ids()


def test_revoked_device_is_rejected_on_its_open_connection(fleet_grid, authority):
    with open_connection(fleet_grid, authority.issue_device_identity("pi")) as connection:
        node = connection.activate_node()
        fleet_grid.set_allowlist({})
        with pytest.raises(httpx.HTTPStatusError, match="403"):
            pull_request(connection, node)


@pytest.mark.parametrize("impostor", ["another fleet's aggregator", "a device of this fleet"])
def test_aggregator_with_wrong_certificate_is_rejected(authority, tmp_path, impostor):
    if impostor == "a device of this fleet":
        identity = authority.issue_device_identity("other")
    else:
        identity = CertificateAuthority(tmp_path / "other").issue_aggregator_identity()
    # Its other files are the real aggregator's.
    identity.allowlist_file.write_bytes(
        authority.issue_aggregator_identity().allowlist_file.read_bytes()
    )
    identity.ca_certificate_file.write_bytes(
        authority.issue_aggregator_identity().ca_certificate_file.read_bytes()
    )
    with (
        FleetGrid(identity, "127.0.0.1", 0) as grid,
        open_connection(grid, authority.issue_device_identity("pi")) as device,
    ):
        with pytest.raises(ConnectionRejectedError, match="not this fleet's aggregator"):
            device.activate_node()
        assert not grid.get_node_ids()


def test_flower_control_api_is_not_served(fleet_grid, authority):
    context = authority.issue_device_identity("pi").create_ssl_context(server=False)
    context.check_hostname = False
    with httpx.Client(verify=context, base_url=f"https://127.0.0.1:{fleet_grid.port}") as client:
        assert client.get("/docs").status_code == 404
        headers = {"content-type": "application/protobuf"}
        assert client.post("/v1/control/start-run", headers=headers).status_code == 404


@pytest.mark.parametrize("address", ["pi:port", "pi:99999", ":80", "a..b:80", "https://pi:80"])
def test_invalid_address_is_reported(authority, address):
    with pytest.raises(WordfleetError, match="not an address"):
        AggregatorConnection(address, authority.issue_device_identity("pi"))


def test_port_in_use_is_reported(fleet_grid, authority):
    with pytest.raises(WordfleetError, match=f"Port {fleet_grid.port} is in use"):
        FleetGrid(authority.issue_aggregator_identity(), "127.0.0.1", fleet_grid.port)


@pytest.mark.parametrize("file", ["key_file", "certificate_file", "ca_certificate_file"])
def test_corrupt_or_missing_keys_are_reported(authority, file):
    pi = authority.issue_device_identity("pi")
    getattr(pi, file).write_text("")
    with pytest.raises(WordfleetError, match=r"keys in .*pi: one is damaged"):
        AggregatorConnection("127.0.0.1:1", pi)
    getattr(pi, file).unlink()
    with pytest.raises(WordfleetError, match=r"keys in .*pi: No such file"):
        AggregatorConnection("127.0.0.1:1", pi)


@pytest.mark.parametrize("module_name", ["wordfleet_client.transport", "wordfleet_server.app"])
def test_import_disables_flower_telemetry_and_loads_no_web_or_database_layer(module_name):
    script = """
import importlib, os, sys
importlib.import_module(sys.argv[1])
from flwr.supercore import constant, telemetry
print(telemetry.FLWR_TELEMETRY_ENABLED, os.environ[constant.FLWR_DISABLE_UPDATE_CHECK])
print(*{"fastapi", "sqlalchemy"} & sys.modules.keys())
"""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("FLWR_")}
    assert (
        subprocess.check_output([sys.executable, "-c", script, module_name], env=environment)
        == b"0 1\n\n"
    )
