"""The backoff between automatic runs, the standing job, and which runs a deletion purges."""

import time

import pytest

from wordfleet.protocol.model_lifecycle import DeletionCounter
from wordfleet.protocol.training_job import TrainingJob
from wordfleet.recipe import Recipe
from wordfleet.storage.files import write_json
from wordfleet.storage.run_directory import RunDirectory
from wordfleet_server.service import standing_job
from wordfleet_server.service.lifecycle_state import LifecycleState
from wordfleet_server.service.run_history import RunHistory

RECIPE = Recipe.load()


def write_run(path, **metadata):
    path.mkdir()
    write_json(path / "run.json", 1, {"recipe": {}, "result": {"top1": 0.1}} | metadata)
    (path / "model.safetensors").touch()
    return RunDirectory(path)


def test_one_trigger_starts_at_most_seven_runs_in_any_day(tmp_path, monkeypatch):
    start_minutes = []
    LifecycleState().save(tmp_path)
    state = LifecycleState.load(tmp_path)
    for minute in range(3 * 1440):
        monkeypatch.setattr(time, "time", lambda minute=minute: 60.0 * minute)
        if not state.get_backoff_seconds("deletion"):
            start_minutes.append(minute)
            state.record_trigger("deletion")
            state.save(tmp_path)
            state = LifecycleState.load(tmp_path)
    assert start_minutes[:4] == [0, 1, 5, 21]
    assert all(b - a >= 1440 for a, b in zip(start_minutes, start_minutes[7:], strict=False))
    assert not state.get_backoff_seconds("another trigger")


@pytest.mark.parametrize(
    ("counters", "expected_generation"),
    [([("a", 0)], 0), ([("a", 1)], 1), ([("a", 0), ("b", 0)], 1), ([("a", 0), None], 1)],
    ids=["first read", "deletion before the first report", "new state", "erased state"],
)
def test_changed_counter_revokes_the_runs_so_far(counters, expected_generation):
    state = LifecycleState()
    for fields in counters:
        counter = fields and DeletionCounter(state_id=fields[0], count=fields[1])
        state.record_deletion_counter("pi", counter, 5)
    assert (state.generation, state.last_revoked_run) == (
        expected_generation,
        5 * expected_generation,
    )


@pytest.mark.parametrize(
    ("accepted_count", "is_secure", "expected"),
    [(2, True, True), (1, True, False), (3, False, False)],
)
def test_experiment_is_adopted_by_a_majority_unless_it_drops_a_protection(
    tmp_path, accepted_count, is_secure, expected
):
    deployed_job = TrainingJob("deployed", RECIPE.with_overrides(secure_aggregation=True))
    job = TrainingJob("trial", RECIPE.with_overrides(secure_aggregation=is_secure), deployed_job)
    state = LifecycleState(votes={"002": {f"pi{n}": n < accepted_count for n in range(3)}})
    run = write_run(tmp_path / "002", order="trial", devices=3)
    assert standing_job.should_adopt(job, run, state) == expected


def test_adopted_experiment_stands_until_another_job_is_deployed():
    deployed_job = TrainingJob("deployed", RECIPE)
    adopted_job = TrainingJob("good", RECIPE.with_overrides(rounds=7, init="/model"), deployed_job)
    state = LifecycleState(adopted_job=adopted_job.to_dict())
    rejected_job = TrainingJob("bad", RECIPE.with_overrides(secure_aggregation=True), deployed_job)
    assert standing_job.get_standing_job(rejected_job, state) == adopted_job
    recipe = standing_job.build_automatic_recipe(adopted_job, rejected_job, is_first_run=False)
    assert recipe == RECIPE.with_overrides(rounds=7, secure_aggregation=True)
    new_job = TrainingJob("deployed again", RECIPE)
    assert standing_job.get_standing_job(TrainingJob("bad", RECIPE, new_job), state) == new_job


def test_purge_keeps_experiments_and_private_runs_also_of_version_0_1(tmp_path):
    time_label = "2026-12-01T10:00:00+00:00"
    runs = [
        {"order": "c0ffee123456"},
        {"order": time_label},
        {"order": time_label},  # New text repeated the job of `fleet train`.
        {"order": "x", "trigger": "deploy", "recipe": {"dp_epsilon": 8}},
        {"order": "y", "trigger": "experiment"},
        {"order": "y", "trigger": "new text"},
        {"order": "y", "trigger": "deletion"},
    ]
    for run_number, metadata in enumerate(runs, 1):
        write_run(tmp_path / f"{run_number:03}", **metadata)
    assert RunHistory(tmp_path).purge_runs(6, None) == ["002", "005"]
    remaining = sorted(path.parent.name for path in tmp_path.glob("*/model.safetensors"))
    assert remaining == ["002", "004", "005", "007"]
    assert RunDirectory(tmp_path / "001").read_metadata()["result"] is None
