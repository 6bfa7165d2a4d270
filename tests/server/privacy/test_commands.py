"""Differential privacy as a researcher uses it, on one machine."""

import json

import pytest

from tests.support import TINY_ARGUMENTS, run_wordfleet
from tests.support.fleet_project import generate_text
from wordfleet.model.artifact import Model
from wordfleet.recipe import Recipe
from wordfleet.storage.run_directory import RunDirectory
from wordfleet_server.privacy.disclosure import format_privacy_notice


@pytest.fixture(scope="module")
def private_run(tmp_path_factory, corpus):
    directory = tmp_path_factory.mktemp("private")
    (directory / "words.txt").write_text(generate_text(0) + " unused")
    settings = [f"word_list={directory / 'words.txt'}", "cohort=6", "rounds=5", "dp_anyway=true"]

    def run_simulation(name, epsilon, *extra_options, expected_status=0):
        options = [
            *TINY_ARGUMENTS,
            *(f"--set={setting}" for setting in settings),
            f"--set=dp_epsilon={epsilon}",
            *extra_options,
        ]
        return run_wordfleet(
            "simulate", corpus, "--out", directory / name, *options, expected_status=expected_status
        )

    return directory / "first", run_simulation("first", 3, "--json").json, run_simulation


def test_simulation_spends_dp_epsilon_and_stores_no_text_statistics(private_run):
    run_directory, summary, _ = private_run
    metadata = RunDirectory(run_directory).read_metadata()
    assert 2.95 < summary["epsilon"] <= 3
    assert summary["delta"] == 1e-6
    assert "δ = 1e-06" in format_privacy_notice(metadata)
    assert metadata["privacy"]["sampling"] == 6 / metadata["authors"]
    assert metadata["corpus"]["fingerprint"] is None
    assert not {"words", "words_by_device", "top1", "validation"} & {*metadata, *summary}
    for record in RunDirectory(run_directory).read_records():
        assert {key for key, value in record.items() if value} == {"round", "epsilon", "clip"}
    assert "unused" in Model.load(run_directory).vocabulary.words
    assert run_wordfleet("evaluate", run_directory, "--json").json["words"] > 0


def test_run_initialized_from_private_run_composes_both_costs(private_run):
    run_directory, _, run_simulation = private_run
    assert (
        "Earlier runs have spent"
        in run_simulation("second", 3, "--init", run_directory, expected_status=1).stderr
    )
    second = run_simulation("second", 5, "--init", run_directory, "--json").json
    assert 4.95 < second["epsilon"] <= 5
    assert "counting 1 earlier run" in second["privacy"]
    assert run_simulation("unrelated", 3, "--json").json["epsilon_in_all"] > 5.5


@pytest.mark.parametrize("override", ["rounds=9", "dp_epsilon=0", "dp_epsilon=9", "cohort=20"])
def test_privacy_plan_settings_cannot_change_on_resume(private_run, override):
    result = run_wordfleet(
        "simulate", "--out", private_run[0], "--resume", "--set", override, expected_status=1
    )
    assert "cannot change on resume" in result.stderr


def test_resumed_run_validates_privacy_settings(private_run):
    result = run_wordfleet(
        "simulate", "--out", private_run[0], "--resume", "--set=combine=median", expected_status=1
    )
    assert "needs individual updates" in result.stderr


def test_private_emulation_cannot_resume_with_another_device_count(tmp_path, corpus):
    recipe = Recipe.load().with_overrides(dp_epsilon=8, dp_anyway=True).model_dump()
    corpus_info = {"path": str(corpus), "selection": {"everyone": True}, "fingerprint": None}
    metadata = {"kind": "emulate", "corpus": corpus_info, "devices": 2, "prolific": False}
    (tmp_path / "run.json").write_text(json.dumps(metadata | {"format": 1, "recipe": recipe}))
    result = run_wordfleet(
        "emulate", "--out", tmp_path, "--resume", "--devices", 1, expected_status=1
    )
    assert "Cannot resume with --devices" in result.stderr


@pytest.mark.parametrize(
    ("command", "setting", "reason"),
    [
        (["emulate"], "dp_epsilon=8", "4 devices are too few"),
        (["emulate", "--devices", 2], "secure_aggregation=true", "needs 3 devices"),
        (["simulate"], "secure_aggregation=true", "would hide nothing"),
        (["baseline", "ngram"], "dp_epsilon=8", "no devices for dp_epsilon"),
    ],
)
def test_invalid_privacy_setting_is_rejected_before_any_write(
    tmp_path, corpus, command, setting, reason
):
    result = run_wordfleet(
        *command, corpus, "--out", tmp_path / "run", "--set", setting, expected_status=1
    )
    assert reason in result.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("setting", ["dp_delta=1e-18", "dp_epsilon=1e-4", "dp_epsilon=720"])
def test_budget_that_the_accountant_cannot_compute_is_rejected(private_run, setting):
    run_directory, _, run_simulation = private_run
    assert (
        "accountant cannot compute"
        in run_simulation("tiny", 3, f"--set={setting}", expected_status=1).stderr
    )
    assert not run_directory.with_name("tiny").exists()


def test_smallest_accepted_delta_gives_a_finite_epsilon(private_run):
    summary = private_run[2]("smallest", 3, "--set=dp_delta=1e-12", "--json").json
    assert 2.95 < summary["epsilon"] <= 3
    assert summary["epsilon_in_all"] < 100


def test_privacy_notice_omits_the_public_corpus_name(private_run):
    metadata = RunDirectory(private_run[0]).read_metadata()
    metadata["privacy"]["taken_as_public"] = ["<b>Bo's diary.txt"]
    assert "taken to be public" in format_privacy_notice(metadata)
    assert "diary" not in format_privacy_notice(metadata)
