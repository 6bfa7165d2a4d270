"""A Docker SDK client for the user's current Docker context."""

import json
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import docker
from docker.constants import DEFAULT_DOCKER_API_VERSION
from docker.errors import DockerException
from docker.tls import TLSConfig
from docker.utils import kwargs_from_env
from requests import RequestException

from wordfleet.errors import WordfleetError


def query_cli(*arguments: str, directory: Path | None = None) -> Any:
    """Return the JSON output of a `docker` command, for what only the CLI resolves."""
    if not shutil.which("docker"):
        raise WordfleetError("Docker is not installed. Install it with its Compose plugin.")
    process = subprocess.run(
        ["docker", *arguments], cwd=directory, capture_output=True, check=False
    )
    if process.returncode:
        message = process.stderr.decode(errors="replace").removeprefix("Error: ")
        raise WordfleetError(" ".join(message.split()))
    return json.loads(process.stdout)


def resolve_endpoint() -> dict[str, Any]:
    """Return `base_url` and `tls` of the daemon that `docker compose` would use.

    The SDK's own lookup silently uses the local socket if the context is unknown or there is no
    config.json, and drops TLS from a context that has no client certificate.
    """
    (context,) = query_cli("context", "inspect")
    endpoint = context["Endpoints"]["docker"]
    if context["Name"] == "default":
        return {"base_url": endpoint["Host"], **kwargs_from_env()}
    names = (context.get("TLSMaterial") or {}).get("docker", ())
    paths = {name: str(Path(context["Storage"]["TLSPath"], "docker", name)) for name in names}
    skip_verify = endpoint.get("SkipTLSVerify", False)
    if not endpoint["Host"].startswith("tcp://") or not (paths or skip_verify):
        return {"base_url": endpoint["Host"]}
    client_cert = (paths["cert.pem"], paths["key.pem"]) if "key.pem" in paths else None
    tls = TLSConfig(client_cert, paths.get("ca.pem"), verify=not skip_verify)
    return {"base_url": endpoint["Host"], "tls": tls}


def _add_ssh_port(url: str) -> str:
    """The SDK passes `-p 22` for a URL with no port, which would override ssh's configuration."""
    parts = urlsplit(url)
    if parts.scheme != "ssh" or parts.port:
        return url
    command = ["ssh", "-G", "--", parts.netloc]
    config = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    port = re.search(r"^port (\d+)$", config, re.MULTILINE)
    return f"ssh://{parts.netloc}:{port[1]}" if port else url


@contextmanager
def connect_client() -> Iterator[docker.DockerClient]:
    """Yield a client. SDK and connection errors in the block become a `WordfleetError`."""

    def create_client(api_version: str) -> docker.DockerClient:
        # The ssh program honours all of ~/.ssh/config, as it does for the Docker CLI.
        client = docker.DockerClient(**endpoint, version=api_version, use_ssh_client=True)
        # REQUESTS_CA_BUNDLE would override the context's certificate authority.
        client.api.trust_env = "tls" not in endpoint
        return client

    try:
        endpoint = resolve_endpoint()
        endpoint["base_url"] = _add_ssh_port(endpoint["base_url"])
        with closing(create_client(DEFAULT_DOCKER_API_VERSION)) as probe:
            api_version = probe.api.version(api_version=False)["ApiVersion"]
        with closing(create_client(api_version)) as client:
            yield client
    except (DockerException, RequestException) as error:
        raise WordfleetError(
            f"A request to Docker failed: {error}. Check that `docker version` works."
        ) from error
