"""Renders the report's HTML, which has no scripts or external resources."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.colors import to_hex

from wordfleet_server.report import curves, devices, suggestion_samples
from wordfleet_server.report.groups import TrialGroup, find_differing_keys, format_setting
from wordfleet_server.report.plotting import render_svg

GENERATOR_TAG = b'<meta name="generator" content="wordfleet">'
# Limits for the page. The CSV files are complete.
_MAX_PLOTTED_FLEETS, _MAX_LISTED_DEVICES = 4, 100

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
)


def render_page(
    title: str,
    groups: Sequence[TrialGroup],
    sample_suggestions: suggestion_samples.SampleSuggestions | None = None,
) -> bytes:
    trials = [trial for group in groups for trial in group.trials]
    single_trial = trials[0] if len(trials) == 1 else None
    fleets = [fleet for group in groups if (fleet := _build_fleet_telemetry(group))]
    epoch_figures = (
        (group.label, figure)
        for group in groups
        if (figure := curves.plot_local_epoch_losses(group.trials[0]))
    )
    differing_keys = find_differing_keys([group.settings for group in groups])
    page = _TEMPLATES.get_template("page.html").render(
        title=title,
        groups=groups,
        single_trial=single_trial,
        colors=[to_hex(curves.get_color(rank)) for rank in range(len(groups))],
        learning_figure=curves.learning(groups),
        loss_figure=curves.plot_loss_curves(groups),
        max_panels=curves.MAX_PANELS,
        distribution_figure=curves.plot_score_distribution(groups),
        epoch_figures=list(islice(epoch_figures, _MAX_PLOTTED_FLEETS)),
        fleets=fleets,
        max_fleets=_MAX_PLOTTED_FLEETS,
        max_devices=_MAX_LISTED_DEVICES,
        plot_devices=devices.plot_device_telemetry,
        samples=[(title, sample_suggestions)]
        if sample_suggestions
        else suggestion_samples.collect_sample_suggestions(groups),
        differing_keys=differing_keys,
        common_settings={
            key: value for key, value in groups[0].settings.items() if key not in differing_keys
        },
        versions=sorted(
            {item for trial in trials for item in trial.metadata.get("versions", {}).items()}
        ),
        coverages={
            round(trial.test_scores["coverage"], 4)
            for trial in trials
            if "coverage" in trial.test_scores
        },
        render_svg=render_svg,
        format_setting=format_setting,
    )
    return page.encode(errors="replace")


def _build_fleet_telemetry(group: TrialGroup) -> dict[str, Any] | None:
    """Return the group's first trial with telemetry, and that telemetry pooled over devices."""
    for trial in group.trials:
        if any(device.has_telemetry for device in trial.devices):
            pooled = [telemetry for device in trial.devices for telemetry in device.round_telemetry]
            return {
                "label": group.label,
                "trial": trial,
                "pooled": devices.DeviceHistory("", pooled),
            }
    return None
