"""Loading fleet.toml into its machines and its recipe."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

from wordfleet.errors import WordfleetError
from wordfleet.readers import Selection
from wordfleet.recipe import Recipe, list_explicit_settings
from wordfleet_deploy.config.document import KeyPath, TomlDocument
from wordfleet_deploy.config.hosts import MAX_HOSTS, Destination, expand_host_range
from wordfleet_deploy.config.schema import FleetSettings, PiTable

AGGREGATOR = "aggregator"
BUILT_IN = "built-in"


@dataclass(frozen=True)
class Machine:
    """A fleet machine, which is the local one if `destination` is None.

    A Pi with neither `text` nor `upload` receives a partition of the corpus.
    """

    name: str
    destination: Destination | None
    jump: str | None = None
    text: str | None = None
    upload: Path | None = None
    selection: Selection = field(default_factory=Selection)
    secure_only: bool = False
    suggest_port: int | None = None

    @property
    def is_pi(self) -> bool:
        return self.name != AGGREGATOR

    @property
    def uses_partition(self) -> bool:
        return self.is_pi and not (self.text or self.upload)

    @property
    def selection_arguments(self) -> list[str]:
        """`selection` as command-line options.

        Partitions and uploads are filtered before sending.
        """
        selection = self.selection if self.text else Selection(everyone=bool(self.upload))
        columns = {
            "--author-column": selection.author_column,
            "--text-column": selection.text_column,
        }
        return [
            *(f"--owner={alias}" for alias in selection.owner),
            *["--everyone"] * selection.everyone,
            *(f"{option}={column}" for option, column in columns.items() if column),
        ]


@dataclass(frozen=True)
class FleetFile:
    document: TomlDocument
    directory: Path
    settings: FleetSettings
    aggregator: Machine
    pis: tuple[Machine, ...]

    @classmethod
    def load(cls, path: Path) -> Self:
        if not path.is_file():
            raise WordfleetError(
                f"There is no {path}. Run `wordfleet fleet init` or copy fleet.example.toml to "
                "make one, then list your Pis in it."
            )
        document, directory = TomlDocument(path), path.resolve().parent
        settings = document.parse_settings()
        pis = _parse_pis(document, settings, directory)
        for key in settings.set.keys() - Recipe.model_fields.keys():
            raise document.create_unknown_key_error(("set", key), Recipe.model_fields)
        table = settings.aggregator
        with document.locate_errors("aggregator", "host"):
            destination = Destination.from_string(table.host, settings.user) if table.host else None
        return cls(document, directory, settings, Machine(AGGREGATOR, destination, table.jump), pis)

    def resolve_path(self, raw_path: str) -> Path:
        return _resolve_path(self.directory, raw_path)

    @property
    def corpus_path(self) -> Path | None:
        """None if there is no `corpus`, or it is the built-in one."""
        corpus = self.settings.corpus
        return self.resolve_path(corpus) if corpus and corpus != BUILT_IN else None

    def list_explicit_settings(self) -> set[str]:
        """Return the settings that `[set]` or the fleet's recipe file assigns."""
        return list_explicit_settings(self._resolve_recipe(), self.settings.set)

    def _resolve_recipe(self) -> str:
        path = self.resolve_path(self.settings.recipe)
        return str(path) if path.is_file() else self.settings.recipe

    def load_recipe(self) -> Recipe:
        with self.document.locate_errors("recipe"):
            base_recipe = Recipe.load("fleet", self._resolve_recipe())
        with self.document.locate_errors("set", *_find_invalid_key(base_recipe, self.settings.set)):
            recipe = base_recipe.with_overrides(**self.settings.set)
        paths = {"word_list": recipe.word_list, "init": recipe.init}
        return recipe.with_overrides(
            **{
                key: str(self.resolve_path(path))
                for key, path in paths.items()
                if path not in ("", BUILT_IN)
            }
        )

    def find_machines(self, names: Sequence[str]) -> list[Machine]:
        """Return the machines for `names`: names, hosts as written in the file, or ranges of
        either.
        """
        machines = (self.aggregator, *self.pis)
        machines_by_name = {
            machine.destination.host: machine for machine in machines if machine.destination
        }
        machines_by_name |= {
            str(machine.destination): machine for machine in machines if machine.destination
        }
        machines_by_name |= {machine.name: machine for machine in machines}
        names = [
            expanded_name
            for name in names
            for expanded_name in ([name] if name in machines_by_name else expand_host_range(name))
        ]
        for name in names:
            if name not in machines_by_name:
                close_matches = get_close_matches(name, machines_by_name, 1)
                fix = (
                    f"Did you mean {close_matches[0]}?"
                    if close_matches
                    else "`fleet status` lists the names."
                )
                raise WordfleetError(f"There is no host {name!r} in the fleet. {fix}")
        return list(dict.fromkeys(machines_by_name[name] for name in names))


