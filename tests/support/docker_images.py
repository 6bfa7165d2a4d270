"""Substitutes for the public base images, built without a container registry.

The packages are Debian's, except for Python: trixie has only 3.13, so it comes from conda-forge.
Each image is tagged with a hash of its inputs, and stays in the engine for the next run.
"""

import functools
import hashlib
import os
import shutil
import ssl
import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

from tests.support import require_programs, skip_or_fail

NATIVE_ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64", "arm64": "arm64"}[os.uname().machine]
_FAKE_GRAFANA_SCRIPT = Path(__file__).with_name("fake_grafana.py")

# Like python:slim, the image has pip, a shell and no bytecode. It uses this machine's CA bundle.
_PYTHON_PACKAGES = "libstdc++6,coreutils,dash,netbase,busybox"
_PYTHON_VERSION = "3.14"
_CONDA_PLATFORMS = {"amd64": "linux-64", "arm64": "linux-aarch64"}
# The python executable is statically linked, so libpython is unused.
_UNUSED_CONDA_PATTERNS = ("__pycache__", "*.a", "libpython*.so*", "conda-meta", "include", "share")
_PYTHON_DOCKERFILE = """
COPY conda /usr/local
COPY trusted.crt /etc/ssl/certs/ca-certificates.crt
ENV SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt PIP_CERT=/etc/ssl/certs/ca-certificates.crt
"""
_PROMETHEUS_DOCKERFILE = """
RUN ["busybox", "sh", "-c", "busybox --install -s /bin; mkdir /prometheus; chown 65534 /prometheus"]
USER 65534
VOLUME /prometheus
WORKDIR /prometheus
ENTRYPOINT ["/bin/prometheus"]
"""


def run_docker(*arguments, **options):
    completed_process = subprocess.run(
        ["docker", *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )
    assert completed_process.returncode == 0, (
        completed_process.stdout[-3000:] + completed_process.stderr[-6000:]
    )
    return completed_process.stdout.strip()


@functools.cache
def require_docker():
    require_programs("docker")
    for command in ("info", "compose version", "buildx version"):
        if subprocess.run(["docker", *command.split()], capture_output=True).returncode:
            skip_or_fail(f"`docker {command}` doesn't work")


def build_image_environment(architecture=NATIVE_ARCHITECTURE):
    """Return the environment variables that replace every public image with its substitute."""
    return build_base_image_environment(architecture) | {
        "WORDFLEET_PROMETHEUS_IMAGE": _build_image(
            "prometheus", _PROMETHEUS_DOCKERFILE, "prometheus,busybox"
        ),
        "WORDFLEET_GRAFANA_IMAGE": _build_grafana_image(),
    }


def build_base_image_environment(architecture=NATIVE_ARCHITECTURE):
    """Return the environment variables that select the base images of a build."""
    return {
        "WORDFLEET_PYTHON_IMAGE": _build_python_image(architecture),
        "WORDFLEET_BUILDER_IMAGE": _build_python_image(NATIVE_ARCHITECTURE),
    }


def _build_python_image(architecture):
    ca_bundle = Path(ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt")
    files, conda_packages = {"trusted.crt": ca_bundle}, (f"python={_PYTHON_VERSION}", "pip")
    return _build_image(
        "python", _PYTHON_DOCKERFILE, _PYTHON_PACKAGES, architecture, files, conda_packages
    )


def _build_grafana_image():
    dockerfile = f"""
FROM {_build_python_image(NATIVE_ARCHITECTURE)}
RUN busybox ln -s busybox /bin/wget && mkdir -m 777 /var/lib/grafana
COPY --chown=472 grafana.py /
USER 472
ENTRYPOINT ["python", "/grafana.py"]
"""
    return _build_image("grafana", dockerfile, files={"grafana.py": _FAKE_GRAFANA_SCRIPT})


def _build_image(
    name, dockerfile, packages="", architecture=NATIVE_ARCHITECTURE, files=None, conda_packages=()
):
    require_docker()
    contents = {target: path.read_bytes() for target, path in (files or {}).items()}
    inputs = (dockerfile, packages, contents, conda_packages, _UNUSED_CONDA_PATTERNS)
    digest = hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]
    tag = f"wordfleet-test-base-{name}:{architecture}-{digest}"
    with FileLock(Path(tempfile.gettempdir(), f"wordfleet-test-base-{os.getuid()}.lock")):
        if run_docker("images", "--quiet", tag):
            return tag
        with tempfile.TemporaryDirectory() as context_directory:
            if packages:
                _extract_debian_packages(
                    packages, architecture, Path(context_directory, "root.tar")
                )
                dockerfile = "FROM scratch\nADD root.tar /" + dockerfile
            if conda_packages:
                _install_conda_packages(
                    conda_packages, architecture, Path(context_directory, "conda")
                )
            for target, content in (contents | {"Dockerfile": dockerfile.encode()}).items():
                Path(context_directory, target).write_bytes(content)
            run_docker(
                "buildx",
                "build",
                "--load",
                f"--platform=linux/{architecture}",
                "-t",
                tag,
                context_directory,
            )
    return tag


def _extract_debian_packages(packages, architecture, archive_path):
    """Extract `packages` without running their scripts, so no emulator is needed."""
    require_programs("mmdebstrap")
    subprocess.run(
        [
            *("mmdebstrap", "--quiet", "--variant=extract", f"--architectures={architecture}"),
            *(f"--include=base-files,{packages}", "--skip=output/dev", "trixie", archive_path),
        ],
        check=True,
    )


def _install_conda_packages(packages, architecture, output_directory):
    """Install `packages` into `output_directory`, relocated to run from /usr/local."""
    require_programs("micromamba")
    with tempfile.TemporaryDirectory() as temporary_directory:
        prefix = Path(temporary_directory, "prefix")
        subprocess.run(
            [
                *("micromamba", "create", "--quiet", "--yes", "--no-pyc", "--channel=conda-forge"),
                *(f"--platform={_CONDA_PLATFORMS[architecture]}", f"--prefix={prefix}"),
                *("--relocate-prefix=/usr/local", *packages),
            ],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        ignore = shutil.ignore_patterns(*_UNUSED_CONDA_PATTERNS)
        shutil.copytree(prefix, output_directory, symlinks=True, ignore=ignore)


if __name__ == "__main__":
    for variable, image in build_image_environment(*sys.argv[1:]).items():
        print(f"{variable}={image}")
