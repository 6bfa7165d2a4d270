"""Validated training settings. `recipes/default.toml` documents each and holds its default."""

import pkgutil
import sys
import tomllib
from collections.abc import Collection, Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from wordfleet.base_model import BUILT_IN
from wordfleet.errors import WordfleetError, describe_constraint, describe_unknown_setting
from wordfleet.storage.files import expand_user_path
from wordfleet.storage.run_directory import RunDirectory

_BUILT_IN_DIRECTORY = Path(__file__).with_name("recipes")
_DEFAULT_RECIPE_PATH = _BUILT_IN_DIRECTORY / "default.toml"
ARCHITECTURE_SETTINGS = ("cell", "layers", "embedding", "hidden", "tied")
# The settings that hold a path, each with its one reserved value that is not a path.
PATH_SETTINGS = {"init": BUILT_IN, "word_list": "corpus"}
# The protections that a user opts in to, each with the value that turns it off.
PRIVACY_SETTINGS = {"dp_epsilon": "0", "secure_aggregation": "false"}

PositiveCount = Annotated[int, Field(ge=1)]
PositiveNumber = Annotated[float, Field(gt=0)]
NonNegativeNumber = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
_NORMALIZE_NAME = BeforeValidator(lambda name: str(name).strip("'\"").lower().replace("-", "_"))


