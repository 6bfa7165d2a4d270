"""`docker compose up`, on substitute base images. The tests share one fleet, and run in order."""

import time

import pytest

from tests.support import ROOT, TINY_SETTINGS, run_wordfleet, wait_until, write_corpus
from tests.support.compose_stack import (
    ComposeStack,
    assert_killed_pi_alerts_and_reconnects,
    assert_panels_have_data,
    assert_run_fits_pi_zero2_memory,
    read_last_round,
)
from tests.support.docker_images import run_docker
from wordfleet.storage.run_directory import RunDirectory

pytestmark = pytest.mark.timeout(1200)
LONG_RUN_SETTINGS = " ".join(
    [*TINY_SETTINGS, "rounds=1000000", "patience=0", "deadline_seconds=10"]
)


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    project_directory = tmp_path_factory.mktemp("emulated") / "a fleet"
    run_wordfleet("compose", "init", project_directory)
    for name in ("docker-compose.yml", "client/Dockerfile", "server/Dockerfile"):
        assert (project_directory / name).read_bytes() == (ROOT / name).read_bytes()
    write_corpus(project_directory / "Zoë's $(chat).jsonl")
    with ComposeStack(
        project_directory, WORDFLEET_CORPUS="Zoë's $(chat).jsonl", WORDFLEET_SET=LONG_RUN_SETTINGS
    ) as stack:
        stack.run_compose("up", "--detach")
        stack.wait_for_metric("wordfleet_run_round > 3")
        yield stack


def test_three_pis_train_and_every_service_is_healthy(stack):
    assert read_last_round(stack)["devices"] == 3

    def read_health_statuses():
        time.sleep(1)
        long_running = (
            container for name, container in stack.inspect_containers().items() if name != "setup"
        )
        return [container["State"]["Health"]["Status"] for container in long_running]

    wait_until(lambda: read_health_statuses() == ["healthy"] * 9)


def test_a_pi_suggests_from_the_base_model_before_its_first_run_ends(stack):
    assert "tomorrow" in stack.request_suggestions("pi1", "See you tom")


def test_server_image_lacks_only_ray(stack):
    script = (ROOT / "tests/deploy/containers/import_all.py").read_text()
    image = f"{stack.name}-server"
    missing_modules = run_docker(
        "run", "--rm", "-i", image, "python", "-", "wordfleet_server", input=script
    )
    assert set(missing_modules.split()) <= {"ray"}


def test_every_panel_has_data(stack):
    assert stack.get_json("/api/health")["dashboards"] == ["wordfleet-fleet", "wordfleet-pi"]
    assert_panels_have_data(stack)


def test_every_container_is_unprivileged_and_only_grafana_is_published(stack):
    for name, container in stack.inspect_containers().items():
        host_config = container["HostConfig"]
        assert container["Config"]["User"] == "1000:1000"
        assert (host_config["ReadonlyRootfs"], host_config["Privileged"]) == (True, False)
        assert (host_config["CapDrop"], host_config["CapAdd"]) == (["ALL"], None)
        assert host_config["LogConfig"]["Config"]["max-size"]
        assert host_config["NetworkMode"] != "host"
        published_addresses = [
            port["HostIp"] for ports in host_config["PortBindings"].values() for port in ports
        ]
        assert published_addresses == (["127.0.0.1"] if name == "grafana" else [])
        if name.startswith("pi"):
            volume_prefix = f"{stack.name}_{name.removesuffix('-exporter')}-"
            assert all(mount["Name"].startswith(volume_prefix) for mount in container["Mounts"])


def test_killed_pi_alerts_and_reconnects(stack):
    assert_killed_pi_alerts_and_reconnects(stack)


def test_model_and_password_create_no_container_while_up(stack, tmp_path):
    start_time = time.time()
    assert stack.run_wordfleet("password").stdout.strip()
    assert stack.run_wordfleet("model", tmp_path / "run", "--json").json["rounds"]
    filters = ("--filter=event=create", f"--filter=image={stack.name}-server")
    assert not run_docker("events", f"--since={start_time}", f"--until={time.time()}", *filters)


def test_run_resumes_after_down_and_its_model_can_be_copied(stack, tmp_path):
    password = stack.run_wordfleet("password", "--json").json["password"]
    stack.run_compose("stop")
    assert {
        container["State"]["ExitCode"] for container in stack.inspect_containers().values()
    } == {0}
    assert stack.run_wordfleet("password").stdout == password + "\n"
    stack.run_compose("down")
    assert stack.run_wordfleet("password").stdout == password + "\n"

    copy_result = stack.run_wordfleet("model", tmp_path / "run", "--json").json
    assert not copy_result["finished"]
    response = run_wordfleet("suggest", tmp_path / "run", "The farmer went ", "--json").json
    assert response["suggestions"][0] == "to"
    failed_process = stack.run_wordfleet("model", tmp_path / "other", "--run", 7, expected_status=1)
    assert failed_process.stderr == "Error: There is no run 7. Use one of: 001, latest.\n"
    assert not run_docker("ps", "--all", "--quiet", f"--filter=volume={stack.name}_runs")

    stack.run_compose("up", "--detach")
    wait_until(lambda: read_last_round(stack)["round"] > copy_result["rounds"] or time.sleep(1))
    assert stack.run_compose("exec", "-T", "aggregator", "readlink", "/runs/latest") == "001"
    assert stack.run_wordfleet("password").stdout == password + "\n"


def test_four_pi_zero2s_finish_a_run_with_secure_aggregation(stack, tmp_path):
    stack.run_wordfleet("override", "--pis", 4, "--board", "pi-zero2", "--secure-only")
    stack.variables["WORDFLEET_SET"] = " ".join([*TINY_SETTINGS, "secure_aggregation=true"])
    stack.run_compose("up", "--detach", "--remove-orphans")
    assert_run_fits_pi_zero2_memory(stack, 4)
    stack.wait_for_metric('count(up{job="pi"} == 1) == 4')

    assert stack.run_wordfleet("model", tmp_path / "new", "--json").json["finished"]
    assert {record["devices"] for record in RunDirectory(tmp_path / "new").read_records()} == {4}
    assert not stack.run_wordfleet("model", tmp_path / "old", "--run", 1, "--json").json["finished"]


def test_surplus_pis_volumes_are_deleted(stack):
    stack.run_wordfleet("override", "--pis", 1)
    assert {name.split("_")[1][:3] for name in stack.list_volumes() if "_pi" in name} == {"pi1"}
    assert stack.inspect_containers()["pi1"]["State"]["Running"]
    stack.run_compose("up", "--no-start", "--remove-orphans")
    stack.run_compose("down", "--volumes", "--timeout=0")
    assert stack.list_volumes() == []
