"""The error that users see, and the escaping of text for a terminal or a log."""

import json
import re
import shlex
import sys
from collections.abc import Collection
from difflib import get_close_matches

# C0, DEL, C1, line and paragraph separators, bidirectional controls, and lone surrogates.
_CONTROL_CHARACTER = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


class WordfleetError(Exception):
    """An error that the user can fix. Its message is one line: the cause, then the fix.

    `str(error)` may be sent to another machine, so `message` may name a file but must quote none
    of its content (no cell, key, author or line). `local_message` is the complete message with
    such content, for this machine's terminal and log only.
    """

    def __init__(self, message: str, *, local_message: str | None = None) -> None:
        super().__init__(message)
        self._local_message = local_message

    @property
    def local_message(self) -> str:
        return self._local_message or str(self)


class ConfigurationError(WordfleetError):
    """A retry cannot help: the settings, or the set of devices, must change first."""


def escape_control_characters(text: str) -> str:
    """Return `text` as one line, with Python escapes for control characters. It is idempotent."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def describe_unknown_setting(key: str, valid_keys: Collection[str]) -> str:
    close_matches = get_close_matches(key.lower(), valid_keys, 1)
    fix = f"Did you mean {close_matches[0]}?" if close_matches else f"Use: {', '.join(valid_keys)}."
    return f"There is no setting {key!r}. {fix}"


def describe_constraint(pydantic_message: str) -> str:
    """Return the message of a pydantic error as a sentence about a setting, without a period."""
    message = pydantic_message.removeprefix("Value error, ").partition(", unable to")[0]
    return re.sub("^Input", "It", message)


def create_missing_extra_error(feature: str, extra: str) -> WordfleetError:
    return WordfleetError(
        f"{feature} needs the {extra} extra: {shlex.join(_build_install_command(extra))}"
    )


def _build_install_command(extra: str) -> list[str]:
    """Return a command that installs `extra` into this interpreter's environment.

    It uses wordfleet's original source URL (PEP 610), because the package is not on PyPI.
    """
    from importlib.metadata import distribution

    package = distribution("wordfleet")
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    if (package.read_text("INSTALLER") or "").strip() == "uv":  # uv environments have no pip.
        command = ["uv", "pip", "install", "--python", sys.executable]
    else:
        command = [sys.executable, "-m", "pip", "install"]
    requirement = f"wordfleet[{extra}]"
    if vcs := origin.get("vcs_info"):
        return [*command, f"{requirement} @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"]
    if origin.get("dir_info", {}).get("editable"):
        return [*command, "-e", f"{requirement} @ {origin['url']}"]
    return [*command, f"{requirement} @ {origin['url']}" if origin else requirement]
