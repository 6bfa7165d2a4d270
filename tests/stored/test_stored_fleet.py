"""Stored sweeps, private runs and deploy state open without loss, and keep their keys."""

import json
import re
import shutil
import subprocess
import time
from dataclasses import astuple
from pathlib import Path

import pytest
from safetensors import safe_open

from tests.stored.fleet_fixtures import get_private_environment, read_json, write_fleet_fixtures
from tests.support import COMMAND, find_free_port, run_wordfleet, wait_until
from wordfleet import Predictor
from wordfleet.protocol.training_job import TrainingJob
from wordfleet.storage.run_directory import RunDirectory
from wordfleet_deploy.aggregator import control, privacy_ledger
from wordfleet_deploy.releases.host_state import HostState
from wordfleet_deploy.session import Session
from wordfleet_monitoring import status, targets
from wordfleet_server.privacy.ledger import PrivacyLedger

FIXTURE_DIRECTORIES = sorted(
    Path(__file__).parent.glob("*/scenarios"),
    key=lambda path: [int(number) for number in re.findall(r"\d+", path.parent.name)],
)
# Cell keys, ledger entry names and corpus fingerprints.
_DIGEST_PATTERN = re.compile(r"\b[0-9a-f]{8,}\b")


@pytest.fixture(params=FIXTURE_DIRECTORIES, ids=lambda path: path.parent.name)
def directory(request, tmp_path):
    copy = shutil.copytree(request.param, tmp_path / "stored", symlinks=True)
    (copy / "deploy/state").rename(copy / "deploy/.wordfleet")
    return copy


@pytest.fixture
def expected(directory):
    return read_json(directory / "values.json")


@pytest.fixture
def session(directory):
    with Session(directory / "deploy/fleet.toml") as session:
        yield session


def read_files(directory, *patterns):
    return {path: path.read_bytes() for pattern in patterns for path in directory.glob(pattern)}


def test_sweep_report_has_stored_scores(directory, expected):
    (row,) = run_wordfleet("report", "sweep", "--json", cwd=directory).json["ranking"]
    for key in ("top1", "top3", "perplexity", "validation_top1"):
        assert row[key] == expected["sweep"][key]


def test_sweep_resume_trains_only_the_missing_cell(directory, expected):
    finished_files = read_files(directory, "sweep/*/*")
    grid = read_json(directory / "sweep/sweep.json")["grid"]
    result = run_wordfleet("sweep", "--out=sweep", "--resume", "--json", cwd=directory).json
    assert (result["cells"], result["finished"], result["failed"]) == (2, 2, {})
    rows = {row["label"]: row for row in result["ranking"]}
    assert rows.keys() == {"device_rate=3", "device_rate=0.001"}
    assert rows["device_rate=3"] == expected["sweep"]
    assert finished_files.items() <= read_files(directory, "sweep/*/*").items()
    assert read_json(directory / "sweep/sweep.json")["grid"] == grid


def test_private_run_resumes_within_its_budget(directory, expected):
    run = RunDirectory(directory / "private")
    stored_records, plan = run.read_records(), run.read_metadata()["privacy"]
    assert Predictor.load(run.path).suggest("") == expected["private"]["suggestions"]
    assert 0 < stored_records[-1]["epsilon"] < 2

    options = {"cwd": directory, "env": get_private_environment(directory)}
    result = run_wordfleet("simulate", "--out=private", "--resume", "--json", **options).json
    assert 2.95 < result["epsilon"] <= 3
    assert (result["epsilon_in_all"], result["delta"]) == (result["epsilon"], 1e-6)
    assert run.read_metadata()["privacy"] == plan
    records = run.read_records()
    assert records[: len(stored_records)] == stored_records
    assert records[len(stored_records)]["epsilon"] > stored_records[-1]["epsilon"]
    (ledger_file,) = directory.glob("user-state/wordfleet/ledgers/*.json")
    assert read_json(ledger_file)["runs"] == {
        plan["name"]: {
            "noise_multiplier": plan["noise_multiplier"],
            "sampling": 0.5,
            "releases": 60,
        }
    }


def test_private_fleet_run_exports_with_its_epsilon(session, expected, tmp_path):
    run = session.state.local_aggregator_directory / "runs/latest"
    assert Predictor.load(run).suggest("") == expected["deploy"]["suggestions"]
    files = run_wordfleet("export", run, "--out", tmp_path / "export", "--json").json
    assert "ε = 7.99, δ = 1e-06" in Path(files["card"]).read_text()


