"""The `setup` service, with temporary directories as its volumes and mounts."""

import gzip
import json
import os
import shutil

import pytest

from tests.support import TINY_SETTINGS, write_corpus
from wordfleet import WordfleetError
from wordfleet.data import partitioning
from wordfleet.model.artifact import Model
from wordfleet.protocol.training_job import TrainingJob
from wordfleet.tls.certificate_authority import CertificateAuthority
from wordfleet.tls.identity import Identity
from wordfleet_deploy.compose.environment import ComposeEnvironment
from wordfleet_deploy.compose.setup import populate_volumes


@pytest.fixture
def mount_directory(tmp_path):
    return write_corpus(tmp_path / "inputs" / "corpus").parent


@pytest.fixture
def volumes_directory(tmp_path):
    (tmp_path / "volumes" / "order").mkdir(parents=True)
    return tmp_path / "volumes"


@pytest.fixture
def run_setup(volumes_directory, mount_directory):
    def run_setup(pi_count=3, **variables):
        environment = {
            f"WORDFLEET_{key}": value
            for key, value in ({"CORPUS": "chat.jsonl"} | variables).items()
        }
        populate_volumes(
            volumes_directory, pi_count, ComposeEnvironment(environment, mount_directory)
        )
        return TrainingJob.load(volumes_directory / "order" / "order.json")

    return run_setup


def read_directory_contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_each_pi_gets_its_own_key_and_partition_and_never_the_ca_key(run_setup, volumes_directory):
    run_setup()
    names = ["pi1", "pi2", "pi3"]
    assert [Identity(volumes_directory / f"{name}-keys").name for name in names] == names
    assert list(Identity(volumes_directory / "aggregator-keys").read_allowlist()) == names
    assert (
        sum(
            len(list(partitioning.read_partition(volumes_directory / f"{name}-text")))
            for name in names
        )
        == 30 * 40
    )
    private_key = Identity(volumes_directory / "authority/keys/authority").key_file
    assert [
        path
        for path, content in read_directory_contents(volumes_directory).items()
        if content == private_key.read_bytes()
    ] == [private_key]


def test_prometheus_gets_only_the_scraper_key(run_setup, volumes_directory):
    run_setup()
    scraper = CertificateAuthority(volumes_directory / "authority/keys").issue_scraper_identity()
    assert (
        Identity(volumes_directory / "prometheus-settings/keys").key_file.read_text()
        == scraper.key_file.read_text()
    )
    private_key = Identity(volumes_directory / "aggregator-keys").key_file.read_bytes()
    assert (
        private_key
        not in read_directory_contents(volumes_directory / "prometheus-settings").values()
    )


def test_setup_is_idempotent(run_setup, volumes_directory):
    run_setup()
    text_path = volumes_directory / "pi1-text" / "train.jsonl"
    initial_contents, initial_mtime = (
        read_directory_contents(volumes_directory),
        text_path.stat().st_mtime_ns,
    )
    run_setup()
    assert (read_directory_contents(volumes_directory), text_path.stat().st_mtime_ns) == (
        initial_contents,
        initial_mtime,
    )


def test_password_is_random_and_readable_only_by_its_owner(run_setup, volumes_directory):
    run_setup()
    path = volumes_directory / "grafana-settings" / "admin-password"
    first_password = path.read_text()
    assert len(first_password) > 20
    assert path.stat().st_mode & 0o077 == 0
    shutil.rmtree(path.parent)
    run_setup()
    assert path.read_text() != first_password


def test_volumes_of_another_user_are_rejected(run_setup, monkeypatch):
    run_setup()
    owner = os.getuid()
    monkeypatch.setattr(os, "getuid", lambda: owner + 1)
    with pytest.raises(WordfleetError, match=f"belong to user {owner}"):
        run_setup()


def test_job_label_depends_on_corpus_content_and_pi_count(run_setup, mount_directory):
    first_label = run_setup().label
    assert run_setup(CORPUS="../renamed.jsonl").label == first_label
    assert run_setup(pi_count=4).label != first_label
    write_corpus(mount_directory / "corpus", seed=1)
    assert run_setup().label != first_label


