"""Figures that compare groups of runs. A function returns None if no run has its data."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import (
    EngFormatter,
    LogLocator,
    NullFormatter,
    PercentFormatter,
    StrMethodFormatter,
)

from wordfleet_server.report.groups import TrialGroup
from wordfleet_server.report.plotting import (
    COLORS,
    GRAY,
    LineStyle,
    add_legend,
    create_subplots,
    create_tick_locator,
    plot_line,
)
from wordfleet_server.report.trials import Trial
from wordfleet_server.run_options import BASELINE_KINDS

_SCORE_LABELS = {"top1": "top-1", "top3": "top-3", "perplexity": "perplexity"}
_X_AXIS_LABELS = {"round": "round", "elapsed": "seconds", "bytes": "bytes sent, both ways"}
MAX_PANELS = 12


def get_color(rank: int) -> str:
    return COLORS[rank] if rank < len(COLORS) else GRAY


def learning(
    groups: Sequence[TrialGroup],
    scores: Sequence[str] = ("top1", "perplexity"),
    against: Sequence[str] = tuple(_X_AXIS_LABELS),
) -> Figure | None:
    """Plot validation `scores` against each of `against`.

    Next to federated runs, a baseline is a horizontal line on the round and byte axes.
    """
    trials = [trial for group in groups for trial in group.trials]
    against = [
        x_key
        for x_key in against
        if any(any(trial.get_series(x_key, scores[0])[0]) for trial in trials)
    ]
    if not against:
        return None
    figure, grid = create_subplots(len(scores), len(against), 3 * len(scores), sharey="row")
    has_federated_run = any(
        trial.kind not in BASELINE_KINDS and trial.best_record for trial in trials
    )
    legend_entries = []
    for rank, group in enumerate(groups):
        style: LineStyle = {"color": get_color(rank), "zorder": 3 - rank / len(groups)}
        is_horizontal = group.trials[0].kind in BASELINE_KINDS and has_federated_run
        for row, score in zip(grid, scores, strict=True):
            for axes, x_key in zip(row, against, strict=True):
                is_plotted = not (is_horizontal and x_key != "elapsed") and _plot_seed_curves(
                    axes, group, x_key, score, style
                )
                if not is_plotted and (statistics := group.get_validation_statistics(score)):
                    axes.axhline(statistics.mean, linestyle="--", **style)
        if group.get_validation_statistics() and rank < len(COLORS):
            legend_entries.append(
                (group.label, style | {"linestyle": "--" if is_horizontal else "-"})
            )
    if other_count := sum(
        bool(group.get_validation_statistics()) for group in groups[len(COLORS) :]
    ):
        legend_entries.append((f"the other {other_count}", {"color": GRAY}))
    if len(trials) == 1 and (best_record := trials[0].best_record):
        legend_entries = [("the model kept", {"color": "0.3", "linestyle": ":"})]
        for row in grid:
            for axes, x_key in zip(row, against, strict=True):
                axes.axvline(best_record[x_key], **legend_entries[0][1])
    for row, score in zip(grid, scores, strict=True):
        _configure_y_axis(row[0], score)
        row[0].set_ylabel(f"validation {_SCORE_LABELS[score]}")
        for axes, x_key in zip(row, against, strict=True):
            axes.set_xlim(left=0)
            axes.xaxis.set_major_locator(create_tick_locator(integer_only=x_key != "elapsed"))
            if x_key == "bytes":
                axes.xaxis.set_major_formatter(EngFormatter("B"))
    for axes, x_key in zip(grid[-1], against, strict=True):
        axes.set_xlabel(_X_AXIS_LABELS[x_key])
    if legend_entries:
        add_legend(figure, legend_entries)
    return figure


def plot_loss_curves(groups: Sequence[TrialGroup]) -> Figure | None:
    """Plot training and validation loss, in nats per word, with one panel per group."""
    plotted_groups = [
        group
        for group in groups
        if any(trial.get_series("round", "loss")[0] for trial in group.trials)
    ][:MAX_PANELS]
    if not plotted_groups:
        return None
    column_count = (
        len(plotted_groups) if len(plotted_groups) <= 4 else 3 if len(plotted_groups) <= 9 else 4
    )
    row_count = -(-len(plotted_groups) // column_count)
    figure, grid = create_subplots(row_count, column_count, 2.4 * row_count + 0.5, sharey=True)
    styles: dict[str, LineStyle] = {
        "training": {"color": "0.55", "linewidth": 1},
        "validation": {"color": "C0"},
    }
    for axes, group in zip(grid.flat, plotted_groups, strict=False):
        for trial in group.trials:
            plot_line(axes, *trial.get_series("round", "loss"), **styles["training"])
            rounds, perplexities = trial.get_series("round", "perplexity")
            plot_line(axes, rounds, np.log(perplexities), **styles["validation"])
        if len(groups) > 1:
            axes.set_title(_wrap_label(group.label, 125 // column_count), size=9, parse_math=False)
        axes.set_xlabel("round")
        axes.xaxis.set_major_locator(create_tick_locator())
    # Limit the y range, so that a diverged run doesn't compress the other curves.
    initial_losses = [
        losses[0]
        for group in plotted_groups
        for trial in group.trials
        if (losses := trial.get_series("round", "loss")[1])
    ]
    if grid[0, 0].get_ylim()[1] > 2 * min(initial_losses) > 0:
        y_min = min(min(axes.dataLim.y0, min(initial_losses)) for axes in grid.flat)
        grid[0, 0].set_ylim(0.9 * y_min, 2 * min(initial_losses))
    for axes in grid[:, 0]:
        axes.set_ylabel("loss")
    for axes in grid.flat[len(plotted_groups) :]:
        axes.remove()
    add_legend(figure, list(styles.items()))
    return figure


def plot_score_distribution(groups: Sequence[TrialGroup]) -> Figure | None:
    """Plot the best models' top-1 accuracy across seeds and across devices."""
    by_seed = [
        [trial.test_scores["top1"] for trial in group.trials if trial.test_scores]
        for group in groups
    ]
    by_device = [
        [scores["top1"] for trial in group.trials for scores in trial.device_scores[1].values()]
        for group in groups
    ]
    has_data = {"seeds": sum(map(len, by_seed)) > 1, "devices": max(map(len, by_device)) > 1}
    if not (panel_names := [name for name, is_available in has_data.items() if is_available]):
        return None
    labels = [_wrap_label(group.label, 48) if len(groups) > 1 else "" for group in groups]
    height = 0.16 + 0.15 * max(label.count("\n") + 1 for label in labels)
    figure, grid = create_subplots(1, len(panel_names), 1 + height * len(groups), sharey=True)
    for axes, name in zip(grid[0], panel_names, strict=True):
        for rank, values in enumerate(by_seed if name == "seeds" else by_device):
            if len(values) > 12:
                line_properties = {"color": get_color(rank)}
                axes.boxplot(
                    values,
                    positions=[rank],
                    widths=0.6,
                    orientation="horizontal",
                    whis=(5, 95),
                    showfliers=False,
                    manage_ticks=False,
                    medianprops=line_properties,
                    boxprops=line_properties,
                )
            else:
                axes.plot(values, [rank] * len(values), "o", color=get_color(rank), alpha=0.7)
        splits = {
            trial.device_scores[0]
            for group in groups
            for trial in group.trials
            if trial.device_scores[1]
        }
        split = "test" if name == "seeds" else " or ".join(sorted(splits))
        axes.set(title=f"Across {name}", xlabel=f"{split} top-1")
        axes.xaxis.set_major_locator(create_tick_locator(integer_only=False))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    grid[0, 0].set_yticks(range(len(groups)), labels, size=9, parse_math=False)
    grid[0, 0].set_ylim(len(groups) - 0.4, -0.6)
    return figure


