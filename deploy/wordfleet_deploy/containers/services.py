"""The Compose definitions in `services.yml`, for code that writes a Compose file."""

import os
import re
from pathlib import Path
from typing import Any

import yaml

from wordfleet_deploy.containers.build_context import PROJECT_DIRECTORY

_SERVICES_FILE = Path(__file__).with_name("services.yml")
_VARIABLE_PATTERN = re.compile(r"\$\{(\w+):-([^}]*)\}")


def load_service_definition(name: str, **overrides: Any) -> dict[str, Any]:
    """Return the service `name` with `overrides`. A variable in its image is interpolated."""
    definition: dict[str, Any] = yaml.safe_load(_SERVICES_FILE.read_text())["services"][name]
    if match := _VARIABLE_PATTERN.fullmatch(definition.get("image", "")):
        definition["image"] = os.environ.get(match[1]) or match[2]
    return definition | overrides


def load_compose_file() -> dict[str, Any]:
    """Load docker-compose.yml, which defines the status volume because only services can extend."""
    return dict(yaml.safe_load((PROJECT_DIRECTORY / "docker-compose.yml").read_text()))
