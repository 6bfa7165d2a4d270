"""The `compose` commands reach the daemon of the user's current Docker context."""

import json
import os
import shutil
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support import require_programs
from tests.support.docker_images import require_docker, run_docker
from wordfleet import WordfleetError
from wordfleet_deploy.compose.engine import connect_client, resolve_endpoint


class VersionHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"ApiVersion": "1.44", "Version": self.path}).encode())


@pytest.fixture(autouse=True)
def isolate_docker_config(tmp_path, monkeypatch):
    require_programs("docker")
    for name in [name for name in os.environ if name.startswith("DOCKER_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "config"))


def test_endpoint_follows_the_clis_precedence(tmp_path, monkeypatch):
    hosts = {"first": f"unix://{tmp_path}/first.sock", "second": "ssh://ann@pi.invalid:2222"}
    for name, host in hosts.items():
        run_docker("context", "create", name, f"--docker=host={host}")
    monkeypatch.setenv("DOCKER_CONTEXT", "second")  # There is no config.json yet.
    assert resolve_endpoint() == {"base_url": hosts["second"]}
    monkeypatch.delenv("DOCKER_CONTEXT")
    run_docker("context", "use", "first")
    assert resolve_endpoint() == {"base_url": hosts["first"]}
    with pytest.raises(WordfleetError, match="docker version"), connect_client():
        pass
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/third.sock")
    assert resolve_endpoint() == {"base_url": f"unix://{tmp_path}/third.sock"}
    monkeypatch.delenv("DOCKER_HOST")
    monkeypatch.setenv("DOCKER_CONTEXT", "misspelt")
    with pytest.raises(WordfleetError, match="misspelt"):
        resolve_endpoint()


def test_ssh_context_uses_the_port_in_ssh_config(tmp_path, monkeypatch):
    require_programs("ssh")
    require_docker()
    expected_version = run_docker("version", "--format={{.Server.Version}}")
    (tmp_path / "ssh_config").write_text("Host builder\n  Port 2222\n")
    # A mock ssh: it resolves the configuration with the real one, and relays to the local daemon.
    (tmp_path / "ssh").write_text(f"""#!/bin/sh
        [ "$1" != -G ] || exec {shutil.which("ssh")} -F {tmp_path}/ssh_config "$@"
        echo "$@" > {tmp_path}/arguments
        exec docker --context default system dial-stdio
    """)
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    run_docker("context", "create", "remote", "--docker=host=ssh://ann@builder")
    monkeypatch.setenv("DOCKER_CONTEXT", "remote")
    with connect_client() as client:
        assert client.version()["Version"] == expected_version
    assert (tmp_path / "arguments").read_text().startswith("-l ann -p 2222 -- builder")


@pytest.mark.parametrize("mutual_tls", [False, True])
def test_tls_context_uses_its_own_certificates(tmp_path, monkeypatch, mutual_tls):
    require_programs("openssl")
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    command = ["openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj", "/CN=daemon"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.load_cert_chain(certificate, key)
    tls.verify_mode = ssl.CERT_REQUIRED if mutual_tls else ssl.CERT_NONE
    with HTTPServer(("127.0.0.1", 0), VersionHandler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        endpoint = f"host=tcp://127.0.0.1:{server.server_port},ca={certificate}"
        endpoint += f",cert={certificate},key={key}" * mutual_tls
        run_docker("context", "create", "remote", f"--docker={endpoint}")
        monkeypatch.setenv("DOCKER_CONTEXT", "remote")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "unrelated.pem"))
        threading.Thread(target=server.serve_forever).start()
        try:
            with connect_client() as client:
                assert client.version()["Version"] == "/v1.44/version"
        finally:
            server.shutdown()
