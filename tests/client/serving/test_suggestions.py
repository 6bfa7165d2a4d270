"""Tests of the suggestion service and its HTTP server."""

import json
import shutil
import socket
import subprocess
from contextlib import suppress
from dataclasses import replace
from http.client import HTTPConnection
from urllib.parse import quote

import psutil
import pytest

from tests.support import COMMAND, find_free_port, wait_until
from wordfleet.data.vocabulary import Vocabulary
from wordfleet.model.artifact import Model
from wordfleet.tls.certificate_authority import CertificateAuthority
from wordfleet_client.data.dataset_loader import DatasetLoader
from wordfleet_client.serving.http_server import serve_suggestions
from wordfleet_client.serving.suggestions import SuggestionService
from wordfleet_client.status import StatusReporter


def serve_all_users(port, handler):
    return serve_suggestions(port, handler, handler, lambda _: True)


def send_request(port, path="/suggest", body=None, **headers):
    connection = HTTPConnection("127.0.0.1", port, timeout=30)
    connection.request("GET" if body is None else "POST", path, body, headers)
    with connection.getresponse() as response:
        return response.status, json.load(response)


def request_suggestions(port, text):
    return send_request(port, f"/suggest?text={quote(text)}")[1]["suggestions"]


@pytest.fixture(scope="module")
def echo_port():
    with serve_all_users(port := find_free_port(), lambda text, k: {"text": text, "k": k}):
        yield port


def test_service_reloads_changed_model_and_text(trained_run, tmp_path):
    (text_directory := tmp_path / "text").mkdir()
    (text_directory / "a.txt").write_text("We met Priya\n")
    loader = DatasetLoader(text_directory, tmp_path / "cache", StatusReporter().status)
    models = [model := replace(Model.load(trained_run[0]), encoded_word_list=b"")]
    service = SuggestionService(lambda: models[-1], loader)
    with serve_all_users(port := find_free_port(), service.handle_request):
        assert request_suggestions(port, "The sailor walked to the ")[0] == "harbor"
        assert request_suggestions(port, "and pr") == ["Priya"]

        (text_directory / "b.txt").write_text("We met Zoltan\n")
        assert wait_until(lambda: request_suggestions(port, "and z"), 10) == ["Zoltan"]
        models.append(replace(model, round_number=77, weights=model.weights * 0))
        assert send_request(port, "/suggest?text=")[1]["round"] == 77
        assert request_suggestions(port, "The sailor walked to the ")[0] != "harbor"
        assert request_suggestions(port, "and z") == ["Zoltan"]

        renamed_spellings = [
            word.replace("harbor", "zharbor") for word in model.vocabulary.spellings
        ]
        models.append(replace(model, vocabulary=Vocabulary(renamed_spellings)))
        assert set(request_suggestions(port, "and z")) == {"Zoltan", "zharbor"}
        (text_directory / "a.txt").unlink()
        wait_until(lambda: not request_suggestions(port, "and pr"), 10)
        shutil.rmtree(text_directory)
        wait_until(lambda: request_suggestions(port, "and z") == ["zharbor"], 10)


def test_device_suggests_owners_words_while_aggregator_is_unreachable(tmp_path):
    rows = [{"user": "Ann", "text": "We met Priya"}, {"user": "Bob", "text": "We met Prospero"}]
    (text_path := tmp_path / "chat.jsonl").write_text("\n".join(map(json.dumps, rows)))
    keys, port = (
        CertificateAuthority(tmp_path / "keys").issue_device_identity("pi").directory,
        find_free_port(),
    )

    def try_request():
        with suppress(ConnectionRefusedError):
            return request_suggestions(port, "and pri")

    with socket.socket() as unreachable_socket:
        unreachable_socket.bind(("127.0.0.1", 0))
        options = [
            "--aggregator",
            f"127.0.0.1:{unreachable_socket.getsockname()[1]}",
            "--keys",
            keys,
        ]
        options += [
            "--text",
            text_path,
            "--state",
            tmp_path,
            "--owner",
            "Ann",
            "--suggest-port",
            port,
        ]
        with subprocess.Popen([*COMMAND, "device", *map(str, options)]) as device:
            try:
                assert "Priya" in wait_until(try_request)
                assert "Prospero" not in request_suggestions(port, "and prospe")
                assert "you" in request_suggestions(port, "thank ")
            finally:
                device.terminate()
    assert device.returncode == 0


def test_get_and_post_give_the_same_response(echo_port):
    expected = 200, {"text": "Grüße & ", "k": 5}
    assert send_request(echo_port, "/suggest?text=Gr%C3%BC%C3%9Fe+%26+&k=5") == expected
    assert (
        send_request(echo_port, body=json.dumps(expected[1]), Host=f"localhost:{echo_port}")
        == expected
    )


def test_query_accepts_raw_utf8(echo_port):
    with (
        socket.create_connection(("127.0.0.1", echo_port)) as connection,
        connection.makefile("rb") as response_file,
    ):
        connection.sendall(
            "GET /suggest?text=voilà+хорошо HTTP/1.0\r\nHost: localhost\r\n\r\n".encode()
        )
        assert json.loads(response_file.readlines()[-1])["text"] == "voilà хорошо"


def test_server_listens_on_loopback_only(echo_port):
    listening_addresses = [
        connection.laddr
        for connection in psutil.Process().net_connections()
        if connection.status == "LISTEN"
    ]
    assert [ip for ip, port in listening_addresses if port == echo_port] == ["127.0.0.1"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.rebound.example"},
        {"Origin": "https://page.example"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_request_from_a_web_page_is_forbidden(echo_port, headers):
    assert send_request(echo_port, "/suggest?text=a", **headers)[0] == 403


@pytest.mark.parametrize(
    ("path", "body", "headers", "status", "cause"),
    [
        ("/", None, {}, 404, "/suggest"),
        ("/suggest", None, {}, 400, "text"),
        ("/suggest?text=a&k=101", None, {}, 400, "k"),
        ("/suggest", "[" * 5000, {}, 400, "JSON"),
        ("/suggest", "", {"Content-Length": "999999999"}, 413, "bytes"),
        ("/suggest", "", {"Content-Length": "-1"}, 411, "Content-Length"),
    ],
    ids=range(6),
)
def test_invalid_request_gets_status_and_cause(echo_port, path, body, headers, status, cause):
    response = send_request(echo_port, path, body, **headers)
    assert response[0] == status
    assert cause in response[1]["error"]


def test_port_in_use_is_logged_and_does_not_raise(caplog):
    with (
        socket.create_server(("127.0.0.1", 0)) as bound_socket,
        serve_all_users(bound_socket.getsockname()[1], dict),
    ):
        assert "--suggest-port" in caplog.text
