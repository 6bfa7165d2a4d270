"""Interruptions of a fleet whose aggregator is a remote host.

`test_fleet_lifecycle.py` covers the first deploy, a broken image, rollback and removal.
"""

import json
import shlex
import subprocess
import sys
import time
from datetime import timedelta
from types import SimpleNamespace

import httpx
import pytest

from tests.support import wait_until, write_corpus
from tests.support.acceptance_runs import run_benchmark
from tests.support.fleet_project import (
    DEVICE_DATA_DIRECTORY,
    FleetProject,
    read_container_start_times,
)
from tests.support.ssh_hosts import VirtualHost, VirtualNetwork
from wordfleet import Predictor
from wordfleet.tls import certificate_authority

pytestmark = pytest.mark.acceptance

STEPS = (
    *("Checking", "aggregator: installing Docker", "aggregator: packing"),
    *("aggregator: sending files", "aggregator: starting", "aggregator: verifying"),
    *("pi1: installing Docker", "pi1: packing", "pi1: sending", "disconnect"),
    *("pi1: sending files", "pi1: starting", "pi1: verifying", "pi2: updated"),
)
HOST_NAMES = ("aggregator", "pi1", "pi2")


@pytest.fixture(scope="module")
def fleet():
    with VirtualNetwork() as network:
        server = VirtualHost(network, "server")
        pis = [VirtualHost(network, "pi1", containerd=True), VirtualHost(network, "pi2")]
        project = FleetProject(
            network, hosts=["pi[1-2]"], corpus="chat.jsonl", deal="most-prolific", batch=1
        )
        project.update_settings(aggregator=project.settings["aggregator"] | {"host": "server"})
        write_corpus(project.directory / "chat.jsonl", author_count=4, messages_per_author=400)
        yield SimpleNamespace(server=server, pis=pis, project=project)


def kill_deploy_at_step(project, step):
    with project.start_fleet_command("deploy") as process:
        stderr_lines = []
        for line in process.stderr:
            stderr_lines.append(line)
            if line.startswith(step):
                break
        process.kill()
    assert stderr_lines[-1].startswith(step), "".join(stderr_lines)
    print(f"Killed at: {stderr_lines[-1].strip()}")


def disconnect_during_transfer(project, pi):
    """Drop the SSH connection after 10 MB of the image have been sent."""
    initial_bytes = pi.read_received_bytes()
    with project.start_fleet_command("deploy", "pi1") as process:
        wait_until(lambda: pi.read_received_bytes() > initial_bytes + 10e6)
        pi.run_script("kill $(pgrep -x sshd-session)")
        assert "pi1: skipped. The connection was lost" in process.stderr.read()
    assert process.returncode == 1
    assert not pi.run_script("docker images --quiet")
    print(f"Disconnected after {(pi.read_received_bytes() - initial_bytes) / 1e6:.0f} MB")


def deploy_and_wait_until_idle(project):
    project.run_fleet_command("deploy")
    wait_until(
        lambda: (
            time.sleep(3)
            or "Idle" in project.run_fleet_command("status", "aggregator")["training"]["stage"]
        ),
        240,
    )


def read_round_records(fleet):
    script = "cat /var/lib/wordfleet/aggregator/runs/002/rounds.jsonl 2>/dev/null || true"
    return [json.loads(line) for line in fleet.server.run_script(script).split("\n")[:-1]]


def wait_until_both_pis_train(fleet):
    """Wait for a round with two updates, ignoring rounds that were already in progress."""
    initial_count = len(read_round_records(fleet))
    wait_until(
        lambda: (
            time.sleep(1)
            or any(
                record["devices"] == 2 for record in read_round_records(fleet)[initial_count + 2 :]
            )
        ),
        180,
    )


def read_private_keys(fleet):
    return [pi.run_script(f"cat {DEVICE_DATA_DIRECTORY}/keys/key.pem") for pi in fleet.pis]


