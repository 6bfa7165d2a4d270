"""The override file that changes the number of Pis, or their boards."""

import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from wordfleet.errors import WordfleetError
from wordfleet.storage.files import write_atomically
from wordfleet_deploy.compose import project
from wordfleet_deploy.compose.boards import BoardProfile
from wordfleet_deploy.containers.services import load_compose_file, load_service_definition

_HEADING = "# Written by `wordfleet compose override`. To change or undo it, run that again.\n"
_COMMITTED = 3


class _Removed:
    """Compose's `!reset`, which takes a service of the main file away."""


class _Dumper(yaml.SafeDumper):
    pass


_Dumper.add_representer(_Removed, lambda dumper, _: dumper.represent_scalar("!reset", "null"))


def write_override_file(pi_count: int, boards: Sequence[BoardProfile], secure_only: bool) -> Path:
    """The Pis take `boards` in turn."""
    path = project.find_project_directory() / "docker-compose.override.yml"
    if path.exists() and not path.read_bytes().startswith(_HEADING.strip().encode()):
        raise WordfleetError(f"{path} is your own file. Move it away, then try again.")
    project.remove_surplus_pis(pi_count)
    text = yaml.dump(_override(pi_count, boards, secure_only), Dumper=_Dumper, sort_keys=False)
    write_atomically(path, (_HEADING + text).encode())
    return path


def _override(pis: int, boards: Sequence[BoardProfile], secure_only: bool) -> dict[str, Any]:
    main = load_compose_file()
    setup: dict[str, Any] = {"environment": {"WORDFLEET_PIS": pis}, "volumes": []}
    services: dict[str, Any] = {"setup": setup}
    volumes: dict[str, Any] = {}
    for number in range(_COMMITTED + 1, pis + 1):
        services |= _like_the_last(main["services"], number)
        volumes |= _like_the_last(main["volumes"], number)
        setup["volumes"] += [f"pi{number}-{v}:/fleet/pi{number}-{v}" for v in ("keys", "text")]
    for number in range(pis + 1, _COMMITTED + 1):
        services |= {name: _Removed() for name in _like_the_last(main["services"], number)}
    for number, board in zip(range(1, pis + 1), itertools.cycle(boards), strict=False):
        services.setdefault(f"pi{number}", {}).update(board.trainer_limits)
        services.setdefault(f"pi{number}-exporter", {}).update(board.exporter_limits)
    for number in range(1, pis + 1) if secure_only else ():
        command = [*load_service_definition("trainer")["command"], "--secure-only"]
        services.setdefault(f"pi{number}", {})["command"] = command
    return {"services": services, "volumes": volumes}


def _like_the_last(section: dict[str, Any], number: int) -> dict[str, Any]:
    """The main file's entries for its last Pi, renamed for another."""
    last = f"pi{_COMMITTED}"
    entries = {name: entry for name, entry in section.items() if name.startswith(last)}
    return dict(json.loads(json.dumps(entries).replace(last, f"pi{number}")))
