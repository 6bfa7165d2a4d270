"""Expands a sweep's parameter grid into runs, and validates each run's recipe."""

import hashlib
import itertools
import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

from wordfleet.errors import WordfleetError
from wordfleet.recipe import (
    ARCHITECTURE_SETTINGS,
    Recipe,
    load_base_recipe,
    normalize_setting_name,
    resolve_setting_path,
)
from wordfleet.storage.files import expand_user_path
from wordfleet_server.models import warm_start
from wordfleet_server.vocabulary import counting

_MAX_POINTS = 10_000
_MAX_NAME_LENGTH = 120


@dataclass(frozen=True)
class GridPoint:
    """One run. `key` hashes only its own configuration, so it is stable when the grid changes."""

    label: str
    key: str
    arguments: list[str]

    @property
    def directory_name(self) -> str:
        sanitized_label = re.sub(r"[^A-Za-z0-9.=+-]+", "_", self.label).lstrip("._-")
        return f"{sanitized_label[:_MAX_NAME_LENGTH]}.{self.key}"


@dataclass(frozen=True)
class ParameterGrid:
    """The axes of a sweep. `arguments_by_option` has the arguments common to all runs."""

    kind: str = "simulate"
    recipes: list[str] = field(default_factory=list)
    values_by_setting: dict[str, list[str]] = field(default_factory=dict)
    arguments_by_option: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(stored["kind"], stored["recipes"], stored["values"], stored["options"])

    def to_json(self) -> dict[str, Any]:
        """Return the grid with the keys that sweep.json stores."""
        return {
            "kind": self.kind,
            "recipes": self.recipes,
            "values": self.values_by_setting,
            "options": self.arguments_by_option,
        }

    def expand_points(self) -> list[GridPoint]:
        """List the points in seed order, so that an interrupted sweep has comparable runs."""
        axes = {"seed": self.values_by_setting.get("seed") or [""], "recipe": self.recipes or [""]}
        axes |= self.values_by_setting
        if (point_count := math.prod(map(len, axes.values()))) > _MAX_POINTS:
            raise WordfleetError(
                f"The grid has {point_count:,} runs, and the limit is {_MAX_POINTS:,}. "
                "Give fewer values."
            )
        base_recipes = {name: load_base_recipe(self.kind, name) for name in axes["recipe"]}
        label_keys = [key for key in [*list(axes)[1:], "seed"] if len(axes[key]) > 1]
        points: dict[str, GridPoint] = {}
        validated_inputs: set[tuple[object, ...]] = set()
        for values in itertools.product(*axes.values()):
            assignment = dict(zip(axes, values, strict=True))
            label = " ".join(f"{key}={assignment[key]}" for key in label_keys) or self.kind
            name = assignment.pop("recipe")
            overrides = [
                f"{key}={value}"
                for key, value in assignment.items()
                if key in self.values_by_setting
            ]
            try:
                recipe = base_recipes[name].with_overrides(overrides).resolve_paths()
                self._validate_files(recipe, validated_inputs)
            except WordfleetError as error:
                raise WordfleetError(f"In the run with {label}: {error}") from None
            arguments = [f"--set={override}" for override in overrides]
            arguments += [f"--recipe={name}"] if name else []
            arguments += itertools.chain(*self.arguments_by_option.values())
            identity = json.dumps(
                [self.kind, self.arguments_by_option, _get_keyed_settings(recipe)], sort_keys=True
            )
            key = hashlib.sha256(identity.encode()).hexdigest()[:8]
            points.setdefault(key, GridPoint(label, key, arguments))
        return list(points.values())

    def resolve_paths(self) -> Self:
        """Return a copy with absolute paths, which can be resumed from any directory."""
        recipes = [
            name
            if name.lower() in Recipe.list_built_in_names()
            else str(expand_user_path(name).resolve())
            for name in self.recipes
        ]
        values = {
            key: [resolve_setting_path(key, value) for value in setting_values]
            for key, setting_values in self.values_by_setting.items()
        }
        return replace(self, recipes=recipes, values_by_setting=values)

    def _validate_files(self, recipe: Recipe, validated_inputs: set[tuple[object, ...]]) -> None:
        """Load the word list and the initial model, unless they are in `validated_inputs`."""
        word_list_key = recipe.language, recipe.word_list
        uses_public_list = recipe.word_list != counting.CORPUS_WORD_LIST or self.kind == "emulate"
        if uses_public_list and word_list_key not in validated_inputs:
            counting.load_public_words(recipe)
        if (
            model_key := (
                recipe.init,
                *(getattr(recipe, setting) for setting in ARCHITECTURE_SETTINGS),
            )
        ) not in validated_inputs:
            warm_start.load_init_model(recipe)
        validated_inputs |= {word_list_key, model_key}


def _get_keyed_settings(recipe: Recipe) -> dict[str, Any]:
    """Return the settings that a run's directory is named by, as a version 1 sweep stores them."""
    settings, default_recipe = recipe.model_dump(), Recipe.load()
    if recipe.shared_vocabulary == default_recipe.shared_vocabulary:
        del settings["shared_vocabulary"]
    # The default and 200,000 swap keys, so that a grid with both has two runs.
    default_limit = default_recipe.warm_start_words
    keyed_limits = {default_limit: 200_000, 200_000: default_limit}
    settings["warm_start_words"] = keyed_limits.get(
        recipe.warm_start_words, recipe.warm_start_words
    )
    return settings


def parse_assignments(assignments: Iterable[str]) -> dict[str, list[str]]:
    """Parse strings such as `hidden=128,256`. The values of a repeated setting are merged."""
    values: dict[str, list[str]] = {}
    for assignment in assignments:
        key, separator, values_text = assignment.partition("=")
        key = normalize_setting_name(key)
        if not separator or key == "recipe":
            raise WordfleetError(
                f"{assignment!r} is not a setting. Write key=value,value, as in "
                "--set hidden=128,256, and name recipes with --recipe."
            )
        values[key] = list(dict.fromkeys(values.get(key, []) + (split_values(values_text) or [""])))
    return values


def split_values(text: str) -> list[str]:
    parts = (part.strip(" \"'") for part in text.strip().strip("[]").split(","))
    return [part for part in parts if part]
