"""The English model that ships with the package. This directory is its run directory."""

import os
from pathlib import Path

from wordfleet.storage.files import expand_user_path

BUILT_IN = "built-in"
DIRECTORY = Path(__file__).parent


def resolve_run_path(run: str | os.PathLike[str]) -> Path:
    """Return the path of `run`, which is a run directory, a model file or `BUILT_IN`."""
    return DIRECTORY if os.fspath(run).lower() == BUILT_IN else expand_user_path(run)
