"""One fleet of device processes, through a bad experiment, an absence and deletions, in order."""

import random

import numpy as np
import pytest

from tests.support import wait_until
from tests.support.fleet_project import generate_text
from tests.support.process_fleet import create_process_fleet
from wordfleet import Predictor
from wordfleet.data.tokenizer import START, tokenize
from wordfleet.model.artifact import Model
from wordfleet_client.models.held_out_score import compute_word_probabilities
from wordfleet_server.service import daemon
from wordfleet_server.service.lifecycle_state import LifecycleState

SETTINGS = {"rounds": 25, "patience": 0, "phrases_once": False}
# Each has words of `generate_text`, in an order that it never produces.
PLANTED, UNPLANTED = "Salt doctor rope monday hurried", "Milk sailor tools friday drove"


def generate_recipes(seed, line_count):
    """Return text that shares few words with `generate_text`."""
    rng = random.Random(seed)
    foods = ["onion", "garlic", "pepper", "butter", "sugar", "lemon", "rice", "cheese"]
    return "".join(
        "Please chop some {} then gently stir your {} into our {} before adding {}.\n".format(
            *rng.sample(foods, 4)
        )
        for _ in range(line_count)
    )


def measure_planted_advantage(fleet, name):
    """Return how many nats per word the device's model prefers `PLANTED` to `UNPLANTED`."""
    model = Model.load(fleet.directory / name)
    planted, unplanted = (
        compute_word_probabilities(model, model.vocabulary.encode_tokens([START, *tokenize(text)]))
        for text in (PLANTED, UNPLANTED)
    )
    return np.log(planted).mean() - np.log(unplanted).mean()


def list_run_files(fleet, name):
    return {path.name for path in fleet.get_run(name).path.iterdir()}


def uses_base_model(fleet, name):
    return (fleet.directory / name / "model.safetensors").is_symlink()


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with create_process_fleet(tmp_path_factory.mktemp("fleet")) as fleet:
        lines = generate_text(3, 60).splitlines()
        fleet.write_text("a", "".join(f"{PLANTED}, {line}\n" for line in lines), "planted.txt")
        fleet.start_device("a", generate_text(1, 200))
        fleet.start_device("b", generate_recipes(2, 100))
        fleet.start_device("empty", "", serves_suggestions=True)
        fleet.start_aggregator()
        yield fleet


def test_device_suggests_from_the_base_model_before_any_run(fleet):
    fleet.wait_for_models(a="built-in", b="built-in", empty="built-in")
    assert "you" in fleet.request_suggestions("empty", "thank ")
    expected = Predictor.load("built-in").suggest("thank ")
    assert Predictor.load(fleet.directory / "a").suggest("thank ") == expected


def test_better_model_is_used_also_by_a_device_without_text(fleet):
    fleet.submit_job("deployed", **SETTINGS)
    assert fleet.wait_until_idle("001")["trigger"] == "deploy"
    fleet.wait_for_models(a="001", b="001", empty="001")
    assert fleet.request_suggestions("empty", "Please chop ")[0] == "some"


def test_worse_experiment_replaces_no_model(fleet):
    fleet.submit_job("experiment", is_experiment=True, **SETTINGS | {"rounds": 1})
    assert fleet.wait_until_idle("002")["trigger"] == "experiment"
    assert fleet.read_status()["models"] == dict.fromkeys(["a", "b", "empty"], "001")
    assert Model.load(fleet.directory / "a").run_id == Model.load(fleet.get_run("001").path).run_id


def test_device_that_missed_a_run_keeps_its_better_model_and_gets_a_new_run(fleet, monkeypatch):
    monkeypatch.setattr(daemon, "_GRACE_SECONDS", 0)
    fleet.kill_device("b")
    wait_until(lambda: "b" not in fleet.read_status()["connected"])
    fleet.write_text("a", generate_text(4, 120), "new.txt")
    metadata = fleet.wait_until_idle("003")
    assert (metadata["trigger"], metadata["order"]) == ("new text", "deployed")
    assert metadata["recipe"] == fleet.get_run("001").read_metadata()["recipe"]
    assert metadata["words_by_device"].keys() == {"a", "empty"}

    with monkeypatch.context() as patch:  # Otherwise run 004 may start before 003 is offered.
        patch.setattr(daemon.RunTriggers, "poll_trigger", lambda _: None)
        fleet.start_device("b")
        wait_until(lambda: "b" in LifecycleState.load(fleet.directory / "runs").votes["003"])
        assert LifecycleState.load(fleet.directory / "runs").votes["003"]["b"] is False
        assert Model.load(fleet.directory / "b").vocabulary.get_token_id("garlic") > 1
    metadata = fleet.wait_until_idle("004")
    assert metadata["trigger"] == "absent device"
    assert metadata["words_by_device"]["b"] > 0


def test_removing_text_that_no_run_has_read_changes_nothing(fleet):
    models, index_path = fleet.read_status()["models"], fleet.directory / "a/cache/splits.v1"
    size = index_path.stat().st_size
    path = fleet.write_text("a", "Nobody has read this line\n", "unread.txt")
    wait_until(lambda: index_path.stat().st_size > size)
    path.unlink()
    wait_until(lambda: index_path.stat().st_size == size)
    wait_until((fleet.directory / "a/cache/learned.v1").exists)
    assert '"count": 0' in (fleet.directory / "a/deletions.json").read_text()
    assert fleet.read_status()["models"] == models


def test_text_deleted_while_everything_was_off_is_forgotten(fleet):
    assert min(measure_planted_advantage(fleet, name) for name in ("a", "b", "empty")) > 3
    fleet.stop_aggregator()
    fleet.kill_device("a")
    (fleet.directory / "a-text/planted.txt").unlink()
    fleet.start_device("a")
    wait_until(lambda: uses_base_model(fleet, "a"), 60)
    fleet.start_aggregator()
    assert fleet.wait_until_idle("005")["trigger"] == "deletion"
    fleet.wait_for_models(a="005", b="005", empty="005")
    assert all(abs(measure_planted_advantage(fleet, name)) < 1.5 for name in ("a", "b", "empty"))
    assert [list_run_files(fleet, name) for name in ("001", "003", "004")] == [{"run.json"}] * 3
    assert "model.safetensors" in list_run_files(fleet, "002")
    assert fleet.read_status()["runs_with_deleted_text"] == ["002"]


def test_second_deletion_reverts_every_device_and_delays_the_next_run(fleet):
    fleet.write_text("b", generate_recipes(2, 100).partition("\n")[2])
    fleet.wait_for_models(a="built-in", b="built-in", empty="built-in")
    wait_until(lambda: "Text was deleted on b" in fleet.read_status()["stage"], 20)
    assert all(uses_base_model(fleet, name) for name in fleet.devices)
    assert fleet.request_suggestions("empty", "Please chop ")[0] != "some"
    assert list_run_files(fleet, "005") == {"run.json"}
    assert not fleet.get_run("006").path.exists()


def test_deletion_ends_a_run_in_progress(fleet):
    fleet.submit_job("long", **SETTINGS | {"rounds": 100_000})
    wait_until(fleet.get_run("006").read_records)
    (fleet.directory / "a-text/new.txt").unlink()
    wait_until(lambda: list_run_files(fleet, "006") == {"run.json"}, 60)
    fleet.wait_for_models(a="built-in", b="built-in", empty="built-in")