def test_removed_pi_is_dropped_from_allowlist_and_scrape_targets(run_setup, volumes_directory):
    run_setup(pi_count=3)
    run_setup(pi_count=2)
    assert list(Identity(volumes_directory / "aggregator-keys").read_allowlist()) == ["pi1", "pi2"]
    targets = json.loads((volumes_directory / "prometheus-settings/targets/pis.json").read_text())
    assert [target["targets"] for target in targets] == [
        ["pi1-exporter:9101"],
        ["pi2-exporter:9101"],
    ]


def test_corpus_format_is_detected_from_the_original_file_name(run_setup, mount_directory):
    expected_label = run_setup().label
    (mount_directory / "corpus").write_bytes(
        gzip.compress((mount_directory / "corpus").read_bytes())
    )
    assert run_setup(CORPUS=r"C:\My text\chat.JSONL.gz").label == expected_label
    (mount_directory / "corpus").unlink()
    write_corpus(mount_directory / "corpus" / "inner" / "chat.jsonl")
    assert run_setup(CORPUS="..").label == expected_label


@pytest.mark.parametrize("assignments", ["rounds=7 hidden=9", " rounds = 7, hidden=9\r\n"])
def test_assignments_override_the_recipe_file(run_setup, mount_directory, assignments):
    (mount_directory / "recipe").write_text("rounds = 5\nsteps = 6\n")
    recipe = run_setup(RECIPE_FILE="mine.toml", SET=assignments).recipe
    assert (recipe.rounds, recipe.steps, recipe.hidden) == (7, 6, 9)


def test_word_list_is_copied_to_the_aggregators_volume(
    run_setup, mount_directory, volumes_directory
):
    (mount_directory / "word-list").write_text("farmer\n")
    first_path = run_setup(WORD_LIST="words.txt").recipe.word_list
    assert (volumes_directory / first_path.lstrip("/")).read_text() == "farmer\n"
    (mount_directory / "word-list").write_text("sailor\n")
    assert run_setup(WORD_LIST="words.txt").recipe.word_list != first_path


def test_initial_model_is_copied_to_the_aggregators_volume(
    run_setup, mount_directory, volumes_directory, trained_run
):
    shutil.copytree(trained_run[0], mount_directory / "init")
    init_path = run_setup(INIT="runs/a", SET=" ".join(TINY_SETTINGS)).recipe.init
    assert (
        Model.load(volumes_directory / init_path.lstrip("/")).round_number
        == Model.load(trained_run[0]).round_number
    )


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"SET": "round=3"}, "Did you mean rounds"),
        ({"SET": "rounds"}, "as in WORDFLEET_SET=rounds=100"),
        ({"SET": "word_list=words.txt"}, "WORDFLEET_WORD_LIST"),
        ({"SET": "init=runs/a"}, "Give it as WORDFLEET_INIT"),
        ({"SET": "secure_aggregation=true"}, "needs 3 devices"),
        ({"RECIPE": "./mine.toml"}, "Give ./mine.toml as WORDFLEET_RECIPE_FILE"),
        ({"RECIPE": "default", "RECIPE_FILE": "mine.toml"}, "both set"),
        ({"CORPUS": "~/a/b.jsonl", "TEXT_COLUMN": "x"}, "~/a/b.jsonl.*WORDFLEET_TEXT_COLUMN"),
    ],
)
def test_invalid_variable_is_reported_and_changes_no_volume(
    run_setup, volumes_directory, variables, message
):
    run_setup()
    initial_contents = read_directory_contents(volumes_directory)
    with pytest.raises(WordfleetError, match=message):
        run_setup(pi_count=2, **variables)
    assert read_directory_contents(volumes_directory) == initial_contents


def test_recipe_change_disables_a_protection_only_with_an_explicit_value(
    run_setup, mount_directory
):
    (mount_directory / "recipe").write_text("secure_aggregation = true\n")
    assert run_setup(RECIPE_FILE="secure.toml").recipe.secure_aggregation
    with pytest.raises(WordfleetError, match="WORDFLEET_SET, write secure_aggregation=true"):
        run_setup(RECIPE="tomar2021")
    assert not run_setup(
        RECIPE="tomar2021", SET="secure_aggregation=false"
    ).recipe.secure_aggregation
