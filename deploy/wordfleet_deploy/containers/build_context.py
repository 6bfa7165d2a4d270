"""The image build context, which has a checkout's layout even when a wheel is installed."""

import os
import shutil
from importlib.resources import files as package_files
from pathlib import Path
from typing import Literal

Role = Literal["client", "server"]

_PACKAGES = {
    "core": "wordfleet",
    "client": "wordfleet_client",
    "server": "wordfleet_server",
    "monitoring": "wordfleet_monitoring",
    "deploy": "wordfleet_deploy",
}
_CLIENT_COMPONENTS = ("core", "client", "monitoring")
_BUILD_SCRIPT = "deploy/wordfleet_deploy/containers/build.sh"
_BASE_IMAGE_VARIABLES = ("WORDFLEET_PYTHON_IMAGE", "WORDFLEET_BUILDER_IMAGE")
# A wheel bundles the checkout's top-level files here.
_BUNDLED_DIRECTORY = Path(__file__).with_name("project")
PROJECT_DIRECTORY = _BUNDLED_DIRECTORY if _BUNDLED_DIRECTORY.is_dir() else Path(__file__).parents[3]


def list_context_files(role: Role) -> dict[str, Path]:
    """Return the context's files, sorted by relative name: only code and build inputs."""
    names = (".dockerignore", "pyproject.toml", "uv.lock", f"{role}/Dockerfile")
    paths_by_name = {name: PROJECT_DIRECTORY / name for name in names}
    paths_by_name[_BUILD_SCRIPT] = Path(__file__).with_name("build.sh")
    for component in _CLIENT_COMPONENTS if role == "client" else _PACKAGES:
        package = _PACKAGES[component]
        package_directory = Path(str(package_files(package)))
        for path in package_directory.rglob("*"):
            relative_path = path.relative_to(package_directory)
            is_hidden = any(name.startswith((".", "__pycache__")) for name in relative_path.parts)
            if path.is_file() and not is_hidden and _BUNDLED_DIRECTORY not in path.parents:
                paths_by_name[f"{component}/{package}/{relative_path.as_posix()}"] = path
    return dict(sorted(paths_by_name.items()))


def write_build_context(role: Role, directory: Path) -> None:
    for name, path in list_context_files(role).items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, directory / name)


def get_base_image_arguments() -> dict[str, str]:
    """Return the build arguments that override the base images, from the environment."""
    return {name: image for name in _BASE_IMAGE_VARIABLES if (image := os.environ.get(name))}


def create_build_command(role: Role, directory: Path, platform: str, tag: str) -> list[str]:
    """Return the command that builds `directory` for `platform` into the local Docker engine."""
    return [
        *("docker", "buildx", "build", "--load", "--platform", platform, "--tag", tag),
        *(f"--build-arg={name}={image}" for name, image in get_base_image_arguments().items()),
        *("--file", str(directory / role / "Dockerfile"), str(directory)),
    ]