def test_deploy_resumes_after_kill_at_each_step_or_disconnect(fleet):
    """Each deploy is killed one step later than the previous one."""
    for step in STEPS:
        disconnect_during_transfer(
            fleet.project, fleet.pis[0]
        ) if step == "disconnect" else kill_deploy_at_step(fleet.project, step)
    deploy_and_wait_until_idle(fleet.project)
    run_directory = fleet.project.directory / fleet.project.run_fleet_command("model")["run"]
    assert json.loads((run_directory / "run.json").read_text())["words_by_device"].keys() == {
        "pi1",
        "pi2",
    }
    assert Predictor.load(run_directory).suggest("the farmer walked to ")[0] == "the"
    assert fleet.project.collect_host_results("deploy") == dict.fromkeys(HOST_NAMES, "unchanged")


def test_run_survives_reboot_address_changes_pause_and_certificate_renewal(fleet, monkeypatch):
    project, server, (first, second) = fleet.project, fleet.server, fleet.pis
    deploy_and_wait_until_idle(project)
    initial_keys = read_private_keys(fleet)
    project.run_fleet_command(
        "train", "--rounds", 1_000_000, "--set", "patience=0", "--set", "steps=200"
    )
    wait_until_both_pis_train(fleet)

    first.power_off()
    first.change_address()
    first.power_on()
    wait_until_both_pis_train(fleet)
    status_output = subprocess.check_output(
        [sys.executable, "-m", "wordfleet", "fleet", "status", "aggregator"],
        cwd=project.directory,
        text=True,
    )
    with subprocess.Popen(shlex.split(status_output.partition("while you run: ")[2])) as tunnel:
        try:
            wait_until(
                lambda: (
                    get_scraped_addresses(project) == {"pi1": first.address, "pi2": second.address}
                )
            )
        finally:
            tunnel.kill()

    server.run_script("docker pause wordfleet-aggregator-aggregator-1")
    time.sleep(45)  # Longer than the request and heartbeat timeouts.
    server.run_script("docker unpause wordfleet-aggregator-aggregator-1")
    wait_until_both_pis_train(fleet)

    server.change_address()
    results = project.collect_host_results("deploy")
    assert results == {"aggregator": "unchanged", "pi1": "updated", "pi2": "updated"}
    wait_until_both_pis_train(fleet)

    monkeypatch.setattr(certificate_authority, "_IDENTITY_VALIDITY", timedelta(days=30))
    monkeypatch.setattr(certificate_authority, "RENEWAL_WINDOW", timedelta(days=10_000))
    authority = certificate_authority.CertificateAuthority(project.directory / ".wordfleet/keys")
    # pi2's and the aggregator's certificates now expire in 30 days.
    authority.issue_device_identity("pi2")
    old_certificate, start_times = (
        second.run_script(f"cat {DEVICE_DATA_DIRECTORY}/keys/certificate.pem"),
        read_container_start_times(first),
    )
    assert project.collect_host_results("deploy") == {
        "aggregator": "updated",
        "pi1": "unchanged",
        "pi2": "updated",
    }
    renewed_certificate = second.run_script(f"cat {DEVICE_DATA_DIRECTORY}/keys/certificate.pem")
    assert renewed_certificate != old_certificate
    assert read_container_start_times(first) == start_times
    wait_until_both_pis_train(fleet)

    assert read_private_keys(fleet) == initial_keys
    round_numbers = [record["round"] for record in read_round_records(fleet)]
    assert round_numbers == list(range(1, len(round_numbers) + 1))
    assert project.collect_host_results("remove", *HOST_NAMES) == dict.fromkeys(
        HOST_NAMES, "removed"
    )
    assert not server.run_script("docker ps -aq")
    assert project.run_fleet_command("model", 1)["ok"]


def get_scraped_addresses(project):
    """Return the address of each Pi whose Prometheus target is up."""
    time.sleep(1)
    try:
        targets = project.request_prometheus("targets", scrapePool="pi")["activeTargets"]
    except httpx.TransportError:  # The tunnel isn't up yet.
        return None
    healthy_targets = (target for target in targets if target["health"] == "up")
    return {
        target["labels"]["device"]: httpx.URL(target["scrapeUrl"]).host
        for target in healthy_targets
    }


def test_deploy_meets_transfer_size_and_duration_targets():
    benchmark_results = run_benchmark("deploy")
    assert benchmark_results["one_line"]["most_bytes_to_a_pi"] < 1e6
    assert benchmark_results["times_fewer_bytes"] >= 100
    assert benchmark_results["no_change"]["median_seconds"] < 3
    assert benchmark_results["check"]["seconds"] < benchmark_results["check"]["timeout"] + 15