def _create_module_name_validator(package_name: str) -> AfterValidator:
    """Return a validator that accepts the module names in `wordfleet_server.<package_name>`.

    Where `wordfleet_server` is not installed, as on a Pi, it accepts any name.
    """

    def validate_name(name: str) -> str:
        if (server := find_spec("wordfleet_server")) and server.origin:
            modules = pkgutil.iter_modules([Path(server.origin).with_name(package_name)])
            if name not in (
                names := [module.name for module in modules if not module.name.startswith("_")]
            ):
                raise ValueError(f"Use one of: {', '.join(names)}")
        return name

    return AfterValidator(validate_name)


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    language: str
    word_list: str
    vocabulary: int = Field(ge=50, le=65_535)
    shared_vocabulary: int = Field(ge=0, le=65_535)
    ranking: Annotated[Literal["count", "authors"], _NORMALIZE_NAME]

    cell: Annotated[Literal["coupled", "lstm", "gru"], _NORMALIZE_NAME]
    layers: int = Field(ge=1, le=8)
    embedding: int = Field(ge=1, le=1024)
    hidden: int = Field(ge=1, le=4096)
    tied: bool
    frequency_bias: bool
    init: str
    warm_start_words: int = Field(ge=0)

    batch_size: int = Field(ge=1, le=512)
    window: int = Field(ge=1, le=100)
    sequences: Annotated[Literal["packed", "padded", "last_word"], _NORMALIZE_NAME]
    sampled_words: int = Field(ge=0)
    dropout: Fraction
    optimizer: Annotated[Literal["sgd", "adam"], _NORMALIZE_NAME]
    device_rate: PositiveNumber
    device_momentum: Fraction
    gradient_clip: NonNegativeNumber
    local_epochs: int = Field(ge=1, le=1000)
    steps: int = Field(ge=0, le=100_000)
    author_tokens: int = Field(ge=0)
    stragglers: Fraction
    validate_epochs: bool
    pacing: bool

    cohort: NonNegativeNumber
    min_devices: PositiveCount
    deadline_seconds: NonNegativeNumber
    weight_cap: int = Field(ge=0)
    combine: Annotated[str, _NORMALIZE_NAME, _create_module_name_validator("aggregation")]
    update_clip: NonNegativeNumber
    faulty_share: float = Field(ge=0, lt=0.5)

    strategy: Annotated[str, _NORMALIZE_NAME, _create_module_name_validator("strategies")]
    warmup_rounds: int = Field(ge=0)
    decay_share: float = Field(ge=0, le=1)
    averaging: float = Field(ge=0, le=1)
    server_rate: PositiveNumber
    warm_rate_factor: PositiveNumber
    word_rate_factor: PositiveNumber
    beta1: Fraction
    beta2: Fraction
    epsilon: PositiveNumber
    nesterov: bool
    weight_decay: NonNegativeNumber
    step_size: PositiveNumber
    server_momentum: Fraction
    proximal: NonNegativeNumber
    switch_round: int = Field(ge=0)

    rounding_up: float = Field(ge=0, le=16)
    rounding_down: float = Field(ge=0, le=3)

    phrases_once: bool
    dp_epsilon: NonNegativeNumber
    dp_delta: float = Field(gt=0, lt=1)
    dp_anyway: bool
    secure_aggregation: bool

    rounds: PositiveCount
    patience: int = Field(ge=0)
    keep: Annotated[Literal["best", "last"], _NORMALIZE_NAME]
    validation_words: int = Field(ge=100)
    validate_every: int = Field(ge=0)
    seed: int = Field(ge=0, lt=2**63)

    @property
    def round_timeout_seconds(self) -> float:
        """`deadline_seconds`, or one year if that is 0 (wait for every device)."""
        return self.deadline_seconds or 365 * 86_400

    @property
    def max_round_tokens(self) -> int:
        """The maximum number of tokens that a device trains on in a round."""
        return self.steps * self.batch_size * self.window or sys.maxsize

    def validate_architecture(self, run_directory: RunDirectory) -> None:
        """Raise if the model in `run_directory` has different `ARCHITECTURE_SETTINGS`."""
        stored_recipe = run_directory.read_metadata()["recipe"]
        if differing_keys := [
            key for key in ARCHITECTURE_SETTINGS if stored_recipe[key] != getattr(self, key)
        ]:
            suggestion = " ".join(f"--set {key}={stored_recipe[key]}" for key in differing_keys)
            raise WordfleetError(
                f"The model in {run_directory.path} has a different architecture. Add {suggestion}."
            )

    def get_cohort_size(self, device_count: int) -> int:
        size = self.cohort * device_count if self.cohort < 1 else self.cohort
        return min(device_count, max(self.min_devices, round(size))) if size else device_count

    @model_validator(mode="after")
    def _validate_sampled_words(self) -> Self:
        min_sampled_words = self.batch_size * (self.window + 1) + 32
        if 0 < self.sampled_words < min(min_sampled_words, self.vocabulary):
            raise ValueError(
                f"sampled_words is too few for a batch of {self.batch_size} by {self.window}: "
                f"set it to {min_sampled_words} or more, or to 0 for the exact softmax"
            )
        return self

    @model_validator(mode="after")
    def _validate_shared_vocabulary(self) -> Self:
        if 0 < self.shared_vocabulary < 50:
            raise ValueError("shared_vocabulary is too small: set it to 50 or more, or to 0")
        return self

    @classmethod
    def load(cls, *names_or_files: str) -> Self:
        """Return the default recipe, overridden by each of `names_or_files` in order."""
        overrides: dict[str, Any] = {}
        for name_or_file in names_or_files:
            overrides |= _load_overrides(name_or_file)
        return cls._validate_settings(_read_recipe_file(_DEFAULT_RECIPE_PATH)).with_overrides(
            **overrides
        )

    def with_base_recipe(self, name_or_file: str, assignments: Collection[str] = ()) -> Self:
        """Return `name_or_file` over "fleet", with `assignments` and this recipe's protections.

        Only `assignments` and the file's own lines override a protection. A built-in recipe never
        does, whether it is named directly or as the file's `base`.
        """
        inherited_keys = {"dp_delta", "dp_anyway"}
        inherited_keys |= {key for key in (*PRIVACY_SETTINGS, "phrases_once") if getattr(self, key)}
        inherited_keys -= list_explicit_settings(name_or_file, assignments)
        values = {key: getattr(self, key) for key in inherited_keys}
        return self.load("fleet", name_or_file).with_overrides(assignments, **values)

    def validate_protections(
        self, previous: Self, explicit_settings: Collection[str], location: str
    ) -> None:
        """Raise if a protection of `previous` is off here and is not in `explicit_settings`."""
        for key, off_value in PRIVACY_SETTINGS.items():
            if getattr(previous, key) and not getattr(self, key) and key not in explicit_settings:
                raise WordfleetError(
                    f"The previous run has {key}, and the new recipe would turn it off. In "
                    f"{location}, write {key}={str(getattr(previous, key)).lower()} to keep it, "
                    f"or {key}={off_value} to turn it off."
                )

    @staticmethod
    def list_built_in_names() -> list[str]:
        return sorted(file.stem for file in _BUILT_IN_DIRECTORY.glob("*.toml"))

    def resolve_paths(self) -> Self:
        """Return a copy with absolute paths, independent of the working directory."""
        return self.with_overrides(
            **{key: resolve_setting_path(key, getattr(self, key)) for key in PATH_SETTINGS}
        )

    def with_overrides(self, assignments: Iterable[str] = (), /, **values: Any) -> Self:
        """Apply the `key=value` strings in `assignments`, then the `values` that are not None."""
        overrides: dict[str, Any] = {}
        for assignment in assignments:
            key, separator, value = assignment.partition("=")
            if not separator:
                raise WordfleetError(
                    f"{assignment!r} is not a setting. Write key=value, as in --set rounds=100."
                )
            overrides[normalize_setting_name(key)] = value.strip()
        overrides |= {key: value for key, value in values.items() if value is not None}
        recipe = self._validate_settings(self.model_dump() | overrides)
        if self.dp_epsilon or not recipe.dp_epsilon:
            return recipe
        # Enabling `dp_epsilon` applies the "private" recipe to settings still at their default.
        default, fleet = _read_recipe_file(_DEFAULT_RECIPE_PATH), _load_overrides("fleet")
        privacy_defaults = {
            key: value
            for key, value in _load_overrides("private").items()
            if getattr(self, key) in (default[key], fleet.get(key))
        }
        return self._validate_settings(self.model_dump() | privacy_defaults | overrides)

    @classmethod
    def _validate_settings(cls, settings: dict[str, Any]) -> Self:
        try:
            return cls(**settings)
        except ValidationError as error:
            first_error = error.errors()[0]
        constraint = describe_constraint(first_error["msg"])
        if not first_error["loc"]:
            raise WordfleetError(f"{constraint}.")
        key = str(first_error["loc"][0])
        if first_error["type"] == "extra_forbidden":
            raise WordfleetError(describe_unknown_setting(key, cls.model_fields))
        if first_error["type"].endswith("_parsing") and "," in str(first_error["input"]):
            constraint += ", with no comma (only `wordfleet sweep` takes several values)"
        raise WordfleetError(f"The setting {key} can't be {first_error['input']!r}. {constraint}.")