def test_operator_state_has_stored_values(session, expected):
    state = session.state
    stored_files = read_files(state.directory, "keys/**/key.pem", "dashboard-password")
    assert state.name == expected["deploy"]["name"]
    assert state.read_removed_names() == {"retired"}
    assert [machine.name for machine in session.get_active_pis()] == ["pi"]
    assert state.authority.issue_aggregator_identity().read_allowlist().keys() == {"pi"}
    assert state.authority.issue_device_identity("pi").name == "pi"
    assert state.record_partitions({}) == {"pi": "partition-digest"}
    assert targets.read_exporters(state.exporters_file) == {"pi": "127.0.0.1:9101"}
    assert state.ensure_dashboard_password_file() in stored_files
    assert read_files(state.directory, "keys/**/key.pem", "dashboard-password") == stored_files
    recipe = TrainingJob.load(state.directory / "order.json").recipe
    assert (recipe.hidden, recipe.dp_epsilon, recipe.rounds) == (16, 8, 2)


def test_release_and_aggregator_status_have_stored_values(session):
    release = astuple(HostState.from_host(session.aggregator).verified_release)
    assert release == ("release-digest", "server:new", "server:old", "1000:1000")
    fleet_status = astuple(control.read_fleet_status(session.aggregator))
    assert fleet_status == (["pi"], ["pi"], "Idle until there is a new order", "001", {}, [])


def test_ledger_backup_is_restored_to_a_new_aggregator(session):
    runs = session.state.local_aggregator_directory / "runs"
    plan = RunDirectory(runs / "001").read_metadata()["privacy"]
    (runs / "privacy.json").unlink()
    privacy_ledger.restore_ledger(session.aggregator, session.state)
    costs = PrivacyLedger.from_fleet(runs).read_costs()
    assert costs.keys() == {plan["name"]}
    assert astuple(costs[plan["name"]]) == (plan["noise_multiplier"], 1.0, 2)


def test_aggregator_restart_keeps_the_finished_run(session):
    aggregator_directory = session.state.local_aggregator_directory
    stored_files = read_files(aggregator_directory, "runs/001/*", "runs/privacy.json")
    (status_file := aggregator_directory / "runs/status.json").unlink()
    identity = session.state.authority.issue_aggregator_identity()
    command = [*COMMAND, "aggregator", f"--keys={identity.directory}"]
    command += [
        f"--order={aggregator_directory}/order/order.json",
        f"--runs={aggregator_directory}/runs",
        "--host=127.0.0.1",
    ]
    command += [f"--port={find_free_port()}", f"--metrics-port={find_free_port()}"]
    with subprocess.Popen(command) as process:
        try:
            wait_until(lambda: status_file.exists() and "Idle" in read_json(status_file)["stage"])
        finally:
            process.terminate()
    assert read_json(status_file)["run"] == "001"
    assert (
        stored_files.items()
        <= read_files(aggregator_directory, "runs/001/*", "runs/privacy.json").items()
    )


def test_trainer_status_has_stored_values(directory, monkeypatch):
    stored = read_json(directory / "deploy/trainer.json")
    monkeypatch.setattr(time, "time", lambda: stored["written"])
    trainer_status = status.read_status(directory / "deploy")
    assert (trainer_status.is_connected, trainer_status.bytes_up) == (True, stored["bytes_up"])
    status.write_status(directory, trainer_status)
    assert read_json(directory / "trainer.json") == stored


def iter_key_paths(value, prefix):
    """Yield the path of every key in the JSON `value`."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield f"{prefix}/{key}"
            yield from iter_key_paths(child, f"{prefix}/{key}")
    elif isinstance(value, list):
        for child in value:
            yield from iter_key_paths(child, prefix)


def read_structure(path):
    """Return the JSON content of `path`, or its tensor names and metadata; otherwise None."""
    if path.suffix == ".json":
        return read_json(path)
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in path.read_text().splitlines()]
    if path.suffix == ".safetensors":
        with safe_open(path, "np") as file:
            metadata = json.loads(file.metadata()["wordfleet"])
            return {"tensors": dict.fromkeys(file.keys()), "metadata": metadata}
    return None


def collect_stored_keys(directory):
    """Return every file name and key path under `directory`, with digests masked."""
    keys = set()
    for path in directory.rglob("*"):
        name = path.relative_to(directory).as_posix()
        if name != "values.json":
            keys |= {name, *iter_key_paths(read_structure(path), name)}
    return {_DIGEST_PATTERN.sub("DIGEST", key) for key in keys}


def test_current_code_writes_the_keys_of_the_newest_fixtures(tmp_path):
    write_fleet_fixtures(tmp_path)
    stored_keys = collect_stored_keys(FIXTURE_DIRECTORIES[-1])
    written_keys = collect_stored_keys(tmp_path)
    assert "deploy/state/aggregator/release.json/earlier_image" in stored_keys
    assert stored_keys - written_keys == set()
    # These additions are optional when read, so they are not a change of format.
    optional_key = re.compile(
        r"/recipe/|/run_id$|/checkpoint\.model\.safetensors|/run\.json/trigger$"
        r"|/status\.json/(models|runs_with_deleted_text)|/lifecycle\.json"
        r"|/metadata/shared_tokens$|/tensors/word_list$"
    )
    assert {key for key in written_keys - stored_keys if not optional_key.search(key)} == set()
