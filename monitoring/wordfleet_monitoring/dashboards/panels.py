"""Builders for the panel types that both dashboards use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as common_models
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from wordfleet_monitoring.configuration import EMPTY_WHEN_HEALTHY

DATA_SOURCE = common_models.DataSourceRef("prometheus", "prometheus")
Panel = stat.Panel | table.Panel | timeseries.Panel
PanelT = TypeVar("PanelT", stat.Panel, table.Panel, timeseries.Panel)
ValueLabels = Mapping[int, tuple[str, str]]
_GRID_COLUMN_COUNT = 24
# In pixels. At Grafana's default of 150, neither table fits a laptop's screen.
_MIN_COLUMN_WIDTH = 80


class Query(NamedTuple):
    expr: str
    legend: str = ""
    empty_when_healthy: bool = False


@dataclass(frozen=True)
class Column:
    """`expr` returns one value per Pi. `threshold_colors` maps each lower bound to a color."""

    title: str
    expr: str
    unit: str
    threshold_colors: Mapping[float, str] = field(default_factory=dict)
    value_labels: ValueLabels = field(default_factory=dict)
    overrides: Sequence[model.DynamicConfigValue] = ()


def build_dashboard(
    title: str, uid: str, *rows: tuple[int, Sequence[Panel]]
) -> dashboard.Dashboard:
    """Build a dashboard from `rows`, each a height and the panels that divide its width equally."""
    builder = dashboard.Dashboard(title).uid(uid).tags(["wordfleet"]).readonly().refresh("5s")
    builder.time("now-15m", "now").tooltip(model.DashboardCursorSync.CROSSHAIR)
    sized_panels = [
        (height, _GRID_COLUMN_COUNT // len(row), panel) for height, row in rows for panel in row
    ]
    for panel_id, (height, width, panel) in enumerate(sized_panels, 1):
        builder.with_panel(panel.id(panel_id).height(height).span(width))
    return builder


def build_stat_panel(title: str, unit: str, *queries: Query, description: str = "") -> stat.Panel:
    panel = _configure_panel(stat.Panel(), title, unit, queries, description)
    panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    has_legend = any(query.legend for query in queries)
    modes = common_models.BigValueTextMode
    panel.text_mode(modes.VALUE_AND_NAME if has_legend else modes.VALUE).wide_layout(False)
    return (
        panel.graph_mode(common_models.BigValueGraphMode.NONE)
        .thresholds(build_thresholds({}))
        .no_value("–")
    )


def build_timeseries_panel(
    title: str, unit: str, *queries: Query, description: str = ""
) -> timeseries.Panel:
    legend = (
        common.VizLegendOptions().show_legend(True).placement(common_models.LegendPlacement.BOTTOM)
    )
    tooltip = common.VizTooltipOptions().mode(common_models.TooltipDisplayMode.MULTI)
    panel = _configure_panel(timeseries.Panel(), title, unit, queries, description).line_width(2)
    panel.legend(legend.display_mode(common_models.LegendDisplayMode.LIST))
    return panel.tooltip(tooltip.sort(common_models.SortOrder.DESCENDING))


def stack_series(panel: timeseries.Panel) -> timeseries.Panel:
    stacking = common.StackingConfig().mode(common_models.StackingMode.NORMAL)
    return panel.stacking(stacking).fill_opacity(60).line_width(0).min(0)


def add_limit_line(panel: timeseries.Panel, legend: str) -> timeseries.Panel:
    """Draw the series named `legend` as a red dashed line."""
    red_override = build_override("color", {"mode": "fixed", "fixedColor": "red"})
    dashed_override = build_override("custom.lineStyle", {"fill": "dash", "dash": [10, 10]})
    return panel.override_by_name(legend, [red_override, dashed_override])


def build_alerts_panel(selector: str) -> table.Panel:
    expr = f'max by (alertname, device, severity) (ALERTS{{alertstate="firing"{selector}}})'
    panel = _configure_panel(
        table.Panel(), "Alerts", "none", [Query(expr, empty_when_healthy=True)], ""
    )
    titles_by_field = {"alertname": "Alert", "device": "Pi", "severity": "Severity"}
    # An alert with no device label has an empty cell, which would show the panel's no-value text.
    panel.override_by_name("Pi", [_build_string_override(), build_override("noValue", "–")])
    panel.with_transformation(_build_organize_transform(titles_by_field, "Value")).min_width(
        _MIN_COLUMN_WIDTH
    )
    # This text also appears when Prometheus is down, so it must not claim that the fleet is
    # healthy.
    return panel.no_value("No alerts to show")


def build_pi_table(title: str, columns: Sequence[Column], description: str) -> table.Panel:
    """Build a table with a row per Pi, sorted by the first column and linked to its dashboard."""
    queries = [Query(f"max by (device, pi) ({column.expr})") for column in columns]
    panel = _configure_panel(table.Panel(), title, "none", queries, description).no_value("–")
    panel.min_width(_MIN_COLUMN_WIDTH)
    titles_by_field = {
        f"Value #{_get_ref_id(index)}": column.title for index, column in enumerate(columns)
    }
    panel.with_transformation(model.DataTransformerConfig("merge", options={}))
    panel.with_transformation(_build_organize_transform({"device": "Pi"} | titles_by_field))
    url = "/d/wordfleet-pi?var-pi=${__data.fields.pi}&${__url_time_range}"
    link = {"title": "This Pi's page", "url": url}
    panel.override_by_name("Pi", [_build_string_override(), build_override("links", [link])])
    panel.override_by_name("pi", [_build_string_override(), build_override("custom.hidden", True)])
    for column in columns:
        overrides = [
            build_override("unit", column.unit),
            build_override("thresholds", build_thresholds(column.threshold_colors).build()),
            build_override("mappings", build_value_mappings(column.value_labels)),
            build_override("custom.cellOptions", {"type": "color-text"}),
        ]
        panel.override_by_name(column.title, [*overrides, *column.overrides])
    return panel.sort_by([common.TableSortByFieldState().display_name(columns[0].title)])


def build_thresholds(
    colors: Mapping[float, str], base_color: str = "text"
) -> dashboard.ThresholdsConfig:
    steps = [model.Threshold(value, color) for value, color in colors.items()]
    thresholds = dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE)
    return thresholds.steps([model.Threshold(None, base_color), *steps])


def build_value_mappings(value_labels: ValueLabels) -> list[model.ValueMapping]:
    """Map each value to its display text and color."""
    results = {
        str(value): model.ValueMappingResult(*text_and_color)
        for value, text_and_color in value_labels.items()
    }
    return [model.ValueMap(results)] if results else []


def build_override(name: str, value: object) -> model.DynamicConfigValue:
    return model.DynamicConfigValue(name, value)


def _configure_panel(
    panel: PanelT, title: str, unit: str, queries: Sequence[Query], description: str
) -> PanelT:
    for index, query in enumerate(queries):
        ref_id = (
            f"{EMPTY_WHEN_HEALTHY}_{_get_ref_id(index)}"
            if query.empty_when_healthy
            else _get_ref_id(index)
        )
        target = prometheus.Dataquery().expr(query.expr).ref_id(ref_id).datasource(DATA_SOURCE)
        if isinstance(panel, table.Panel):
            target.format(PromQueryFormat.TABLE)
        else:
            target.legend_format(query.legend or title)
        panel.with_target(
            target.range() if isinstance(panel, timeseries.Panel) else target.instant()
        )
    return panel.title(title).description(description).unit(unit).datasource(DATA_SOURCE)


def _build_string_override() -> model.DynamicConfigValue:
    """Use the unit `string`: any other displays and links an ID such as 007 as a number."""
    return build_override("unit", "string")


def _build_organize_transform(
    titles_by_field: Mapping[str, str], *excluded_columns: str
) -> model.DataTransformerConfig:
    options = {
        "renameByName": titles_by_field,
        "excludeByName": dict.fromkeys(("Time", *excluded_columns), True),
    }
    return model.DataTransformerConfig("organize", options=options)


def _get_ref_id(index: int) -> str:
    return chr(ord("A") + index)
