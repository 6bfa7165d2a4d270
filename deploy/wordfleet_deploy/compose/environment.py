"""The corpus and the recipe that the WORDFLEET_* variables select, in the `setup` container."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory

from wordfleet.errors import WordfleetError
from wordfleet.readers import EVERYONE, Selection
from wordfleet.recipe import Recipe, list_explicit_settings
from wordfleet_deploy.aggregator.attachments import collect_attachments
from wordfleet_deploy.config import BUILT_IN


@dataclass(frozen=True)
class ComposeEnvironment:
    """`variables` holds paths on the user's machine, which Compose mounts in `mount_directory`."""

    variables: Mapping[str, str]
    mount_directory: Path

    @contextmanager
    def open_corpus(self) -> Iterator[Path | None]:
        with self._open_mount("WORDFLEET_CORPUS", "corpus") as path:
            yield path

    def build_selection(self) -> Selection:
        author_column, text_column = (
            self.variables.get(f"WORDFLEET_{column}_COLUMN") for column in ("AUTHOR", "TEXT")
        )
        return replace(
            EVERYONE, author_column=author_column or None, text_column=text_column or None
        )

    def list_explicit_settings(self) -> set[str]:
        """Return the settings that WORDFLEET_SET or the recipe file assigns."""
        with self._open_mount("WORDFLEET_RECIPE_FILE", "recipe") as path:
            return list_explicit_settings(str(path or "default"), self._parse_assignments())

    def _parse_assignments(self) -> list[str]:
        assignments = re.sub(r"\s*=\s*", "=", self.variables.get("WORDFLEET_SET", ""))
        return re.findall(r"[^\s,;]+", assignments)

    def load_recipe(self) -> tuple[Recipe, dict[str, bytes]]:
        """Return the recipe with the aggregator's paths, and the contents of its attachments."""
        recipe = self._load_configured_recipe()
        with (
            self._open_mount("WORDFLEET_WORD_LIST", "word-list") as word_list_path,
            self._open_mount("WORDFLEET_INIT", "init") as init_path,
        ):
            for key, mounted_path in {"word_list": word_list_path, "init": init_path}.items():
                if mounted_path:
                    recipe = recipe.with_overrides([f"{key}={mounted_path}"])
                elif (path := getattr(recipe, key)) not in ("", BUILT_IN):
                    raise WordfleetError(
                        f"{path} is not mounted in the containers. Give it as "
                        f"WORDFLEET_{key.upper()}."
                    )
            recipe, files = collect_attachments(recipe)
            return recipe, {name: path.read_bytes() for name, path in files.items()}

    def _load_configured_recipe(self) -> Recipe:
        name = self.variables.get("WORDFLEET_RECIPE", "")
        if re.search(r"[/\\]|\.toml$", name, re.IGNORECASE):
            raise WordfleetError(
                f"WORDFLEET_RECIPE names a built-in recipe. Give {name} as WORDFLEET_RECIPE_FILE."
            )
        with self._open_mount("WORDFLEET_RECIPE_FILE", "recipe") as path:
            if name and path:
                raise WordfleetError(
                    "WORDFLEET_RECIPE and WORDFLEET_RECIPE_FILE are both set. Unset one."
                )
            recipe = Recipe.load("fleet", str(path or name or "default"))
        try:
            return recipe.with_overrides(self._parse_assignments())
        except WordfleetError as error:
            raise WordfleetError(str(error).replace("--set ", "WORDFLEET_SET=")) from error

    @contextmanager
    def _open_mount(self, variable: str, mount_name: str) -> Iterator[Path | None]:
        """Yield the mount under its original file name, which determines its format.

        Errors are rewritten to name the user's path.
        """
        user_path = self.variables.get(variable)
        if not user_path:
            yield None
            return
        source = self.mount_directory / mount_name
        with TemporaryDirectory() as temporary_directory:
            # A Windows path splits at either kind of slash.
            path = Path(
                temporary_directory,
                mount_name if source.is_dir() else PureWindowsPath(user_path).name,
            )
            path.symlink_to(source)
            try:
                yield path
            except PermissionError as error:
                name = str(error.filename).replace(str(path), user_path)
                raise WordfleetError(
                    f"User {os.getuid()} can't read {name}. "
                    "Make it readable, or set WORDFLEET_USER to its owner's UID:GID."
                ) from error
            except WordfleetError as error:
                message = re.sub(r"--(author|text)-column", _get_variable_name, str(error))
                raise WordfleetError(message.replace(str(path), user_path)) from error


def _get_variable_name(option: re.Match[str]) -> str:
    return f"WORDFLEET_{option[1].upper()}_COLUMN"
