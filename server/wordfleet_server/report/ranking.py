"""Formats ranked groups as a terminal table or as `--json` output."""

from collections.abc import Sequence
from typing import Any

from wordfleet_server.report.groups import SampleStatistics, TrialGroup


def build_ranking_json(groups: Sequence[TrialGroup]) -> list[dict[str, Any]]:
    """`top1`, `top3` and `perplexity` are means over the seeds, on test text."""
    ranking = []
    for group in groups:
        statistics_by_score = {
            score: group.get_test_statistics(score) for score in ("top1", "top3", "perplexity")
        }
        statistics_by_score["validation_top1"] = group.get_validation_statistics()
        ranking.append(
            {"label": group.label, "runs": [str(trial.path) for trial in group.trials]}
            | {
                key: statistics and statistics.mean
                for key, statistics in statistics_by_score.items()
            }
            | {
                f"{key}_deviation": statistics and statistics.stddev
                for key, statistics in statistics_by_score.items()
            }
        )
    return ranking


def format_ranking_table(groups: Sequence[TrialGroup]) -> str:
    lines = [f"{'validation top-1':>16}  {'test top-1':>12}  runs"]
    for group in groups:
        label = "".join(character if character.isprintable() else "?" for character in group.label)
        validation_top1 = _format_percent(group.get_validation_statistics())
        test_top1 = _format_percent(group.get_test_statistics())
        lines.append(f"{validation_top1:>16}  {test_top1:>12}  {len(group.trials):>4}  {label}")
    return "\n".join(lines)


def _format_percent(statistics: SampleStatistics | None) -> str:
    return statistics.format_percent() if statistics else "–"
