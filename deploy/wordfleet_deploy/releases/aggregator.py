"""The aggregator host's release: the aggregator, Prometheus and Grafana."""

from pathlib import Path

from wordfleet_deploy.config.schema import AggregatorTable
from wordfleet_deploy.containers.services import load_service_definition
from wordfleet_deploy.releases import (
    Release,
    build_certificate_labels,
    create_data_mount,
    list_key_files,
)
from wordfleet_deploy.remote.file_transfer import FileContents, hash_files
from wordfleet_deploy.remote.host import Host
from wordfleet_deploy.state import DeployState
from wordfleet_monitoring import FLEET_PORT
from wordfleet_monitoring.configuration import GRAFANA_DIRECTORY, PROMETHEUS_DIRECTORY

EXPORTERS_FILE = "order/exporters.json"
_SCRAPER_KEYS_DIRECTORY = "keys/scraper"
_WRITABLE_DIRECTORIES = ("runs", "cache", "targets", "prometheus", "grafana")


def build_aggregator_release(
    host: Host, image: str, state: DeployState, ports: AggregatorTable
) -> Release:
    """Build a release that exposes only the fleet port. Grafana listens on loopback."""
    identity = state.authority.issue_aggregator_identity()
    scraper_identity = state.authority.issue_scraper_identity()
    prometheus_files = _list_files(PROMETHEUS_DIRECTORY)
    grafana_files = {
        **_list_files(GRAFANA_DIRECTORY),
        "admin-password": state.ensure_dashboard_password_file(),
    }
    directories = {
        f"configuration/{hash_files(files)}": files for files in (prometheus_files, grafana_files)
    }
    prometheus_directory, grafana_directory = directories

    aggregator = load_service_definition(
        "aggregator",
        image=image,
        labels=build_certificate_labels(identity),
        ports=[f"{ports.port}:{FLEET_PORT}"],
        volumes=[
            create_data_mount(host, "keys", "/keys"),
            create_data_mount(host, "order", "/order"),
            *(
                create_data_mount(host, name, f"/{name}", writable=True)
                for name in ("runs", "cache", "targets")
            ),
        ],
    )
    aggregator["command"] += ["--exporters", f"/{EXPORTERS_FILE}", "--targets", "/targets/pis.json"]
    prometheus = load_service_definition(
        "prometheus",
        labels=build_certificate_labels(scraper_identity),
        volumes=[
            create_data_mount(host, prometheus_directory, "/etc/wordfleet/prometheus"),
            create_data_mount(host, _SCRAPER_KEYS_DIRECTORY, "/etc/wordfleet/keys"),
            create_data_mount(host, "targets", "/etc/wordfleet/targets"),
            create_data_mount(host, "prometheus", "/prometheus", writable=True),
        ],
    )
    grafana = load_service_definition(
        "grafana",
        ports=[f"127.0.0.1:{ports.dashboard_port}:3000"],
        volumes=[
            create_data_mount(host, grafana_directory, "/etc/grafana"),
            create_data_mount(host, "grafana", "/var/lib/grafana", writable=True),
        ],
    )
    services = {"aggregator": aggregator, "prometheus": prometheus, "grafana": grafana}
    compose_config = {
        "services": {
            name: service | {"user": host.container_user} for name, service in services.items()
        }
    }
    keys = {**list_key_files(identity), **list_key_files(scraper_identity, _SCRAPER_KEYS_DIRECTORY)}
    return Release(image, compose_config, keys, directories, _WRITABLE_DIRECTORIES)


def _list_files(directory: Path) -> FileContents:
    return {
        path.relative_to(directory).as_posix(): path
        for path in directory.rglob("*")
        if path.is_file()
    }
