"""One fleet of three real hosts, from the first deploy to removal. Each test leaves it healthy."""

import json
import os
import signal
import subprocess
from types import SimpleNamespace

import pytest

from tests.support import wait_until
from tests.support.docker_images import run_docker
from tests.support.fleet_project import (
    DEVICE_DATA_DIRECTORY,
    SHELL_UNSAFE_NAME,
    FleetProject,
    build_image_variant,
    generate_text,
    list_images,
    read_container_start_times,
)
from tests.support.ssh_hosts import VirtualHost, VirtualNetwork
from wordfleet import Predictor
from wordfleet_deploy.state import DeployState

NOTES_DIRECTORY = f"/home/ann/{SHELL_UNSAFE_NAME}"
PI_NAMES = (SHELL_UNSAFE_NAME, "pi2", "pi3")
HOST_NAMES = ("aggregator", *PI_NAMES)

CHAT = "".join(
    f"12/03/2024, 09:{minute:02} - {author}: The farmer {verb} on day {minute}\n"
    for minute in range(20)
    for author, verb in (("Zoë O'Neil", "zorbled"), ("Bob", "quuxed"))
)
OWNER = ["Zoë O'Neil", "-$(id)"]
_HTTP_GET_SCRIPT = r"""
exec 3<>/dev/tcp/127.0.0.1/8765
printf 'GET %s HTTP/1.0\r\nHost: localhost\r\n\r\n' "$0" >&3; cat <&3
"""

_BROKEN_LAUNCHER = "/usr/local/bin/wordfleet", "#!/bin/sh\necho startup-failure; exit 1"
# A fake vcgencmd that, like the real one, works only if it can open its device. The kernel also has
# a newer device, which this build does not support.
_FAKE_VCGENCMD_SCRIPT = r"""
mknod -m 660 /dev/vcio c 1 3 && chgrp video /dev/vcio && cp -a /dev/vcio /dev/vcio_gencmd
printf '%s\n' '#!/bin/sh' ": < /dev/vcio && echo \"temp=55.3'C\"" > /usr/bin/vcgencmd
chmod 755 /usr/bin/vcgencmd
"""

pytestmark = pytest.mark.timeout(1200)


@pytest.fixture(scope="module")
def fleet():
    """A deployed fleet. pi1's text is another user's directory, pi2's a file, pi3's an upload."""
    with VirtualNetwork() as network:
        pis = [
            VirtualHost(network, "pi1"),
            VirtualHost(network, "pi2", containerd=True),
            VirtualHost(network, "pi3"),
        ]
        pis[0].write_file(f"{NOTES_DIRECTORY}/diary.txt", generate_text(1), owner="ann")
        pis[0].write_file(f"{NOTES_DIRECTORY}/WhatsApp Chat with Bob.txt", CHAT, owner="ann")
        pis[0].write_file(f"{NOTES_DIRECTORY}/essay.pdf", "%PDF-1.7", owner="ann")
        pis[1].write_file("/home/pi/my notes.txt", generate_text(2))
        pis[2].run_script(_FAKE_VCGENCMD_SCRIPT)
        tables = [
            {"host": "pi1", "name": SHELL_UNSAFE_NAME, "text": NOTES_DIRECTORY, "owner": OWNER},
            {"host": "pi2", "text": "~/my notes.txt"},
            {"host": "pi3", "upload": "texts/{name}", "owner": OWNER},
        ]
        project = FleetProject(network, pi=tables)
        (upload := project.directory / "texts/pi3").mkdir(parents=True)
        (upload / f"{SHELL_UNSAFE_NAME}.txt").write_text(generate_text(3))
        (upload / "passwords.kdbx").write_text("not text")
        (upload / "WhatsApp Chat with Bob.txt").write_text(CHAT)
        first_report = project.run_make_target("deploy")
        image = project.run_fleet_command("status")["hosts"]["pi2"]["image"]
        yield SimpleNamespace(
            network=network, pis=pis, project=project, first_report=first_report, image=image
        )


