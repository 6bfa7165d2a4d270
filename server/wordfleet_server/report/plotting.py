"""Styles, layout and SVG rendering shared by the report's figures."""

import io
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from wordfleet.array_types import Array

LineStyle = dict[str, Any]
# Matplotlib's default colors, without gray, which is reserved for groups beyond this list.
COLORS = [f"C{index}" for index in (0, 1, 2, 3, 4, 5, 6, 8, 9)] + ["#1a1a55"]
GRAY = "0.72"
_MAX_POINTS = 300


def create_subplots(
    row_count: int, column_count: int, height: float, **subplot_options: Any
) -> tuple[Figure, Array]:
    figure = Figure(figsize=(11, height), layout="constrained")
    grid = figure.subplots(row_count, column_count, squeeze=False, **subplot_options)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    return figure, grid


def create_tick_locator(integer_only: bool = True) -> MaxNLocator:
    return MaxNLocator(
        6, steps=[1, 2, 5, 10], integer=integer_only, min_n_ticks=1 if integer_only else 2
    )


def add_legend(figure: Figure, entries: Sequence[tuple[str, LineStyle]]) -> None:
    """Add a legend below the panels, and increase the figure's height to fit it."""
    labels = [textwrap.fill(label, 110) for label, _ in entries]
    column_count = max(1, min(5, 115 // (max(map(len, labels)) + 8)))
    line_count = -(-sum(label.count("\n") + 1 for label in labels) // column_count)
    figure.set_figheight(figure.get_figheight() + 0.22 * line_count + 0.15)
    handles = [Line2D([], [], **style) for _, style in entries]
    legend = figure.legend(
        handles, labels, loc="outside lower center", ncols=column_count, frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def plot_line(axes: Axes, x: Any, y: Any, **style: Any) -> None:
    """Plot `y` against `x`. A series over `_MAX_POINTS` is binned, and a short one has markers."""
    if len(x) > _MAX_POINTS:
        bin_starts = np.linspace(0, len(x), _MAX_POINTS, endpoint=False, dtype=int)
        bin_sizes = np.diff(bin_starts, append=len(x))
        x, y = (
            np.add.reduceat(np.asarray(values, float), bin_starts) / bin_sizes for values in (x, y)
        )
    axes.plot(x, y, marker="." if len(x) < 25 else "", **style)


def render_svg(figure: Figure) -> Markup:
    buffer = io.StringIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "wordfleet"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text, in its own fonts.
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator")))
    svg = buffer.getvalue()
    return Markup(svg[svg.index("<svg") :])
