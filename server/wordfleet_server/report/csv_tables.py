"""Renders report data as CSV. Scores are fractions, and unrecorded values are empty cells."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

from wordfleet.model.metrics import SCORE_NAMES
from wordfleet_server.report.groups import TrialGroup

CSV_HEADER_PREFIX = b"run,label,seed"
_ROUND_COLUMNS = (
    "round",
    "seconds",
    "elapsed",
    "devices",
    "bytes_up",
    "bytes_down",
    "loss",
    "split",
)
# Spreadsheets evaluate a cell that starts with one of these as a formula.
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "\n")


def build_run_rows(groups: Sequence[TrialGroup]) -> list[dict[str, Any]]:
    """Build one row per run. Score columns without a prefix, such as `top1`, are test scores."""
    return [
        {"run": trial.name, "label": group.label, "seed": trial.seed, "finished": trial.is_finished}
        | {key: trial.test_scores.get(key) for key in SCORE_NAMES}
        | {f"validation_{key}": trial.validation_scores.get(key) for key in SCORE_NAMES}
        | {"best_round": trial.result.get("best_round", trial.best_record.get("round"))}
        | {"rounds_played": trial.costs.get("rounds")}
        | {key: trial.costs.get(key) for key in ("seconds", "bytes")}
        | {"epsilon_spent": trial.epsilon}
        for group in groups
        for trial in group.trials
    ]


def render_runs_csv(groups: Sequence[TrialGroup]) -> bytes:
    """A setting that has a result column's name gets the prefix `setting_`."""
    settings = [group.settings for group in groups for _ in group.trials]
    rows = [
        row | {_get_setting_column(key, row): value for key, value in run_settings.items()}
        for row, run_settings in zip(build_run_rows(groups), settings, strict=True)
    ]
    return _render_csv(list(dict.fromkeys(key for row in rows for key in row))[3:], rows)


def render_rounds_csv(groups: Sequence[TrialGroup]) -> bytes:
    rows = (
        record | {"run": trial.name, "label": group.label, "seed": trial.seed}
        for group in groups
        for trial in group.trials
        for record in trial.records
    )
    return _render_csv([*_ROUND_COLUMNS, *SCORE_NAMES, "epsilon"], rows)


def render_devices_csv(groups: Sequence[TrialGroup]) -> bytes:
    rows = []
    for group in groups:
        for trial in group.trials:
            split, scores = trial.device_scores
            telemetry_totals = {device.name: device.compute_totals() for device in trial.devices}
            for name in sorted(scores.keys() | telemetry_totals.keys()):
                row = {"run": trial.name, "label": group.label, "seed": trial.seed, "device": name}
                score_columns = {"split": split, **scores[name]} if name in scores else {}
                rows.append(row | score_columns | telemetry_totals.get(name, {}))
    all_columns = dict.fromkeys(key for row in rows for key in row)
    leading_columns = ["device", "split", *SCORE_NAMES]
    return _render_csv(
        leading_columns + [key for key in list(all_columns)[3:] if key not in leading_columns], rows
    )


def _get_setting_column(setting: str, results: dict[str, Any]) -> str:
    # The `seed` result column has the same value as the `seed` setting.
    return f"setting_{setting}" if setting in results and setting != "seed" else setting


def _render_csv(columns: Sequence[str], rows: Iterable[dict[str, Any]]) -> bytes:
    columns = [*CSV_HEADER_PREFIX.decode().split(","), *columns]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_escape_formula, columns))
    writer.writerows([_escape_formula(row.get(column)) for column in columns] for row in rows)
    return text.getvalue().encode(errors="replace")


def _escape_formula(value: Any) -> Any:
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_PREFIXES)
    return f"'{value}" if is_formula else value
