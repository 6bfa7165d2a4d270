"""The checks' parsers, on sample output of a Pi. `test_ssh` runs the probes on real hosts."""

import sys
import time

import pytest
import yaml

from wordfleet.tls.certificate_authority import CertificateAuthority
from wordfleet_deploy import checks
from wordfleet_deploy.checks import (
    architecture,
    cgroups,
    clock,
    disk,
    docker,
    memory,
    path_to_aggregator,
    power,
    this_machine,
    vcgencmd,
)
from wordfleet_deploy.config import Machine
from wordfleet_deploy.config.hosts import Destination
from wordfleet_deploy.config.schema import AggregatorTable
from wordfleet_deploy.releases import aggregator, pi
from wordfleet_deploy.remote.host import Host
from wordfleet_deploy.state import DeployState


@pytest.fixture
def host():
    machine = Machine("pi1", Destination("pi1"))
    return Host(
        machine, "/home", "project", login_ids="1000:1000", aggregator_address="laptop.local:9092"
    )


def format_docker_output(client="", engine="", compose="", debian="13"):
    return f"client={client}\nengine={engine}\ncompose={compose}\ndebian={debian}"


@pytest.mark.parametrize(
    ("check", "output", "expected_text", "is_blocking"),
    [
        (architecture, "armhf", "64-bit", True),
        (disk, "Avail\n400000000", "0.4 GB", True),
        (memory, "MemTotal: 230000 kB", "236 MB", True),
        (cgroups, "cpuset cpu io pids", "cgroup_enable=memory", False),
        (vcgencmd, "/usr/bin/vcgencmd", "no group-readable device", False),
        (power, "throttled=0x50005", "is too low", False),
        (power, "throttled=0x50000", "too low since boot", False),
        (docker, format_docker_output(), "Deploy installs it", False),
        (docker, format_docker_output("/usr/bin/docker", "", "2.26.1-4"), "not running", False),
        (docker, format_docker_output(debian="12"), "Trixie", True),
        (
            docker,
            format_docker_output("/usr/bin/docker", "20.10.24+dfsg1", debian="12"),
            "too old",
            True,
        ),
        (path_to_aggregator, "127.0.0.1\nbash: connect: No route to host", "firewall", True),
    ],
)
def test_probe_output_is_parsed_into_problem_and_fix(
    host, check, output, expected_text, is_blocking
):
    problem = check.parse_probe_output(output, host)
    assert expected_text in f"{problem.description} {problem.fix}"
    assert problem.is_blocking == is_blocking


@pytest.mark.parametrize(
    ("skew_seconds", "expected_text"),
    [(90_000, "fast"), (-90_000, "slow"), (20, None), (-600, None)],
)
def test_clock_offset_over_one_day_is_a_problem(host, skew_seconds, expected_text):
    now = int(time.time())
    problem = clock.parse_probe_output(f"{now} {now + skew_seconds}", host)
    assert expected_text in problem.description if expected_text else problem is None


def test_new_check_module_is_discovered(host, tmp_path, monkeypatch):
    (tmp_path / "fan.py").write_text(
        "from wordfleet_deploy.remote.host import CheckProblem, HostKind\n"
        "HOST_KINDS = (HostKind.PI,)\n"
        "def build_probe_script(host): return 'echo still'\n"
        "def parse_probe_output(output, host):\n"
        "    return CheckProblem(f'Its fan is {output}.', 'Plug it in.')\n"
    )
    monkeypatch.setattr(checks, "__path__", [str(tmp_path)])
    checks.run_checks(host)
    del sys.modules["wordfleet_deploy.checks.fan"]
    assert host.describe_blocking_problems() == "Its fan is still. Plug it in."


@pytest.mark.parametrize(("option", "user"), [("rootless", "0:0"), ("cgroupns", "1000:1000")])
def test_local_containers_run_as_the_owner_of_the_keys(tmp_path, option, user):
    local_host = Host(Machine("aggregator", None), "/home", "project", login_ids="1000:1000")
    output = f"amd64\n5.5.1\n[name=seccomp,profile=builtin name={option}]"
    assert not this_machine.parse_probe_output(output, local_host)
    with (state := DeployState(tmp_path)).acquire_lock():
        release = aggregator.build_aggregator_release(local_host, "image", state, AggregatorTable())
    assert {service["user"] for service in release.services.values()} == {user}


def test_pi_zero_release_has_firmware_device_and_no_privileges(host, tmp_path):
    outputs = {
        architecture: "arm64",
        memory: "MemTotal: 426000 kB",
        cgroups: "cpuset cpu io memory pids",
        vcgencmd: "/usr/bin/vcgencmd\n/dev/vcio\n44",
        power: "throttled=0x80000",
        docker: format_docker_output("/usr/bin/docker", "28.2.2", "v2.40.1", debian="12"),
        path_to_aggregator: "127.0.0.7\nbash: connect: Connection refused",
    }
    assert not any(check.parse_probe_output(output, host) for check, output in outputs.items())
    host.text_path, host.text_owner = "/srv/text", "0:0"
    release = pi.build_pi_release(
        host, "image", CertificateAuthority(tmp_path).issue_device_identity("pi1"), {}
    )
    services = yaml.safe_load(release.compose_file)["services"]
    trainer, exporter = services["trainer"], services["exporter"]

    assert host.platform == "linux/arm64"
    assert (exporter["devices"], exporter["group_add"]) == (["/dev/vcio:/dev/vcio"], ["44"])
    assert "devices" not in trainer
    assert "/srv/text" not in str(exporter)
    assert trainer["user"] == exporter["user"] == "1000:1000"
    assert trainer["command"][-1] == "127.0.0.7:9092"
    assert 280e6 < trainer["mem_limit"] < 330e6
    assert not {"privileged", "cap_add"} & {*trainer, *exporter}
