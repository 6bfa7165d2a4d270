"""The service and image definitions that emulated and real fleets share."""

import re
from urllib.parse import urlsplit

import pytest
import yaml

from tests.support import ROOT
from wordfleet_deploy.containers.services import load_service_definition
from wordfleet_monitoring.configuration import GRAFANA_DIRECTORY


@pytest.mark.parametrize("name", ["prometheus", "grafana"])
def test_health_checks_bypass_dockers_proxy(name):
    assert load_service_definition(name)["healthcheck"]["test"][1:4] == ["wget", "-Y", "off"]


def test_both_images_have_the_same_base():
    client, server = (
        re.findall(r"^ARG WORDFLEET.*", (ROOT / role / "Dockerfile").read_text(), re.MULTILINE)
        for role in ("client", "server")
    )
    assert client == server != []


def test_grafana_queries_bypass_dockers_proxy():
    sources = yaml.safe_load(
        (GRAFANA_DIRECTORY / "provisioning/datasources/prometheus.yml").read_text()
    )
    hosts = {urlsplit(source["url"]).hostname for source in sources["datasources"]}
    assert hosts == set(load_service_definition("grafana")["environment"]["NO_PROXY"].split(","))
