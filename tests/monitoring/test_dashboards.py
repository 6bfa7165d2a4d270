import configparser
import itertools
import json
import re

import pytest
import yaml

from tests.support.prometheus import run_promtool
from wordfleet_deploy.containers.services import load_service_definition
from wordfleet_monitoring.configuration import (
    DASHBOARDS_DIRECTORY,
    GRAFANA_DIRECTORY,
    list_panel_queries,
)
from wordfleet_monitoring.dashboards import promql
from wordfleet_monitoring.dashboards.__main__ import generate_dashboards
from wordfleet_monitoring.targets import compute_pi_id

DASHBOARDS = {
    path.name: json.loads(path.read_text()) for path in DASHBOARDS_DIRECTORY.glob("*.json")
}
TABLES = [
    panel
    for dashboard in DASHBOARDS.values()
    for panel in dashboard["panels"]
    if panel["type"] == "table"
]
# Grafana appends an unknown unit ID to the number, so a typo would raise no error.
UNITS = {"none", "string", "locale", "percentunit", "s", "celsius", "decbytes", "Bps"}
UNITS |= {"hertz", "volt", "watt", "dBm"}


def get_overridden_settings(panel):
    """Return the effective settings of each series or column that has overrides."""
    config = panel["fieldConfig"]
    return {
        override["matcher"]["options"]: config["defaults"]
        | {setting["id"]: setting["value"] for setting in override["properties"]}
        for override in config["overrides"]
    }


def check_queries(tmp_path, series, expected):
    """`series` has values 15 s apart. `expected` maps each query to its samples."""
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    queries = [
        {"expr": query, "eval_time": "1m", "exp_samples": samples}
        for query, samples in expected.items()
    ]
    test = {"interval": "15s", "input_series": inputs, "promql_expr_test": queries}
    (tmp_path / "test.yml").write_text(yaml.safe_dump({"tests": [test]}))
    run_promtool("test", "rules", tmp_path / "test.yml")


def test_committed_json_matches_generated_json():
    committed = {name: (DASHBOARDS_DIRECTORY / name).read_text() for name in DASHBOARDS}
    assert committed == generate_dashboards(), "Run: python -m wordfleet_monitoring.dashboards"


@pytest.mark.parametrize("dashboard", DASHBOARDS)
def test_panels_fill_the_grid_without_overlap(dashboard):
    cells = []
    for panel in DASHBOARDS[dashboard]["panels"]:
        x, y, width, height = (panel["gridPos"][key] for key in "xywh")
        cells += itertools.product(range(x, x + width), range(y, y + height))
    row_count = max(y for _, y in cells) + 1
    assert sorted(cells) == list(itertools.product(range(24), range(row_count)))


@pytest.mark.parametrize("dashboard", DASHBOARDS)
def test_dashboards_use_only_features_of_the_pinned_grafana(dashboard):
    assert ":12.0." in load_service_definition("grafana")["image"], (
        "Check the schema and the tables' options."
    )
    assert DASHBOARDS[dashboard]["schemaVersion"] == 41
    for panel in DASHBOARDS[dashboard]["panels"]:
        for settings in (
            panel["fieldConfig"]["defaults"],
            *get_overridden_settings(panel).values(),
        ):
            # Grafana puts its own space before a suffix, and `locale` shows three decimals.
            assert settings["unit"] in UNITS or re.fullmatch(r"suffix:\S+", settings["unit"])
            assert settings["unit"] != "locale" or settings["decimals"] == 0


@pytest.mark.parametrize("table", TABLES, ids=lambda table: table["title"])
def test_tables_show_names_as_text_and_a_missing_name_as_a_dash(table):
    columns = get_overridden_settings(table)
    for name in {"Pi"} | columns.keys() & {"pi"}:
        assert (columns[name]["unit"], columns[name]["noValue"]) == ("string", "–")


@pytest.mark.parametrize("table", TABLES, ids=lambda table: table["title"])
def test_tables_fit_a_page_of_1100_pixels(table):
    min_width = table["fieldConfig"]["defaults"]["custom"]["minWidth"]
    column_titles = table["transformations"][-1]["options"]["renameByName"].values()
    widths = [
        get_overridden_settings(table).get(name, {}).get("custom.minWidth", min_width)
        for name in column_titles
    ]
    assert sum(widths) <= 1100 * table["gridPos"]["w"] / 24


def test_device_counts_are_empty_when_the_aggregator_is_down(tmp_path):
    count_queries = [query.expr for query in list_panel_queries("a") if query.panel == "Pis"]
    assert len(count_queries) == 2
    check_queries(tmp_path, {'up{job="aggregator"}': "0x4"}, {expr: [] for expr in count_queries})