def load_base_recipe(kind: str, name: str | None) -> Recipe:
    """A baseline of this `kind` applies its own training settings over the recipe `name`."""
    baseline_recipes = [kind] if kind in Recipe.list_built_in_names() else []
    return Recipe.load(name or "default", *baseline_recipes)


def normalize_setting_name(raw_name: str) -> str:
    return raw_name.strip().lower().replace("-", "_")


def list_explicit_settings(name_or_file: str, assignments: Iterable[str] = ()) -> set[str]:
    """Return the settings that the user assigned, in `assignments` or in a recipe file."""
    keys = {normalize_setting_name(assignment.partition("=")[0]) for assignment in assignments}
    if (
        name_or_file.lower() not in Recipe.list_built_in_names()
        and (path := expand_user_path(name_or_file)).is_file()
    ):
        keys.update(_read_recipe_file(path))
    return keys


def resolve_setting_path(key: str, value: str) -> str:
    is_path = key in PATH_SETTINGS and value not in ("", PATH_SETTINGS[key])
    return str(expand_user_path(value).resolve()) if is_path else value


def _load_overrides(name_or_file: str) -> dict[str, Any]:
    """Return a recipe's overrides of the default, including those of its built-in `base`."""
    built_in = {name: _BUILT_IN_DIRECTORY / f"{name}.toml" for name in Recipe.list_built_in_names()}
    path = built_in.get(name_or_file.lower()) or expand_user_path(name_or_file)
    if not path.is_file():
        raise WordfleetError(
            f"There is no recipe {name_or_file!r}. "
            f"Give the path of a TOML file, or one of: {', '.join(built_in)}."
        )
    settings = {} if path == _DEFAULT_RECIPE_PATH else _read_recipe_file(path)
    if (base := str(settings.pop("base", "")).lower()) and base not in built_in:
        raise WordfleetError(f"The base of {path} must be one of: {', '.join(built_in)}.")
    return (_load_overrides(base) if base else {}) | settings


def _read_recipe_file(path: Path) -> dict[str, Any]:
    try:
        settings = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise WordfleetError(
            f"{path} is not a UTF-8 TOML file: {error}. "
            'Write a setting a line, as `rounds = 100` or, with quotes, `cell = "gru"`.'
        ) from error
    if tables := [key for key, value in settings.items() if isinstance(value, dict)]:
        raise WordfleetError(
            f"A recipe has no tables, and {path} has [{tables[0]}]. "
            "Delete that heading, and keep the settings under it."
        )
    return {normalize_setting_name(key): value for key, value in settings.items()}