def snapshot_persistent_files(fleet):
    """Return what no command may change: the text, the keys and the first run."""
    checksum_script = (
        "find /home /var/lib/wordfleet -regex '.*[.]\\(txt\\|jsonl\\)' -exec sha256sum {} +"
    )
    files = [
        fleet.project.runs_directory / "001" / name for name in ("model.safetensors", "run.json")
    ]
    files += (fleet.project.directory / ".wordfleet/keys").glob("a*/key.pem")
    return [pi.run_script(checksum_script) for pi in fleet.pis], {
        path: path.read_bytes() for path in files
    }


def test_first_deploy_finishes_a_run_with_every_pi_in_prometheus(fleet):
    assert {
        name: outcome["result"] for name, outcome in fleet.first_report["hosts"].items()
    } == dict.fromkeys(HOST_NAMES, "updated")
    assert fleet.first_report["stderr"].count("installing Docker") == 3
    run = fleet.project.wait_for_result("001")
    assert set(run["words_by_device"]) == set(PI_NAMES)
    assert run["result"]["top1"] > 0.3
    wait_until(
        lambda: (
            fleet.project.query_prometheus("wordfleet_trainer_connected")
            == dict.fromkeys(PI_NAMES, 1)
        )
    )
    assert fleet.project.query_prometheus("wordfleet_pi_temperature_celsius")["pi3"] == 55.3
    assert fleet.first_report["dashboard"].endswith(
        str(fleet.project.settings["aggregator"]["dashboard_port"])
    )


def test_model_is_usable_locally_and_on_each_pi(fleet):
    fleet.project.wait_for_result("001")
    predictor = Predictor.load(
        fleet.project.directory / fleet.project.run_fleet_command("model")["run"]
    )
    expected = predictor.suggest("the farmer walked to ")
    assert expected[0] == "the"
    hosts = fleet.project.run_fleet_command("status")["hosts"]
    assert [hosts[name]["model"] for name in PI_NAMES] == ["001"] * 3
    for pi in fleet.pis:
        assert pi.run_script("wordfleet-suggest 'the farmer walked to '").split()[0] == "the"


def test_pi_suggests_its_owners_words_on_loopback_only(fleet):
    fleet.project.wait_for_result("001")
    first, second, _ = fleet.pis

    def request_suggestions(pi, prefix):
        response = pi.run_script(
            'bash -c "$1" "$2"', _HTTP_GET_SCRIPT, f"/suggest?text=the+farmer+{prefix}"
        )
        return json.loads(response.splitlines()[-1])["suggestions"]

    assert first.run_script("wordfleet-suggest 'the farmer zor'").split()[0] == "zorbled"
    assert request_suggestions(first, "zor")[0] == "zorbled"
    assert "quuxed" not in request_suggestions(first, "quu")
    assert "zorbled" not in request_suggestions(second, "zor")
    assert first.run_script("ss -Hltn sport = 8765").split()[3::5] == ["127.0.0.1:8765"]


def test_check_and_deploy_report_each_pis_text_summary(fleet):
    summaries = fleet.project.run_fleet_command("check")["text"]
    assert summaries == fleet.first_report["text"]
    assert [summaries[name]["messages"] for name in PI_NAMES] == [420, 400, 420]
    assert summaries[SHELL_UNSAFE_NAME]["problems"] == [
        "/text/essay.pdf is skipped: unsupported format."
    ]
    assert ["passwords.kdbx" in problem for problem in summaries["pi3"]["problems"]] == [True]

    first, *others = tables = fleet.project.settings["pi"]
    fleet.project.update_settings(pi=[first | {"owner": []}, *others])
    try:
        summary_without_owner = fleet.project.run_fleet_command("check", SHELL_UNSAFE_NAME)["text"][
            SHELL_UNSAFE_NAME
        ]
    finally:
        fleet.project.update_settings(pi=tables)
    assert summary_without_owner["messages"] == 400
    assert "WhatsApp Chat with Bob.txt" in summary_without_owner["problems"][0]
    assert "O'Neil" not in json.dumps(summary_without_owner)


