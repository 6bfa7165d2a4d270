"""The plots of the results page."""

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from benchmarks.results.corpus_statistics import CorpusStatistics
from benchmarks.results.findings import Runs
from benchmarks.results.plan import CELLS, CORPORA, PROXIMAL_COEFFICIENTS, STRATEGIES
from benchmarks.results.thesis import EPOCHS
from wordfleet_server.report import curves
from wordfleet_server.report.plotting import LineStyle, add_legend, create_subplots, plot_line
from wordfleet_server.report.trials import Trial

_BASELINE_STYLES: dict[str, LineStyle] = {
    "central": {"color": "0.1", "linestyle": "--"},
    "5-gram": {"color": "0.5", "linestyle": "-."},
    "local only": {"color": "0.5", "linestyle": ":"},
}


def create_figures(
    runs: Runs, statistics: Mapping[str, CorpusStatistics]
) -> Iterator[tuple[str, Figure]]:
    yield "default", _plot_default_recipe(runs)
    yield "strategies", _plot_strategies(runs)
    yield "authors", _plot_authors_and_proximal(runs, statistics)
    yield "thesis", _plot_thesis_runs(runs)
    if epoch_figure := curves.plot_local_epoch_losses(runs[f"thesis/{EPOCHS[-1]}"]):
        yield "epochs", epoch_figure


def _plot_top1_curve(axes: Axes, trial: Trial, **style: object) -> None:
    plot_line(axes, *trial.get_series("round", "top1"), **style)
    axes.set(xlabel="round", ylabel="validation top-1")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))


def _plot_baseline(axes: Axes, trial: Trial, name: str) -> None:
    axes.axhline(trial.validation_scores["top1"], **_BASELINE_STYLES[name])


def _plot_default_recipe(runs: Runs) -> Figure:
    figure, grid = create_subplots(1, 2, 3.2)
    styles: dict[str, LineStyle] = {"a device an author": {"color": "C0"}}
    styles["the 2023 paper's FedAvg"] = {"color": "C1"}
    for axes, corpus in zip(grid[0], CORPORA, strict=True):
        for name, style in zip(("simulated", "lstm-fedavg"), styles.values(), strict=True):
            _plot_top1_curve(axes, runs[f"{corpus}/{name}"], **style)
        _plot_baseline(axes, runs[f"{corpus}/central"], "central")
        _plot_baseline(axes, runs[f"{corpus}/ngram"], "5-gram")
        axes.set(title=corpus, ylim=(0.05, None))
    add_legend(
        figure,
        [*styles.items(), *((name, _BASELINE_STYLES[name]) for name in ("central", "5-gram"))],
    )
    return figure


def _plot_strategies(runs: Runs) -> Figure:
    figure, grid = create_subplots(2, 2, 6, sharey=True)
    for row, corpus in zip(grid, CORPORA, strict=True):
        for axes, cell in zip(row, CELLS, strict=True):
            for index, strategy in enumerate(STRATEGIES):
                _plot_top1_curve(axes, runs[f"{corpus}/{cell}-{strategy}"], color=f"C{index}")
            _plot_baseline(axes, runs[f"{corpus}/{cell}-central"], "central")
            _plot_baseline(axes, runs[f"{corpus}/{cell}-local"], "local only")
            axes.set_title(f"{corpus}, {cell.upper()}")
    legend_entries: list[tuple[str, LineStyle]] = [
        (strategy, {"color": f"C{index}"}) for index, strategy in enumerate(STRATEGIES)
    ]
    add_legend(
        figure,
        legend_entries + [(name, _BASELINE_STYLES[name]) for name in ("central", "local only")],
    )
    return figure


def _plot_authors_and_proximal(runs: Runs, statistics: Mapping[str, CorpusStatistics]) -> Figure:
    figure, ((author_axes, proximal_axes),) = create_subplots(1, 2, 3.2)
    for corpus in CORPORA:
        author_axes.hist(
            statistics[corpus].author_token_counts,
            np.geomspace(1, 1e5, 40),
            alpha=0.6,
            label=corpus,
        )
    author_axes.set(title="Tokens an author", xscale="log", xlabel="tokens", ylabel="authors")
    for mu in PROXIMAL_COEFFICIENTS:
        _plot_top1_curve(proximal_axes, runs[f"ubuntu_irc/long-{mu}"], label=f"μ = {mu:g}")
    proximal_axes.set_title("FedProx with 50 local epochs")
    for axes in (author_axes, proximal_axes):
        axes.legend(frameon=False)
    return figure


def _plot_thesis_runs(runs: Runs) -> Figure:
    figure, ((loss_axes, temperature_axes),) = create_subplots(1, 2, 3.2)
    legend_entries = []
    for index, epochs in enumerate(EPOCHS):
        device, style = runs[f"thesis/{epochs}"].devices[0], {"color": f"C{index}"}
        for key, linestyle in (("epoch_losses", "-"), ("epoch_validation_losses", "--")):
            values = np.concatenate(device.get_values(key))
            loss_axes.plot(
                np.arange(1, len(values) + 1) / epochs, values, linestyle=linestyle, **style
            )
        plot_line(
            temperature_axes,
            device.get_round_numbers("celsius"),
            device.get_values("celsius"),
            **style,
        )
        legend_entries.append((f"local epochs: {epochs}", style))
    loss_axes.set(title="Training loss, and validation (dashed)", xlabel="round", ylabel="loss")
    temperature_axes.set(title="Temperature (emulated)", xlabel="round", ylabel="°C")
    add_legend(figure, legend_entries)
    return figure
