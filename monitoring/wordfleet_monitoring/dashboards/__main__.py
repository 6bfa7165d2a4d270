"""Writes the dashboards' JSON, which is committed so that users need no SDK."""

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from wordfleet_monitoring.configuration import DASHBOARDS_DIRECTORY
from wordfleet_monitoring.dashboards import fleet, pi

# Grafana 12.0's version. The SDK's default is newer, and Grafana can't downgrade a dashboard.
_SCHEMA_VERSION = 41


def generate_dashboards() -> dict[str, str]:
    encoder = JSONEncoder(sort_keys=True, indent=1)
    dashboards = {
        "fleet.json": fleet.build_fleet_dashboard().build(),
        "pi.json": pi.build_pi_dashboard().build(),
    }
    for dashboard in dashboards.values():
        dashboard.schema_version = _SCHEMA_VERSION
    return {name: encoder.encode(dashboard) + "\n" for name, dashboard in dashboards.items()}


if __name__ == "__main__":
    for name, text in generate_dashboards().items():
        (DASHBOARDS_DIRECTORY / name).write_text(text)