def run_as_user(pi, user, script):
    """Return the output of `script`, run by the Unix user `user`, whatever its exit status."""
    return pi.run_script(
        'cd /; runuser -u "$1" -- sh -c "$2" 2>/dev/null </dev/null || true', user, script
    )


def test_second_unix_user_gets_none_of_the_owners_words(fleet):
    fleet.project.wait_for_result("001")
    curl_template = "curl -s 'localhost:8765/suggest?text=the+farmer+{}'"
    # pi1 has its own text, which belongs to ann. pi3 has an upload, which belongs to the SSH user.
    for pi, owner in ((fleet.pis[0], "ann"), (fleet.pis[2], "pi")):
        for user in (owner, "root"):
            response = json.loads(run_as_user(pi, user, curl_template.format("zor")))
            assert response["suggestions"][0] == "zorbled"
        search_command = (
            "grep -rlsF zorbled /home /var/lib/wordfleet /var/lib/docker /run /tmp /usr/local"
        )
        assert run_as_user(pi, owner, search_command)
        assert not run_as_user(pi, "nobody", search_command)
        assert not run_as_user(
            pi,
            "nobody",
            f"ls {DEVICE_DATA_DIRECTORY}/state {DEVICE_DATA_DIRECTORY}/keys "
            f"{DEVICE_DATA_DIRECTORY}/text",
        )
        assert "zorbled" not in run_as_user(pi, "nobody", "wordfleet-suggest 'the farmer zor'")
        for prefix in ("", "z", "zor"):
            assert "zorbled" not in run_as_user(pi, "nobody", curl_template.format(prefix))
        assert json.loads(run_as_user(pi, "nobody", curl_template.format("walked+to+")))[
            "suggestions"
        ]


def test_upload_holds_no_other_speakers_words_or_name(fleet):
    uploaded = fleet.pis[2].run_script(
        f"find {DEVICE_DATA_DIRECTORY}/text; cat {DEVICE_DATA_DIRECTORY}/text/*/*"
    )
    assert uploaded.count("zorbled") == 20
    assert "quuxed" not in uploaded
    assert "Bob" not in uploaded


def test_prometheus_mounts_only_the_scraper_key(fleet):
    mounted_keys = run_docker(
        "exec", fleet.project.list_containers()["prometheus"], "sh", "-c", "cat /etc/*/keys/key*"
    )
    assert (
        mounted_keys
        == DeployState(fleet.project.directory)
        .authority.issue_scraper_identity()
        .key_file.read_text()
        .strip()
    )


def test_trainer_runs_as_the_text_owner_and_shell_metacharacters_are_quoted(fleet):
    (trainer,) = json.loads(fleet.pis[0].run_script("docker inspect wordfleet-device-trainer-1"))
    assert trainer["Config"]["User"] == "1001:1001"
    assert (NOTES_DIRECTORY, False) in [
        (mount["Source"], mount["RW"]) for mount in trainer["Mounts"]
    ]
    assert (
        fleet.pis[2].run_script(f"ls {DEVICE_DATA_DIRECTORY}/text/*")
        == "0000001.jsonl\n0000002.jsonl\n"
    )
    for pi in fleet.pis:
        assert not pi.run_script("find / -xdev -name pwned")
        assert pi.run_script(f"stat -c %a {DEVICE_DATA_DIRECTORY}/keys/key.pem") == "600\n"
    assert not list(fleet.project.directory.rglob("pwned"))
    logs = fleet.project.run_fleet_command("logs", SHELL_UNSAFE_NAME)["hosts"]
    assert list(logs) == [SHELL_UNSAFE_NAME]
    assert any("Connected to the aggregator" in line for line in logs[SHELL_UNSAFE_NAME])


