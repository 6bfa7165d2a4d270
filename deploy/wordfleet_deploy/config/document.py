"""Parsing fleet.toml, with a line number in each validation error."""

import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from wordfleet.errors import WordfleetError, describe_constraint, describe_unknown_setting
from wordfleet.recipe import Recipe
from wordfleet_deploy.config.schema import TABLES, FleetSettings

KeyPath = tuple[str | int, ...]
_MAX_FILE_BYTES = 200_000


class TomlDocument:
    def __init__(self, path: Path) -> None:
        self.path = path
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise WordfleetError(
                f"{path} is over {_MAX_FILE_BYTES:,} bytes. Check the path of fleet.toml."
            )
        try:
            self._text = path.read_text("utf-8-sig")
            self._values = tomllib.loads(self._text)
        except ValueError as error:
            raise WordfleetError(
                f"{path} is not a UTF-8 TOML file: {error}. "
                'Put text in straight quotes, as in hosts = ["pi@kitchen.local"].'
            ) from error

    def parse_settings(self) -> FleetSettings:
        try:
            return FleetSettings.model_validate(self._values)
        except ValidationError as error:
            # A misspelled key also causes a missing-key error, which is less informative.
            details = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        key_path = details["loc"]
        key = next((part for part in reversed(key_path) if isinstance(part, str)), "")
        match details["type"]:
            case "extra_forbidden":
                table = TABLES[str(key_path[0])] if len(key_path) > 1 else FleetSettings
                raise self.create_unknown_key_error(key_path, table.model_fields)
            case "missing":
                raise self._create_error(
                    key_path[:-1], f'This table has no {key}. Add {key} = "...".'
                )
            case "value_error":
                raise self._create_error(key_path, f"{describe_constraint(details['msg'])}.")
            case "string_pattern_mismatch":
                requirement = (
                    "a host name or an IPv4 address" if key == "address" else "one line of text"
                )
                requirement = f"It should be {requirement}"
            case _:
                requirement = describe_constraint(details["msg"])
        raise self._create_error(key_path, f"{key} can't be {details['input']!r}. {requirement}.")

    def create_unknown_key_error(
        self, key_path: KeyPath, valid_keys: Collection[str]
    ) -> WordfleetError:
        key = str(key_path[-1])
        if key in ("user", "port") and key_path[0] != "set":
            return self._create_error(
                key_path, f'Write the {key} in the host, as in "ann@study.local:22".'
            )
        if key in Recipe.model_fields:
            return self._create_error(
                key_path, f"{key} is a setting of the recipe. Put it under [set]."
            )
        if key in FleetSettings.model_fields:
            return self._create_error(
                key_path, f"{key} is inside [{key_path[0]}]. Move it above every table."
            )
        return self._create_error(key_path, describe_unknown_setting(key, valid_keys))

    @contextmanager
    def locate_errors(self, *key_path: str | int) -> Iterator[None]:
        try:
            yield
        except WordfleetError as error:
            raise self._create_error(key_path, str(error)) from None

    def _create_error(self, key_path: KeyPath, message: str) -> WordfleetError:
        line = f", line {self._find_line_number(key_path)}" if key_path else ""
        return WordfleetError(f"{self.path}{line}: {message}")

    def _find_line_number(self, key_path: KeyPath) -> int:
        """Return the line after the longest prefix of the file that parses and lacks `key_path`."""
        lines, prefix_line_count = self._text.split("\n"), 0
        for line_count in range(1, len(lines) + 1):
            try:
                values = tomllib.loads("\n".join(lines[:line_count]))
            except ValueError:
                continue
            if _has_key_path(values, key_path):
                break
            prefix_line_count = line_count
        return min(prefix_line_count + 1, len(lines))


def _has_key_path(values: Any, key_path: KeyPath) -> bool:
    for part in key_path:
        if isinstance(part, int) and not isinstance(values, list):
            continue  # A scalar is accepted in place of a list.
        if not isinstance(values, list | dict):
            break
        try:
            values = values[part]  # type: ignore[index]
        except LookupError:
            return False
    return True
