"""Sending images from the local Docker to both of a host's image stores."""

import json
import os
import tarfile
from io import BytesIO

import pytest

from tests.support.docker_images import require_docker, run_docker
from tests.support.fleet_project import connect_host
from tests.support.ssh_hosts import VirtualHost, VirtualNetwork
from wordfleet.errors import WordfleetError
from wordfleet_deploy.images import transfer
from wordfleet_deploy.images.archive import ImageArchive
from wordfleet_deploy.images.builder import ImageBuilder
from wordfleet_deploy.images.layer_cache import LayerCache
from wordfleet_deploy.progress import ProgressDisplay
from wordfleet_deploy.remote.scripts import system

# Mimics Docker 29 with an ARM64 image that was pulled on x86.
_FAKE_DOCKER_SCRIPT = """#!/bin/sh
case "$*" in
    *inspect*--platform=linux/arm64*) echo sha256:aaa linux/arm64;;
    *inspect*--platform*) exit 1;;
    *inspect*) echo sha256:bbb /;;
    save*) echo "$*";;
esac
"""


@pytest.mark.parametrize("containerd", [False, True])
def test_image_is_sent_only_to_a_host_of_its_platform(tmp_path, containerd):
    require_docker()
    (tmp_path / "Dockerfile").write_text("FROM scratch\nCOPY Dockerfile /\n")
    with VirtualNetwork() as network:
        host, image = (
            VirtualHost(network, "a", containerd=containerd),
            f"wordfleet/{network.name}:1",
        )
        run_docker(
            "buildx", "build", "--load", "--platform=linux/riscv64", "--tag", image, tmp_path
        )
        network.exit_stack.callback(run_docker, "rmi", image)
        with connect_host(network) as pi:
            pi.shell.run_script(system.install_docker(pi))
            for pi.platform, expected in {"linux/arm64": [], "linux/riscv64": [image]}.items():
                transfer.send_image(
                    image, pi, LayerCache(tmp_path / "layers", ImageBuilder()), ProgressDisplay()
                )
                output = host.run_script("docker images --format '{{.Repository}}:{{.Tag}}'")
                assert output.split() == expected


def test_platform_is_selected_from_a_multi_platform_image(tmp_path, monkeypatch):
    (tmp_path / "docker").write_text(_FAKE_DOCKER_SCRIPT)
    (tmp_path / "docker").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    builder = ImageBuilder()
    assert not builder.find_image("mine:1", "linux/amd64")
    assert (
        builder.tag_custom_image("client", "linux/arm64", "mine:1")
        == "wordfleet-release-client:aaa"
    )
    builder.save_image(builder.find_image("mine:1", "linux/arm64"), saved_image := BytesIO())
    assert saved_image.getvalue() == b"save --platform=linux/arm64 mine:1\n"


def test_unreachable_docker_is_not_reported_as_a_missing_image(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    with pytest.raises(WordfleetError, match="Docker doesn't respond"):
        ImageBuilder().tag_custom_image("client", "linux/arm64", "mine:1")


@pytest.mark.parametrize(
    ("image", "expected_name"),
    [
        ("grafana:12.0", "docker.io/library/grafana:12.0"),
        ("prom/prometheus:v3", "docker.io/prom/prometheus:v3"),
        ("mirror.example/grafana:12", "mirror.example/grafana:12"),
        ("localhost/grafana:12", "localhost/grafana:12"),
    ],
)
def test_archive_has_the_fully_qualified_image_name(image, expected_name):
    with tarfile.open(
        fileobj=BytesIO(b"".join(ImageArchive(image, b"{}", []).stream_tar([])))
    ) as archive:
        (entry,) = json.load(archive.extractfile("index.json"))["manifests"]
    assert entry["annotations"]["io.containerd.image.name"] == expected_name
