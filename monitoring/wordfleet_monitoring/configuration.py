"""The Prometheus and Grafana configuration directories, and the dashboards' queries."""

import json
from pathlib import Path
from typing import NamedTuple

from wordfleet_monitoring.targets import compute_pi_id

PROMETHEUS_DIRECTORY = Path(__file__).with_name("prometheus")
GRAFANA_DIRECTORY = Path(__file__).with_name("grafana")
DASHBOARDS_DIRECTORY = GRAFANA_DIRECTORY / "dashboards"
# The `refId` prefix of a query that may return no data on a healthy fleet.
EMPTY_WHEN_HEALTHY = "empty_when_well"


class PanelQuery(NamedTuple):
    dashboard: str
    panel: str
    expr: str
    empty_when_healthy: bool


def list_panel_queries(device: str) -> list[PanelQuery]:
    """Return every query as Grafana would send it, with `device` selected on the Pi dashboard."""
    return [
        PanelQuery(
            path.stem,
            panel["title"],
            target["expr"].replace("$pi", compute_pi_id(device)).replace("$__rate_interval", "20s"),
            target["refId"].startswith(EMPTY_WHEN_HEALTHY),
        )
        for path in sorted(DASHBOARDS_DIRECTORY.glob("*.json"))
        for panel in json.loads(path.read_bytes())["panels"]
        for target in panel.get("targets", ())
    ]
