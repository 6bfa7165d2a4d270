"""Writes the fixtures of a sweep, a private run and a deployed fleet, for `make.py`."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import ExitStack

from tests.support import COMMAND, find_free_port, run_wordfleet, wait_until, write_corpus
from wordfleet import Predictor
from wordfleet.recipe import Recipe
from wordfleet_deploy.aggregator import control, privacy_ledger
from wordfleet_deploy.releases.host_state import VerifiedRelease
from wordfleet_deploy.session import Session

SETTINGS = ["embedding=8", "hidden=16", "batch_size=8", "window=5", "warm_start_words=0"]
SETTINGS += ["vocabulary=100"]
_OPTIONS = [f"--set={setting}" for setting in SETTINGS]
_FLEET_FILE = 'hosts = ["pi", "retired"]\ncorpus = "../text.jsonl"\n'
# Locks, reports and backups are not inputs of any command. The .gitignore would hide the fixtures.
_DISPOSABLE_PATTERNS = (".*lock", "lock", ".gitignore", "report*", "*.csv", "*.previous.*")


def write_fleet_fixtures(output_directory):
    """Create `output_directory` with the fixtures, and their expected values in `values.json`."""
    corpus = write_corpus(output_directory / "text.jsonl", author_count=6, messages_per_author=20)
    expected = {
        "sweep": _write_sweep(output_directory),
        "private": _write_private_run(output_directory),
        "deploy": _write_deploy_state(output_directory / "deploy", corpus),
    }
    for pattern in _DISPOSABLE_PATTERNS:
        for path in list(output_directory.rglob(pattern)):
            path.unlink()
    for path in output_directory.rglob("*.json"):
        path.write_text(path.read_text().replace(str(corpus.resolve()), corpus.name))
    # The repository ignores every directory named .wordfleet.
    (output_directory / "deploy/.wordfleet").rename(output_directory / "deploy/state")
    (output_directory / "values.json").write_text(json.dumps(expected, indent=1) + "\n")


def read_json(path):
    return json.loads(path.read_text())


def get_private_environment(directory):
    """Return environment variables that select the privacy ledgers stored in `directory`."""
    return os.environ | {"XDG_STATE_HOME": str(directory / "user-state")}


def _write_sweep(directory):
    """Write a sweep of two cells in which only the first has run."""
    options = [*_OPTIONS, "--rounds=3", "--set=device_rate=3,0.001", "--recipe=default"]
    options += ["--text-column=text", "--out=sweep", "--json"]
    ranking = run_wordfleet("sweep", "text.jsonl", *options, cwd=directory).json["ranking"]
    shutil.rmtree(next(directory.glob("sweep/device_rate=0.001.*")))
    return next(row for row in ranking if row["label"] == "device_rate=3")


def _write_private_run(directory):
    """Write a private simulation that was interrupted, and the ledger of its corpus."""
    options = [*_OPTIONS, "--set=dp_epsilon=3", "--set=dp_anyway=true", "--set=cohort=3"]
    command = [*COMMAND, "simulate", "text.jsonl", "--out=private", "--rounds=60", *options]
    rounds_file = directory / "private/rounds.jsonl"
    with subprocess.Popen(
        command, cwd=directory, env=get_private_environment(directory)
    ) as process:
        wait_until(lambda: rounds_file.exists() or process.poll() is not None)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130, "The run must be interrupted before its last round."
    return {"suggestions": Predictor.load(directory / "private").suggest("")}


def _write_deploy_state(directory, corpus):
    """Perform a deploy's writes without Docker, with this machine as the aggregator's host."""
    directory.mkdir()
    (directory / "fleet.toml").write_text(_FLEET_FILE)
    with Session(directory / "fleet.toml", is_mutating=True) as session:
        state, aggregator = session.state, session.aggregator
        state.authority.issue_device_identity("pi")
        state.authority.issue_device_identity("retired")
        state.authority.issue_scraper_identity()
        state.authority.revoke_device("retired")
        state.write_removed_names({"retired"})
        state.ensure_dashboard_password_file()
        state.record_partitions({"pi": "partition-digest"})
        state.record_exporters({"pi": "127.0.0.1:9101"})
        control.send_allowlist(aggregator, state)
        recipe = Recipe.load().with_overrides(
            [*SETTINGS, "dp_epsilon=8", "dp_anyway=true", "rounds=2"]
        )
        control.send_job_if_changed(aggregator, state, recipe, "partition-digest", ())
        VerifiedRelease("release-digest", "server:new", "server:old", "1000:1000").save(aggregator)
        _train_fleet(state, corpus, directory)
        privacy_ledger.back_up_ledger(aggregator, state)
        predictor = Predictor.load(state.local_aggregator_directory / "runs/001")
        return {"name": state.name, "suggestions": predictor.suggest("")}


def _train_fleet(state, corpus, directory):
    """Run the training job, and save both status files as they are while the fleet is idle."""
    port, aggregator_directory = find_free_port(), state.local_aggregator_directory
    device_directory, status_file = directory / "device", aggregator_directory / "runs/status.json"
    trainer_file = device_directory / "trainer.json"
    aggregator_arguments = [
        "aggregator",
        f"--keys={state.authority.issue_aggregator_identity().directory}",
        "--host=127.0.0.1",
    ]
    aggregator_arguments += [
        f"--order={aggregator_directory}/order/order.json",
        f"--runs={aggregator_directory}/runs",
        f"--port={port}",
    ]
    aggregator_arguments += [f"--metrics-port={find_free_port()}"]
    device_arguments = [
        "device",
        f"--keys={state.authority.issue_device_identity('pi').directory}",
        f"--text={corpus}",
    ]
    device_arguments += [f"--state={device_directory}/state", f"--status={device_directory}"]
    device_arguments += [f"--aggregator=127.0.0.1:{port}", "--everyone"]
    device_directory.mkdir()
    with ExitStack() as stack:
        for command in (aggregator_arguments, device_arguments):
            process = stack.enter_context(subprocess.Popen([*COMMAND, *command]))
            stack.callback(process.terminate)
        wait_until(
            lambda: status_file.exists() and read_json(status_file)["stage"].startswith("Idle")
        )
        wait_until(lambda: read_json(trainer_file)["bytes_up"])
        status, trainer_status = status_file.read_bytes(), trainer_file.read_bytes()
    shutil.rmtree(device_directory)
    status_file.write_bytes(status)
    (directory / trainer_file.name).write_bytes(trainer_status)