def test_provisioning_references_existing_paths_and_data_sources():
    def resolve_container_path(path):
        return GRAFANA_DIRECTORY / path.removeprefix("/etc/grafana/")

    settings = configparser.ConfigParser()
    settings.read(GRAFANA_DIRECTORY / "grafana.ini")
    assert resolve_container_path(settings["dashboards"]["default_home_dashboard_path"]).is_file()
    assert not any(map(settings["analytics"].getboolean, settings["analytics"]))
    assert not settings["news"].getboolean("news_feed_enabled")
    assert settings["plugins"].getboolean("preinstall_disabled")
    assert settings["security"].getboolean("disable_gravatar")
    provisioning = {
        path.parent.name: yaml.safe_load(path.read_text())
        for path in GRAFANA_DIRECTORY.glob("*/*/*.yml")
    }
    assert provisioning.keys() == {"alerting", "dashboards", "datasources", "plugins"}
    dashboards, sources = provisioning["dashboards"], provisioning["datasources"]
    assert (
        resolve_container_path(dashboards["providers"][0]["options"]["path"])
        == DASHBOARDS_DIRECTORY
    )
    used_uids = {
        panel["datasource"]["uid"]
        for dashboard in DASHBOARDS.values()
        for panel in dashboard["panels"]
    }
    assert used_uids == {source["uid"] for source in sources["datasources"]}


def test_device_name_is_never_interpolated_into_a_query():
    (variable,) = (
        candidate
        for dashboard in DASHBOARDS.values()
        for candidate in dashboard["templating"].get("list", ())
    )
    # Grafana shows the name, but puts only this hexadecimal id in place of $pi.
    assert variable["regex"].endswith('pi="(?<value>[0-9a-f]+)"/')
    assert not variable["allowCustomValue"]
    assert not any("$" in query.expr for query in list_panel_queries("a"))


def test_fleet_time_series_count_is_independent_of_device_count():
    for panel in DASHBOARDS["fleet.json"]["panels"]:
        for target in panel["targets"] if panel["type"] == "timeseries" else ():
            expr = target["expr"]
            assert "wordfleet_run_" in expr or expr.startswith(
                ("quantile", "sum(", "count(", "min(")
            )


def test_empty_when_healthy_queries_return_existing_series(tmp_path):
    device_labels = f'device="a",pi="{compute_pi_id("a")}"'
    alert = 'alertname="PiHot",device="a",severity="warning"'
    power = f"wordfleet_pi_power_watts{{{device_labels}}}"
    wifi = f"wordfleet_pi_wifi_signal_dbm{{{device_labels}}}"
    series = {f'ALERTS{{{alert},alertstate="firing",pi="{compute_pi_id("a")}"}}': "1x4"}
    labels_by_panel = {"Alerts": f"{{{alert}}}", "Power": power, "WiFi signal": wifi}
    labels_by_panel["Privacy spent"] = "wordfleet_run_epsilon"
    series["wordfleet_run_epsilon"] = "1x4"
    optional_queries = [query for query in list_panel_queries("a") if query.empty_when_healthy]
    expected = {
        query.expr: [{"labels": labels_by_panel[query.panel], "value": 1}]
        for query in optional_queries
    }
    check_queries(tmp_path, series | {power: "1x4", wifi: "1x4"}, expected)


def test_state_query_returns_the_most_severe_matching_state(tmp_path):
    series_by_state = {
        "gone": ("up", 'job="pi"', "0x4"),
        "trainer down": ("wordfleet_trainer_up", "", "0x4"),
        "text unreadable": ("wordfleet_trainer_text_readable", "", "0x4"),
        "not connected": ("wordfleet_trainer_connected", "", "0x4"),
        "throttled or under-powered": ("wordfleet_pi_throttle_active", 'flag="throttled"', "1x4"),
        "resting to cool": ("wordfleet_trainer_paced_seconds_total", "", "0+5x4"),
        "well": ("up", 'job="pi"', "1x4"),
    }
    series, expected = {}, []
    for value, (state, _) in promql.DEVICE_STATES.items():
        device_labels = f'device="{state}",pi="{value}"'
        for metric, labels, values in list(series_by_state.values())[value:]:
            series.setdefault(f"{metric}{{{device_labels},{labels}}}", values)
        expected.append({"labels": f"{{{device_labels}}}", "value": value})
    assert list(series_by_state) == [state for state, _ in promql.DEVICE_STATES.values()]
    check_queries(tmp_path, series, {promql.build_state_query(): expected})