def plot_local_epoch_losses(trial: Trial) -> Figure | None:
    """Plot each device's loss by local epoch within one round, as in the thesis."""
    training = dict(list(trial.get_epoch_losses("epoch_losses").items())[: len(COLORS)])
    if not training:
        return None
    validation = trial.get_epoch_losses("epoch_validation_losses")
    figure, grid = create_subplots(1, 1, 3)
    axes, legend_entries = grid[0, 0], []
    for index, name in enumerate(training):
        for split, losses in (("training", training[name]), ("validation", validation[name])):
            if losses:
                style = {
                    "color": get_color(index),
                    "linestyle": "-" if split == "training" else "--",
                }
                plot_line(axes, range(1, len(losses) + 1), losses, **style)
                legend_entries.append((f"{name}, {split}", style))
    axes.set(title="Loss by local epoch, in the first round", xlabel="epoch", ylabel="loss")
    axes.xaxis.set_major_locator(create_tick_locator())
    add_legend(figure, legend_entries)
    return figure


def _plot_seed_curves(
    axes: Axes, group: TrialGroup, x_key: str, y_key: str, style: LineStyle
) -> bool:
    """Plot each seed's curve, and their mean over the common x range. False if there is no data."""
    series = [
        points for trial in group.trials if any((points := trial.get_series(x_key, y_key))[0])
    ]
    if not series:
        return False
    start, end = max(xs[0] for xs, _ in series), min(xs[-1] for xs, _ in series)
    if len(series) > 1:
        for xs, ys in series:
            plot_line(axes, xs, ys, linewidth=0.7, alpha=0.4, markersize=3, **style)
    x_values = [value for value in series[0][0] if start < value < end]
    x_values = sorted({start, *x_values, end}) if start <= end else []
    plot_line(
        axes, x_values, np.mean([np.interp(x_values, xs, ys) for xs, ys in series], axis=0), **style
    )
    return True


def _configure_y_axis(axes: Axes, score: str) -> None:
    if score != "perplexity":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        return
    y_min = min(axes.dataLim.y0, axes.get_ylim()[1])
    if axes.get_ylim()[1] > 4 * y_min > 0:
        # Limit the y range, so that a diverged run doesn't compress the other curves.
        axes.set_ylim(0.9 * y_min, min(axes.get_ylim()[1], 100 * y_min))
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.yaxis.set_minor_formatter(NullFormatter())


def _wrap_label(label: str, width: int) -> str:
    return textwrap.fill(label, width, max_lines=3, placeholder="…")
