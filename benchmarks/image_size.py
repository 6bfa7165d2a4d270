"""Compares the size that the client image adds to its base with that of Flower and TensorFlow.

python -m benchmarks.image_size [arm64|amd64]
"""

import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from uuid import uuid4

from wordfleet_deploy.containers import build_context

_MACHINE_BY_ARCHITECTURE = {"arm64": "aarch64", "amd64": "x86_64"}


def measure_client_image_bytes(architecture: str, temporary_directory: Path) -> int:
    build_context.write_build_context("client", temporary_directory)
    sizes = []
    for target_options in ([], ["--target=base"]):
        tag = f"wordfleet-benchmark:{uuid4().hex}"
        command = build_context.create_build_command(
            "client", temporary_directory, f"linux/{architecture}", tag
        )
        subprocess.run([*command, *target_options], check=True, stdout=sys.stderr)
        history_command = ["docker", "history", "--human=false", "--format={{.Size}}", tag]
        sizes.append(sum(map(int, subprocess.check_output(history_command).split())))
        subprocess.run(["docker", "rmi", tag], check=True, stdout=sys.stderr)
    return sizes[0] - sizes[1]


def measure_flower_tensorflow_bytes(architecture: str, temporary_directory: Path) -> int:
    """Exclude bytecode. The client image's size includes it, so this favors the peer."""
    subprocess.run(
        [
            *(sys.executable, "-m", "uv", "pip", "install", "--target", temporary_directory),
            *("--python-version=3.14", "--only-binary=:all:"),
            f"--python-platform={_MACHINE_BY_ARCHITECTURE[architecture]}-manylinux_2_40",
            *(f"{package}=={version(package)}" for package in ("flwr", "tensorflow")),
        ],
        check=True,
    )
    return sum(path.lstat().st_size for path in temporary_directory.rglob("*") if not path.is_dir())


def main(architecture: str = "arm64") -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        client_bytes = measure_client_image_bytes(
            architecture, Path(temporary_directory, "context")
        )
        peer_bytes = measure_flower_tensorflow_bytes(
            architecture, Path(temporary_directory, "libraries")
        )
    print(f"Added to the base image on linux/{architecture}")
    print(f"  wordfleet's client      {client_bytes / 1e6:6.0f} MB")
    print(f"  Flower with TensorFlow  {peer_bytes / 1e6:6.0f} MB")
    print(f"  ratio                   1/{peer_bytes / client_bytes:.1f} (the goal is 1/5 or less)")


if __name__ == "__main__":
    main(*sys.argv[1:])
