"""The aggregator daemon, with device processes: jobs, restarts, revocation and new text."""

import threading

import pytest

from tests.support import wait_until
from tests.support.fleet_project import generate_text
from tests.support.process_fleet import create_process_fleet
from wordfleet import Predictor
from wordfleet_server.service import daemon, run_triggers


@pytest.fixture
def fleet(tmp_path):
    with create_process_fleet(tmp_path) as fleet:
        yield fleet


def test_it_waits_for_an_order_then_idles_until_there_is_enough_new_text(fleet):
    fleet.start_device("a", generate_text(1, 200))
    with fleet.run_aggregator():
        wait_until(lambda: fleet.read_status()["connected"] == ["a"])
        assert fleet.read_status()["stage"] == "Waiting for an order"
        fleet.submit_job("first", rounds=3)
        first = fleet.wait_until_idle("001")

        (fleet.directory / "order").write_text("{damaged")
        split_index = fleet.directory / "a/cache/splits.v1"
        size = split_index.stat().st_size
        with (fleet.directory / "a-text/text.txt").open("a") as file:
            file.write("\n" + generate_text(7, 10))
        wait_until(lambda: split_index.stat().st_size > size)
        threading.Event().wait(2)
        assert not fleet.get_run("002").path.exists()

        with (fleet.directory / "a-text/text.txt").open("a") as file:
            file.write(generate_text(8, 200))
        second = fleet.wait_until_idle("002")
    assert second["trigger"] == "new text"
    assert second["words"]["train"] > 1.9 * first["words"]["train"]
    assert fleet.get_run("001").read_metadata() == first
    assert fleet.get_run("latest").read_metadata() == second


def test_a_run_resumes_loses_a_revoked_device_at_once_and_yields_to_a_new_order(fleet):
    fleet.start_device("a", generate_text(1, 200)), fleet.start_device("b", generate_text(2, 200))
    fleet.submit_job("long", rounds=100_000, patience=0)
    records = fleet.get_run("001").read_records
    with fleet.run_aggregator():
        wait_until(lambda: len(records()) > 3)
    stopped_at = len(records())
    with fleet.run_aggregator():
        wait_until(lambda: len(records()) > stopped_at + 3)
        assert records()[-1]["devices"] == 2
        fleet.authority.revoke_device("b")
        wait_until(lambda: set(records()[-1]["by_device"]) == {"a"}, 20)
        fleet.submit_job("short", rounds=2)
        assert fleet.wait_until_idle("002")["words_by_device"].keys() == {"a"}
    assert [record["round"] for record in records()] == list(range(1, len(records()) + 1))


def test_offer_is_repeated_until_the_device_can_store_the_model(fleet, capfd):
    fleet.start_device("a", generate_text(1, 200))
    fleet.submit_job("first", rounds=30)
    with fleet.run_aggregator():
        metadata = fleet.wait_until_idle("001")
        (model_path := fleet.directory / "late/model.safetensors").mkdir(parents=True)
        fleet.start_device("late", "")
        wait_until(lambda: "Can't write" in capfd.readouterr().err)
        model_path.rmdir()
        fleet.wait_for_models(late="001")
    expected, actual = Predictor.load(fleet.get_run("001").path), Predictor.load(model_path)
    assert actual.suggest("the farmer ", 10) == expected.suggest("the farmer ", 10)
    assert fleet.get_run("001").read_metadata() == metadata


def test_text_that_is_reported_but_never_found_starts_one_run_and_not_many(fleet, monkeypatch):
    polls = []
    monkeypatch.setattr(run_triggers, "count_new_words", lambda *_: polls.append(1) or 10**9)
    fleet.start_device("a", generate_text(1, 200))
    fleet.submit_job("first", rounds=2)
    with fleet.run_aggregator():
        wait_until(lambda: len(polls) > 2)
    assert [path.name for path in sorted(fleet.directory.glob("runs/0*"))] == ["001", "002"]

    fleet.get_run("002").report_file.unlink()  # As if it was killed just after storing the result.
    with fleet.run_aggregator():
        wait_until(fleet.get_run("002").report_file.exists)


def test_old_runs_give_up_their_checkpoints_but_not_their_models(fleet):
    fleet.start_device("a", generate_text(1, 200))
    with fleet.run_aggregator():
        for name in ("001", "002", "003"):
            fleet.submit_job(name, rounds=2)
            fleet.wait_until_idle(name)
    file_counts = [len(list(fleet.get_run(f"00{n}").path.glob("*.safetensors"))) for n in (1, 2, 3)]
    assert file_counts == [1, 4, 4]


def test_damaged_files_stop_no_later_order_and_are_left_as_they_are(fleet):
    fleet.start_device("a", generate_text(1, 200))
    damage = {"001": "{", "002": '{"format": 1}'}
    for name, content in damage.items():
        fleet.get_run(name).path.mkdir(parents=True)
        fleet.get_run(name).metadata_file.write_text(content)
    fleet.submit_job("first", rounds=2)
    with fleet.run_aggregator():
        fleet.wait_until_idle("003")
        fleet.get_run("003").metadata_file.write_text("null")
        (fleet.directory / "order").write_text('{"format": 1, "label": "", "recipe": 7}')
        fleet.authority.issue_device_identity("b")  # The roster is read after the order.
        wait_until(lambda: "b" in fleet.read_status()["admitted"], 20)
        fleet.authority.revoke_device("b")
        wait_until(lambda: "b" not in fleet.read_status()["admitted"], 20)
        fleet.submit_job("second", rounds=2)
        assert fleet.wait_until_idle("004")["order"] == "second"
    assert {name: fleet.get_run(name).metadata_file.read_text() for name in damage} == damage


def test_configuration_error_is_not_retried_until_the_order_changes(fleet, monkeypatch):
    attempts, train_run = [], daemon.AggregatorDaemon._train_run
    monkeypatch.setattr(
        daemon.AggregatorDaemon, "_train_run", lambda *args: attempts.append(1) or train_run(*args)
    )
    fleet.start_device("a", generate_text(1, 200))
    with fleet.run_aggregator():
        wait_until(lambda: fleet.read_status()["connected"] == ["a"])
        fleet.submit_job("impossible", secure_aggregation=True)
        wait_until(lambda: "Waiting for a new order" in fleet.read_status()["stage"])
        threading.Event().wait(3)
        assert len(attempts) == 1
        fleet.submit_job("possible", rounds=2)
        fleet.wait_until_idle("001")
