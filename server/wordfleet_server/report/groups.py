"""Groups runs that differ only by seed, and labels each group by its distinguishing settings."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, Self

from wordfleet.recipe import PATH_SETTINGS, Recipe, load_base_recipe
from wordfleet_server.privacy.policy import PrivacyPolicy
from wordfleet_server.report.trials import Trial
from wordfleet_server.run_options import BASELINE_KINDS

# Settings that identify a run. A label shows their values without their keys.
_IDENTITY_KEYS = ("kind", "corpus", "recipe")
_METADATA_KEYS = ("devices", "prolific", "alone")
_MAX_LABEL_SETTINGS = 5


@dataclass(frozen=True)
class SampleStatistics:
    """`stddev` is the sample standard deviation, or None if `sample_count` is 1."""

    mean: float
    stddev: float | None
    sample_count: int

    @classmethod
    def from_values(cls, values: Iterable[float | None]) -> Self | None:
        samples = [value for value in values if value is not None]
        if not samples:
            return None
        return cls(fmean(samples), stdev(samples) if len(samples) > 1 else None, len(samples))

    def format_percent(self) -> str:
        plus_minus = "" if self.stddev is None else f" ± {100 * self.stddev:.1f}"
        return f"{self.mean:.1%}{plus_minus}"


@dataclass(frozen=True)
class TrialGroup:
    label: str
    settings: dict[str, Any]
    trials: list[Trial]

    def get_test_statistics(self, score: str = "top1") -> SampleStatistics | None:
        return SampleStatistics.from_values(trial.test_scores.get(score) for trial in self.trials)

    def get_validation_statistics(self, score: str = "top1") -> SampleStatistics | None:
        return SampleStatistics.from_values(
            trial.validation_scores.get(score) for trial in self.trials
        )

    def get_cost_statistics(self, key: str) -> SampleStatistics | None:
        return SampleStatistics.from_values(trial.costs.get(key) for trial in self.trials)


def grouped(trials: Sequence[Trial]) -> list[TrialGroup]:
    """Group `trials`, in descending order of validation top-1.

    Ranking by test scores would leak the test split into model selection.
    """
    corpus_names = _build_corpus_names(trials)
    trials_by_settings: dict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        trials_by_settings[
            json.dumps(_collect_settings(trial, corpus_names), sort_keys=True)
        ].append(trial)
    settings = [
        _collect_settings(seed_trials[0], corpus_names)
        for seed_trials in trials_by_settings.values()
    ]
    groups = [
        TrialGroup(
            _build_label(group_settings, settings, seed_trials[0]), group_settings, seed_trials
        )
        for group_settings, seed_trials in zip(settings, trials_by_settings.values(), strict=True)
    ]
    return sorted(
        groups,
        key=lambda group: (
            -statistics.mean if (statistics := group.get_validation_statistics()) else 1
        ),
    )


def find_differing_keys(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    keys = dict.fromkeys(key for entry in settings for key in entry)
    return [
        key for key in keys if any(other.get(key) != settings[0].get(key) for other in settings)
    ]


def format_setting(value: Any) -> str:
    """Format `value` in the syntax of `--set`."""
    if isinstance(value, bool):
        return str(value).lower()
    return "–" if value is None else str(value).removesuffix(".0" * isinstance(value, float))


def _collect_settings(trial: Trial, corpus_names: Mapping[Path, str]) -> dict[str, Any]:
    recipe = {
        key: value for key, value in trial.metadata.get("recipe", {}).items() if key != "seed"
    }
    if recipe:  # Runs of wordfleet 0.1 lack this setting.
        recipe.setdefault("shared_vocabulary", 0)
    # May have been selected by corpus size.
    if initial_model := trial.metadata.get("started_from"):
        recipe["init"] = initial_model
    # Select the closest built-in recipe, so that a label names it instead of listing 20 settings.
    policy = PrivacyPolicy.from_stored_recipe(recipe)
    base_recipes = _load_built_in_recipes(trial.kind, policy.uses_differential_privacy)
    base = min(
        base_recipes,
        key=lambda name: sum(base_recipes[name].get(key) != value for key, value in recipe.items()),
    )
    identity = {"kind": trial.kind, "corpus": corpus_names[trial.path], "recipe": base}
    metadata_settings = {
        key: trial.metadata.get(key) for key in _METADATA_KEYS if trial.metadata.get(key)
    }
    return identity | metadata_settings | recipe


def _build_label(
    group_settings: Mapping[str, Any], all_settings: Sequence[Mapping[str, Any]], first_trial: Trial
) -> str:
    if len(all_settings) == 1:
        return (
            first_trial.name
            if first_trial.kind == "fleet"
            else f"{group_settings['kind']} · {group_settings['corpus']}"
        )
    differing_keys = find_differing_keys(all_settings)
    parts = [group_settings[key] for key in differing_keys if key in _IDENTITY_KEYS]
    # List the settings that differ between groups with the same identity, and those that override
    # the base recipe.
    distinguishing_keys = find_differing_keys(
        [
            other
            for other in all_settings
            if all(other[key] == group_settings[key] for key in _IDENTITY_KEYS)
        ]
    )
    policy = PrivacyPolicy.from_stored_recipe(group_settings)
    base = _load_built_in_recipes(first_trial.kind, policy.uses_differential_privacy)[
        group_settings["recipe"]
    ]
    overridden_keys = [
        key for key in group_settings if base.get(key, group_settings[key]) != group_settings[key]
    ]
    keys = [key for key in differing_keys if key in distinguishing_keys or key in overridden_keys]
    if len(keys) > _MAX_LABEL_SETTINGS:
        keys = distinguishing_keys or keys
    if len(keys) > _MAX_LABEL_SETTINGS:
        return " · ".join([*parts, first_trial.name])
    overrides = " ".join(
        f"{key}={_format_label_value(key, group_settings, all_settings)}" for key in keys
    )
    return " · ".join(filter(None, [*parts, overrides])).encode(errors="replace").decode()


def _format_label_value(
    key: str, group_settings: Mapping[str, Any], all_settings: Sequence[Mapping[str, Any]]
) -> str:
    """Format the setting `key`. A path is shortened to its base name if that is unique."""
    text = format_setting(group_settings.get(key))
    if key not in PATH_SETTINGS:
        return text
    name = Path(text).name
    paths_with_name = {
        entry.get(key) for entry in all_settings if Path(entry.get(key, "")).name == name
    }
    return (name if len(paths_with_name) == 1 else text) or "–"


def _build_corpus_names(trials: Sequence[Trial]) -> dict[Path, str]:
    """Map each run's path to a display name for its corpus.

    Corpora are identified by fingerprint, which an edit changes and a move does not.
    """
    corpus_info_by_run = {
        trial.path: trial.metadata.get("corpus") or {"path": "the fleet's own text"}
        for trial in trials
    }
    # A private run stores no fingerprint, so its corpus is identified by path.
    fingerprint_by_path = {
        info["path"]: info["fingerprint"]
        for info in corpus_info_by_run.values()
        if info.get("fingerprint")
    }
    keys, names = {}, {}
    for run_path, corpus in corpus_info_by_run.items():
        path = corpus["path"]
        keys[run_path] = corpus.get("fingerprint") or fingerprint_by_path.get(path, path)
        names[keys[run_path]] = (
            Path(path or "the built-in corpus").name.encode(errors="replace").decode()
        )
    name_counts = Counter(names.values())
    for number, (key, name) in enumerate(names.items(), 1):
        names[key] += f" ({number})" * (name_counts[name] > 1)
    return {run_path: names[key] for run_path, key in keys.items()}


@cache
def _load_built_in_recipes(kind: str, is_private: bool) -> dict[str, dict[str, Any]]:
    """Load the recipes that can label a run of `kind`. "default" is first, so it wins ties."""
    names = (
        ["private"]
        if is_private
        else sorted({*Recipe.list_built_in_names()} - {"private", "pretrain", *BASELINE_KINDS})
    )
    return {name: load_base_recipe(kind, name).model_dump() for name in ("default", *names)}
