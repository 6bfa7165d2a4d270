"""Changing the recipe never disables a privacy setting implicitly."""

import json

import pytest
from typer.testing import CliRunner

from tests.support import run_wordfleet
from wordfleet import WordfleetError
from wordfleet_deploy.aggregator import control
from wordfleet_deploy.cli import fleet
from wordfleet_deploy.commands import CommandReport
from wordfleet_deploy.remote import file_transfer
from wordfleet_deploy.session import Session

EXPECTED_SETTINGS = {
    "dp_epsilon": 2,
    "dp_delta": 1e-9,
    "dp_anyway": True,
    "secure_aggregation": True,
}
PROTECTIONS = "".join(f"{key} = {json.dumps(value)}\n" for key, value in EXPECTED_SETTINGS.items())
HOSTS = 'hosts = "pi[1-3]"\ncorpus = "built-in"\n'


@pytest.fixture(params=[f"[set]\n{PROTECTIONS}", 'recipe = "own.toml"'], ids=["set", "recipe"])
def run_train(request, tmp_path, monkeypatch):
    """Return a function that returns the recipe that `fleet train` would submit."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "wordfleet_deploy.commands.train.start_training",
        lambda _, recipe: CommandReport(True, recipe.model_dump(), ""),
    )
    (tmp_path / "fleet.toml").write_text(HOSTS + request.param)
    (tmp_path / "own.toml").write_text(PROTECTIONS)
    (tmp_path / "other.toml").write_text('base = "central"\nhidden = 64')
    (tmp_path / "off.toml").write_text("secure_aggregation = false")

    def run_train(*arguments):
        result = CliRunner().invoke(fleet, ["train", "--json", *arguments], catch_exceptions=False)
        return json.loads(result.stdout) | {"stderr": result.stderr}

    return run_train


@pytest.mark.parametrize("name", ["other.toml", "default", "private", "central", "tomar2021"])
def test_another_recipe_keeps_the_fleets_protections(run_train, name):
    recipe = run_train("--recipe", name)
    assert {key: recipe[key] for key in EXPECTED_SETTINGS} == EXPECTED_SETTINGS
    assert recipe["phrases_once"]
    assert (recipe["hidden"] == 64) == (name == "other.toml")


def test_explicit_value_disables_only_its_own_protection(run_train):
    recipe = run_train("--recipe", "default", "--set", "DP-epsilon=0")
    assert (recipe["dp_epsilon"], recipe["secure_aggregation"]) == (0, True)
    assert recipe["rounds"] == 1000
    recipe = run_train("--recipe", "off.toml")
    assert (recipe["dp_epsilon"], recipe["secure_aggregation"]) == (2, False)
    assert "secure_aggregation is false for this run" in recipe["stderr"]


def test_deploy_rejects_a_job_that_drops_a_protection_implicitly(tmp_path):
    def send_job(settings):
        (tmp_path / "fleet.toml").write_text(HOSTS + settings)
        with Session(tmp_path / "fleet.toml", is_mutating=True) as session:
            recipe, explicit_settings = (
                session.fleet_file.load_recipe(),
                session.fleet_file.list_explicit_settings(),
            )
            control.send_job_if_changed(
                session.aggregator, session.state, recipe, "", explicit_settings
            )
            return json.loads(
                file_transfer.read_remote_files(session.aggregator, "order/order.json")[0]
            )["recipe"]

    assert send_job('recipe = "private"')["dp_epsilon"] == 8
    with pytest.raises(WordfleetError, match="dp_epsilon=0 to turn it off"):
        send_job('recipe = "tomar2021"')
    assert send_job('recipe = "tomar2021"\n[set]\ndp_epsilon = 0')["dp_epsilon"] == 0


def test_baseline_rejects_a_private_recipe(tmp_path):
    arguments = ("--recipe", "private", "--rounds", 1, "--out", tmp_path / "run")
    assert (
        "dp_epsilon" in run_wordfleet("baseline", "central", *arguments, expected_status=1).stderr
    )
