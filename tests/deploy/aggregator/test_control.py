"""The allowlist, the training job and the privacy ledger that a deploy sends to the aggregator."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support import TINY_SETTINGS
from wordfleet import WordfleetError
from wordfleet.model.artifact import Model
from wordfleet.protocol.training_job import TrainingJob
from wordfleet.recipe import Recipe
from wordfleet_deploy.aggregator import control, privacy_ledger
from wordfleet_deploy.aggregator.attachments import collect_attachments
from wordfleet_deploy.commands.remove import remove_hosts
from wordfleet_deploy.releases import list_key_files
from wordfleet_deploy.remote import file_transfer
from wordfleet_deploy.session import Session
from wordfleet_server.privacy.accountant import PrivacyCost
from wordfleet_server.privacy.ledger import PrivacyLedger


@pytest.fixture
def session(tmp_path):
    """A session with a local aggregator that already has its keys."""
    (tmp_path / "fleet.toml").write_text('hosts = ["pi1", "pi2"]\ncorpus = "built-in"')
    session = Session(tmp_path / "fleet.toml")
    session.state.authority.issue_device_identity("pi1")
    session.state.record_exporters({})
    file_transfer.upload_files(
        session.aggregator, list_key_files(session.state.authority.issue_aggregator_identity())
    )
    control.send_allowlist(session.aggregator, session.state)
    return session


def test_project_with_other_keys_never_replaces_the_allowlist(session, tmp_path):
    shutil.rmtree(session.state.keys_directory)
    with (
        pytest.raises(WordfleetError, match="in another fleet"),
        Session(tmp_path / "fleet.toml", is_mutating=True) as other_session,
    ):
        remove_hosts(other_session, ["pi2"])
    assert "pi1" in file_transfer.read_remote_files(session.aggregator, "keys/roster.json")[0]


def test_privacy_ledger_is_restored_on_each_new_aggregator(session, tmp_path):
    first = session.aggregator
    second, third = (
        replace(first, data_directory=str(tmp_path / name)) for name in ("second", "third")
    )
    ledgers = {
        host: PrivacyLedger.from_fleet(Path(host.data_directory, "runs"))
        for host in (first, second, third)
    }
    ledgers[first].register_run("a", 5, 1)
    ledgers[first].record_release("a")

    privacy_ledger.restore_ledger(second, session.state)
    ledgers[second].record_release("a")
    ledgers[second].register_run("b", 7, 1)
    privacy_ledger.back_up_ledger(second, session.state)
    for host in (third, first):
        privacy_ledger.restore_ledger(host, session.state)
        assert ledgers[host].read_costs() == {"a": PrivacyCost(5, 1, 2), "b": PrivacyCost(7, 1, 0)}


def test_initial_model_is_uploaded_with_the_job(session, trained_run):
    recipe = Recipe.load().with_overrides(TINY_SETTINGS, init=str(trained_run[0]))
    control.send_job(session.aggregator, session.state, "label", recipe)
    remote_path = TrainingJob.load(
        Path(session.aggregator.data_directory, "order/order.json")
    ).recipe.init
    uploaded_model = Model.load(Path(session.aggregator.data_directory + remote_path))
    assert (uploaded_model.weights == Model.load(trained_run[0]).weights).all()
    with pytest.raises(WordfleetError, match="hidden=48"):
        control.validate_recipe(recipe.with_overrides(hidden=9), session.get_active_pis())


def test_recipe_incompatible_with_the_pis_is_rejected(session):
    default_recipe, (first, second) = Recipe.load(), session.get_active_pis()
    secure_only_pi = replace(first, secure_only=True)
    control.validate_recipe(default_recipe, [first, second])
    control.validate_recipe(
        default_recipe.with_overrides(secure_aggregation=True), [secure_only_pi, second, second]
    )
    for recipe, pis, message in (
        (default_recipe, [secure_only_pi, second], "would refuse this run: pi1"),
        (
            default_recipe.with_overrides(secure_aggregation=True),
            [first, second],
            "needs 3 devices",
        ),
        (default_recipe.with_overrides(dp_epsilon=2), [first, second], "too few"),
    ):
        with pytest.raises(WordfleetError, match=message):
            control.validate_recipe(recipe, pis)


def test_experiments_keep_the_deployed_job_and_its_protections(session):
    recipe = Recipe.load().with_overrides(secure_aggregation=True)
    control.send_job_if_changed(session.aggregator, session.state, recipe, "digest", ())
    deployed_job = TrainingJob.load(path := session.state.directory / "order.json")
    for label in ("first", "second"):
        control.send_experiment(session.aggregator, session.state, label, Recipe.load())
    assert TrainingJob.load(path) == TrainingJob("second", Recipe.load(), deployed_job)
    with pytest.raises(WordfleetError, match="has secure_aggregation"):
        control.send_job_if_changed(session.aggregator, session.state, Recipe.load(), "digest", ())


def test_init_built_in_with_another_shape_is_refused_before_the_job_is_sent():
    with pytest.raises(WordfleetError, match="Add --set hidden=256"):
        collect_attachments(Recipe.load("fleet").with_overrides(init="built-in", hidden=128))