def _find_invalid_key(base_recipe: Recipe, overrides: dict[str, Any]) -> list[str]:
    """Return, as a list, the last key whose omission removes or changes the validation error.

    An error can involve two keys. The list is empty if `overrides` is valid.
    """

    def get_error_message(omitted_key: str | None) -> str:
        try:
            base_recipe.with_overrides(
                **{key: value for key, value in overrides.items() if key != omitted_key}
            )
        except WordfleetError as error:
            return str(error)
        return ""

    original_message = get_error_message(None)
    return [
        key for key in overrides if original_message and get_error_message(key) != original_message
    ][-1:]


def _parse_pis(
    document: TomlDocument, settings: FleetSettings, directory: Path
) -> tuple[Machine, ...]:
    pis: dict[str, Machine] = {}
    seen_endpoints = set()
    for key_path, table in _iter_pi_tables(settings):
        with document.locate_errors(*key_path):
            for pi in _iter_machines(table, settings, directory):
                assert pi.destination
                endpoint = pi.destination.host.lower(), pi.destination.port or 22, pi.jump
                if not pi.is_pi:
                    raise WordfleetError("A Pi can't be named aggregator. Give it another name.")
                if pi.name in pis or endpoint in seen_endpoints:
                    raise WordfleetError(
                        f"{pi.name} is listed twice. List each Pi once, with a unique name."
                    )
                pis[pi.name] = pi
                seen_endpoints.add(endpoint)
    if not 0 < len(pis) <= MAX_HOSTS:
        raise WordfleetError(
            f"{document.path} lists {len(pis)} Pis. List from 1 to {MAX_HOSTS}, "
            'as in hosts = ["pi@kitchen.local"].'
        )
    return tuple(pis.values())


def _iter_pi_tables(settings: FleetSettings) -> Iterator[tuple[KeyPath, PiTable]]:
    for host in settings.hosts:
        yield ("hosts",), PiTable(host=host)
    for index, table in enumerate(settings.pi):
        yield ("pi", index, "host"), table


def _iter_machines(table: PiTable, settings: FleetSettings, directory: Path) -> Iterator[Machine]:
    table = table.with_defaults(settings)
    selection = Selection(
        tuple(table.owner), table.everyone, table.author_column, table.text_column
    )
    for host in expand_host_range(table.host):
        destination = Destination.from_string(host, settings.user)
        name = table.name or destination.name
        if not (table.text or table.upload or settings.corpus):
            raise WordfleetError(
                f'{name} has no text. Above any [table], add text = "PATH ON THE PI", '
                'upload = "LOCAL PATH" or corpus = "built-in".'
            )
        text, upload = (
            template and template.replace("{name}", name) for template in (table.text, table.upload)
        )
        yield Machine(
            name,
            destination,
            table.jump,
            text,
            _resolve_path(directory, upload) if upload else None,
            selection,
            table.secure_only,
            table.suggest_port,
        )


def _resolve_path(directory: Path, raw_path: str) -> Path:
    return directory / (Path(raw_path).expanduser() if raw_path.split("/")[0] == "~" else raw_path)