def test_follow_streams_logs_from_each_host(fleet):
    with fleet.project.start_fleet_command(
        "logs", "--follow", "aggregator", "pi2", stdout=subprocess.PIPE
    ) as process:
        hosts = set()
        while len(hosts) < 2:
            hosts.add(next(process.stdout).split()[0])
        os.killpg(process.pid, signal.SIGINT)
    assert hosts == {"aggregator", "pi2"}


def test_second_deploy_changes_and_restarts_nothing(fleet):
    fleet.project.wait_for_result("001")
    job_path = fleet.project.runs_directory.parent / "order/order.json"

    def snapshot_fleet():
        return [
            *map(read_container_start_times, fleet.pis),
            fleet.project.list_containers(),
            job_path.stat().st_mtime_ns,
        ]

    initial_snapshot = snapshot_fleet()
    # A stale upload, as left by an older version after `upload` was replaced with `text`.
    fleet.pis[1].write_file(f"{DEVICE_DATA_DIRECTORY}/text/0123456789ab/chat.txt", CHAT)
    report = fleet.project.run_fleet_command("deploy")
    assert [report["hosts"][name]["result"] for name in HOST_NAMES] == ["unchanged"] * 4
    assert snapshot_fleet() == initial_snapshot
    assert not fleet.pis[1].run_script(f"find {DEVICE_DATA_DIRECTORY} -name chat.txt")
    for name in (SHELL_UNSAFE_NAME, "pi3"):
        assert report["text"][name]["problems"] == fleet.first_report["text"][name]["problems"]


def test_broken_image_rolls_back_the_first_batch_while_training_continues(fleet):
    project, first, others = fleet.project, fleet.pis[0], fleet.pis[1:]
    project.wait_for_result("001")
    initial_snapshot, start_times = (
        snapshot_persistent_files(fleet),
        [*map(read_container_start_times, others)],
    )
    broken_image = build_image_variant(fleet.network, fleet.image, *_BROKEN_LAUNCHER)
    project.run_fleet_command(
        "train", "--rounds", 100_000, "--set", "patience=0", "--set", "hidden=32"
    )
    initial_round_count = wait_until(lambda: project.count_rounds("002"))

    project.update_settings(images={"client": broken_image}, batch=1)
    try:
        report = project.run_fleet_command("deploy", expected_status=1)
        final_round_count = project.count_rounds("002")
        wait_until(lambda: SHELL_UNSAFE_NAME in project.read_fleet_status()["connected"])
        wait_until(lambda: project.count_rounds("002") > final_round_count)
    finally:
        project.update_settings(images=None, batch=None)
        project.run_fleet_command(
            "train", "--rounds", 2, "--set", f"word_list=texts/pi3/{SHELL_UNSAFE_NAME}.txt"
        )

    results = [report["hosts"][name]["result"] for name in HOST_NAMES]
    assert results == ["unchanged", "failed", "held back", "held back"]
    assert (
        "rolled back to its last verified release" in report["hosts"][SHELL_UNSAFE_NAME]["detail"]
    )
    assert "startup-failure" in report["stderr"]
    assert final_round_count > initial_round_count + 10
    assert [*map(read_container_start_times, others)] == start_times
    assert [list_images(pi) for pi in (first, *others)] == [{fleet.image}] * 3
    assert project.wait_for_result("003")["recipe"]["rounds"] == 2
    assert project.run_fleet_command("status")["ok"]
    assert snapshot_persistent_files(fleet) == initial_snapshot


