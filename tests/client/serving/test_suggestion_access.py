"""Only the text's owner and root get personal suggestions."""

import json
import os
import socket
import subprocess
import threading
from contextlib import ExitStack, suppress

import pytest

from tests.client.data.test_deleted_text import run_process
from tests.client.serving.test_suggestions import request_suggestions, send_request
from tests.support import find_free_port, require_programs, skip_or_fail, wait_until
from wordfleet.tls.certificate_authority import CertificateAuthority
from wordfleet_client.serving import peer_identity
from wordfleet_client.serving.http_server import serve_suggestions
from wordfleet_client.serving.suggestions import is_text_owner

OWNER_UID, OTHER_UID, NOBODY_UID = 4101, 4102, 65534


@pytest.fixture
def require_root():
    if os.geteuid():
        skip_or_fail("acting as a second user needs root")


def connect_as(uid, port, host="127.0.0.1"):
    """A socket belongs to the effective uid that created it."""
    os.seteuid(uid)
    try:
        connection = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    finally:
        os.seteuid(0)
    connection.connect((host, port))
    return connection


@pytest.mark.usefixtures("require_root")
def test_device_gives_personal_words_to_owner_and_root_only(tmp_path):
    require_programs("curl")
    (text_path := tmp_path / "notes.txt").write_text("The wifi password is zebrafinch\n")
    os.chown(text_path, OWNER_UID, OWNER_UID)
    keys, port = (
        CertificateAuthority(tmp_path / "keys").issue_device_identity("pi").directory,
        find_free_port(),
    )

    def request_as(uid, prefix):
        command = ["curl", "-q", "-s", "--noproxy", "*", f"http://127.0.0.1:{port}/suggest"]
        command += ["-d", json.dumps({"text": prefix, "k": 100})]
        return json.loads(subprocess.check_output(command, user=uid, cwd="/"))["suggestions"]

    def is_ready():
        with suppress(ConnectionRefusedError):
            return "zebrafinch" in request_suggestions(port, "is ze")

    options = [
        f"--keys={keys}",
        f"--text={text_path}",
        f"--state={tmp_path}",
        f"--suggest-port={port}",
    ]
    with run_process("device", f"--aggregator=127.0.0.1:{find_free_port()}", *options):
        wait_until(is_ready)
        with ExitStack() as stack:
            for uid in [OTHER_UID] * 300 + [OWNER_UID] * 16:
                stack.enter_context(connect_as(uid, port))
            assert "zebrafinch" in request_as(OWNER_UID, "is ze")
        for uid in (OTHER_UID, NOBODY_UID):
            assert "zebrafinch" not in request_as(uid, "is zebraf")
            suggestions = request_as(uid, "The wifi password is ")
            assert "the" in suggestions
            assert "zebrafinch" not in suggestions
        text_path.write_text("The wifi password is woodpecker\n")
        wait_until(lambda: "zebrafinch" not in request_as(OWNER_UID, "is zebraf"), 30)


@pytest.mark.usefixtures("require_root")
def test_busy_connections_of_other_users_do_not_block_the_owner():
    entered_semaphore, release_event = threading.Semaphore(0), threading.Event()

    def block_request(*_):
        entered_semaphore.release()
        release_event.wait()
        return {}

    port = find_free_port()
    server = serve_suggestions(
        port, lambda *_: {"owner": True}, block_request, lambda uid: uid == 0
    )
    with server, ExitStack() as stack:
        stack.callback(release_event.set)
        for _ in range(16):
            connection = stack.enter_context(connect_as(OTHER_UID, port))
            connection.sendall(b"GET /suggest?text=a HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert entered_semaphore.acquire(timeout=30)
        assert stack.enter_context(connect_as(OTHER_UID, port)).recv(1) == b""
        assert send_request(port, "/suggest?text=a") == (200, {"owner": True})


@pytest.mark.usefixtures("require_root")
@pytest.mark.parametrize("host", ["127.0.0.1", "::ffff:127.0.0.1"])
@pytest.mark.parametrize("lookup", [peer_identity.query_sock_diag, peer_identity.search_proc_net])
def test_peer_uid_is_known_only_while_its_socket_is_open(lookup, host):
    with socket.create_server(("127.0.0.1", 0)) as server:
        try:
            client = connect_as(OTHER_UID, server.getsockname()[1], host)
        except OSError as error:
            skip_or_fail(f"cannot connect to {host}: {error}")
        with client, server.accept()[0] as accepted_connection:
            addresses = accepted_connection.getpeername(), accepted_connection.getsockname()
            assert lookup(*addresses) == OTHER_UID
            client.shutdown(socket.SHUT_WR)
            assert lookup(*addresses) == OTHER_UID
            client.close()
            assert lookup(*addresses) is None
            assert peer_identity.get_peer_uid(accepted_connection) is None


def test_unknown_uid_and_nobody_are_never_the_owner(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: NOBODY_UID)
    assert [is_text_owner(uid, tmp_path) for uid in (None, NOBODY_UID, 0)] == [False, False, True]