def test_failed_release_rolls_back_with_current_upload(fleet):
    project, pi = fleet.project, fleet.pis[2]
    chat = project.directory / "texts/pi3/WhatsApp Chat with Bob.txt"
    # Replacing the old messages would be a deletion, which purges the run that later tests use.
    chat.write_text(CHAT + CHAT.replace("zorbled", "blicked").replace("12/03", "13/03"))
    project.update_settings(
        images={"client": build_image_variant(fleet.network, fleet.image, *_BROKEN_LAUNCHER)}
    )
    try:
        outcome = project.run_fleet_command("deploy", "pi3", expected_status=1)["hosts"]["pi3"]
    finally:
        project.update_settings(images=None)
    assert "rolled back to its last verified release" in outcome["detail"]
    assert pi.run_script("wordfleet-suggest 'the farmer blic'").split()[0] == "blicked"
    assert pi.run_script(f"cat {DEVICE_DATA_DIRECTORY}/text/*/*").count("zorbled") == 20
    assert not list((project.directory / ".wordfleet").glob("uploads/*"))
    assert project.collect_host_results("deploy", "pi3")["pi3"] == "unchanged"


def test_train_accepts_a_local_initial_model_or_a_built_in_recipe(fleet):
    project = fleet.project
    first_result = project.wait_for_result("001")["result"]
    project.run_fleet_command(
        "train", "--init", project.run_fleet_command("model", 1)["run"], "--rounds", 1
    )
    assert project.wait_for_result("004")["result"]["top1"] > 0.8 * first_result["top1"]
    project.run_fleet_command("train", "--recipe", "sakhnovych2023", "--rounds", 1)
    assert project.wait_for_result("005")["recipe"]["strategy"] == "fedavg"
    assert project.count_rounds("005") == 1


@pytest.mark.acceptance
def test_aggregator_rolls_back_if_its_image_or_every_pi_fails(fleet):
    project = fleet.project
    project.wait_for_result("001")
    server = project.run_fleet_command("status")["hosts"]["aggregator"]["image"]
    start_times = [*map(read_container_start_times, fleet.pis)]
    try:
        project.update_settings(
            images={"server": build_image_variant(fleet.network, server, *_BROKEN_LAUNCHER)}
        )
        held_back_results = dict.fromkeys(PI_NAMES, "held back")
        assert project.collect_host_results("deploy", expected_status=1) == held_back_results | {
            "aggregator": "failed"
        }
        assert [*map(read_container_start_times, fleet.pis)] == start_times

        newer_image = build_image_variant(fleet.network, server, "/opt/marker", "new")
        project.update_settings(
            images={
                "server": newer_image,
                "client": build_image_variant(fleet.network, fleet.image, *_BROKEN_LAUNCHER),
            }
        )
        report = project.run_fleet_command("deploy", expected_status=1)
        assert "rolled back to its previous image" in report["hosts"]["aggregator"]["detail"]
    finally:
        project.update_settings(images=None)
    assert project.collect_host_results("deploy") == dict.fromkeys(HOST_NAMES, "unchanged")


def test_killed_deploy_resumes_with_a_small_transfer_and_rollback_reverts_it(fleet):
    project = fleet.project
    project.wait_for_result("001")
    initial_snapshot = snapshot_persistent_files(fleet)
    project.update_settings(
        images={"client": build_image_variant(fleet.network, fleet.image, "/opt/marker", "new")}
    )
    initial_byte_counts = [pi.read_received_bytes() for pi in fleet.pis]
    try:
        with project.start_fleet_command("deploy") as process:
            next(line for line in process.stderr if line.endswith("starting\n"))
            process.send_signal(signal.SIGSTOP)
            error_message = project.run_fleet_command("deploy", expected_status=1)["error"]
            process.kill()
        assert "Another deploy" in error_message
        assert project.collect_host_results("deploy") == dict.fromkeys(PI_NAMES, "updated") | {
            "aggregator": "unchanged"
        }
    finally:
        project.update_settings(images=None)
    for pi, initial_bytes in zip(fleet.pis, initial_byte_counts, strict=True):
        assert (
            pi.read_received_bytes() - initial_bytes < 3e6
        )  # Both stores, against an image of 300 MB.
        assert pi.run_script("docker exec wordfleet-device-trainer-1 cat /opt/marker") == "new"

    assert project.collect_host_results("rollback") == dict.fromkeys(PI_NAMES, "updated") | {
        "aggregator": "unchanged"
    }
    assert [list_images(pi) for pi in fleet.pis] == [{fleet.image}] * 3
    assert (
        "no earlier image"
        in project.run_fleet_command("rollback", "pi2", expected_status=1)["error"]
    )
    assert snapshot_persistent_files(fleet) == initial_snapshot


def test_changed_host_key_skips_only_that_host(fleet):
    with fleet.pis[1].replace_host_key():
        report = fleet.project.run_fleet_command("deploy", "--trust-new-hosts", expected_status=1)
    assert [report["hosts"][name]["result"] for name in PI_NAMES] == [
        "unchanged",
        "skipped",
        "unchanged",
    ]
    assert "has changed" in report["hosts"]["pi2"]["detail"]


def test_pi_with_another_fleets_keys_is_skipped_without_take_over(fleet, tmp_path):
    project, pi, certificate_path = (
        fleet.project,
        fleet.pis[1],
        f"{DEVICE_DATA_DIRECTORY}/keys/authority.pem",
    )
    ca_certificate = pi.run_script(f"cat {certificate_path}")
    pi.write_file(
        certificate_path,
        DeployState(tmp_path)
        .authority.issue_device_identity("pi2")
        .ca_certificate_file.read_text(),
    )
    assert (
        "in another fleet" in project.run_fleet_command("deploy", "pi2", expected_status=1)["error"]
    )
    assert project.collect_host_results("deploy", "pi2", "--take-over")["pi2"] == "updated"
    assert pi.run_script(f"cat {certificate_path}") == ca_certificate


def test_removed_pi_is_rejected_even_if_it_keeps_its_key(fleet):
    project, pi = fleet.project, fleet.pis[2]
    project.wait_for_result("001")
    initial_snapshot, key = (
        snapshot_persistent_files(fleet),
        pi.run_script(f"cat {DEVICE_DATA_DIRECTORY}/keys/key.pem"),
    )
    with pi.replace_host_key():  # Unreachable by SSH, so its trainer keeps reconnecting.
        assert project.collect_host_results("remove", "pi3", expected_status=1) == {
            "pi3": "skipped"
        }
    assert "pi3" not in project.read_fleet_status()["connected"]
    wait_until(
        lambda: (
            "doesn't know this device's key"
            in pi.run_script("docker logs wordfleet-device-trainer-1 2>&1")
        )
    )
    wait_until(lambda: set(project.query_prometheus("up{job='pi'}")) == set(PI_NAMES[:2]))

    assert project.collect_host_results("remove", "pi3") == {"pi3": "removed"}
    assert not pi.run_script(
        f"docker ps -aq; docker images -q; find {DEVICE_DATA_DIRECTORY} -name '*.pem'"
    )
    assert "pi3" not in project.collect_host_results("deploy")
    assert snapshot_persistent_files(fleet) == initial_snapshot

    (chat := project.directory / "chat.txt").write_text(CHAT)
    *others, last = tables = project.settings["pi"]
    project.update_settings(pi=[*others, last | {"upload": chat.name, "owner": []}])
    assert (
        "Its text can't be used"
        in project.run_fleet_command("deploy", "pi3", expected_status=1)["hosts"]["pi3"]["detail"]
    )
    assert not pi.run_script(f"find {DEVICE_DATA_DIRECTORY}/text -type f")
    project.update_settings(pi=tables)
    assert project.collect_host_results("deploy", "pi3")["pi3"] == "updated"
    assert pi.run_script(f"cat {DEVICE_DATA_DIRECTORY}/keys/key.pem") != key
