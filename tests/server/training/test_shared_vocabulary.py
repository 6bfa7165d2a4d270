"""The `fleet` recipe: a public vocabulary, frozen rows, and no trace of rare words."""

import numpy as np
import pytest

from tests.support import TINY_ARGUMENTS, run_wordfleet, write_corpus
from wordfleet import Predictor, base_model
from wordfleet.model.artifact import Model
from wordfleet.model.weights import is_token_indexed
from wordfleet.protocol import secagg_encoding
from wordfleet.recipe import Recipe
from wordfleet.storage.run_directory import RunDirectory
from wordfleet_server.vocabulary import counting

FLEET_ARGUMENTS = ["--recipe=fleet", "--rounds=3", "--set=steps=4", "--set=validation_words=300"]


def train_with_word(directory, word):
    """Train two device processes on a corpus in which `word` replaces "rope"."""
    corpus = write_corpus(directory / "chat.jsonl")
    corpus.write_text(corpus.read_text().replace("rope", word))
    run_wordfleet("emulate", corpus, "--devices=2", "--out", directory / "run", *FLEET_ARGUMENTS)
    return directory / "run"


@pytest.fixture(scope="module")
def fleet_run(tmp_path_factory):
    return train_with_word(tmp_path_factory.mktemp("fleet"), "marmalade")


def test_only_the_dense_weights_train_and_the_stored_model_keeps_every_word(fleet_run):
    base, model = Model.load(base_model.DIRECTORY), Model.load(fleet_run)
    assert model.vocabulary.spellings == base.vocabulary.spellings
    for name, tensor in model.get_tensors().items():
        assert np.array_equal(tensor, base.get_tensors()[name]) == is_token_indexed(name)
    assert "marmalade" in Predictor.load(fleet_run).suggest("toast with marmal")
    assert RunDirectory(fleet_run).read_records()[-1]["bytes_up"] < 2 * 173_000


def test_replacing_a_rare_word_changes_no_weight_and_no_score(fleet_run, tmp_path):
    other_run = train_with_word(tmp_path, "zqxjkvw")
    assert np.array_equal(Model.load(other_run).weights, Model.load(fleet_run).weights)
    results = [RunDirectory(run).read_metadata()["result"] for run in (fleet_run, other_run)]
    assert results[0] == results[1]


def test_a_fleet_run_resumes_and_seeds_a_run_with_frozen_rows(fleet_run, corpus, tmp_path):
    arguments = ["simulate", corpus, "--out", tmp_path / "run", *FLEET_ARGUMENTS]
    run_wordfleet(*arguments, "--init", fleet_run)
    assert run_wordfleet(*arguments, "--resume", "--rounds=4", "--json").json["rounds"] == 4
    rows = [Model.load(run).get_tensors()["word_vectors"] for run in (fleet_run, tmp_path / "run")]
    assert np.array_equal(*rows)


def test_with_no_base_model_the_rows_of_the_commonest_public_words_train(corpus, tmp_path):
    arguments = ["--recipe=fleet", *TINY_ARGUMENTS, "--json"]
    summary = run_wordfleet("simulate", corpus, "--out", tmp_path / "run", *arguments).json
    assert summary["top1"] > 0.3
    expected_spellings = counting.select_public_vocabulary(Recipe.load("fleet"))
    assert Model.load(tmp_path / "run").vocabulary.spellings == expected_spellings
    assert "marmalade" in Predictor.load(tmp_path / "run").suggest("marmal")


@pytest.mark.parametrize("is_secure", [False, True])
def test_text_in_another_language_is_refused_without_word_counts(tmp_path, is_secure):
    corpus = write_corpus(tmp_path / "chat.jsonl")
    corpus.write_text(corpus.read_text().replace("o", "ö").replace("a", "ä").replace("h", "z"))
    settings = [*FLEET_ARGUMENTS, f"--set=secure_aggregation={is_secure}"]
    completed_process = run_wordfleet(
        "emulate", corpus, "--devices=3", "--out", tmp_path / "run", *settings, expected_status=1
    )
    assert "Name the text's language" in completed_process.stderr


def test_totals_above_a_secure_values_limit_are_summed_exactly():
    digit_sums = secagg_encoding.split_total(900_000_001) + secagg_encoding.split_total(1023)
    assert digit_sums.max() < secagg_encoding.MAX_ABSOLUTE_VALUE
    assert secagg_encoding.join_total(digit_sums) == 900_001_024


def test_dp_epsilon_replaces_the_fleet_recipes_training_defaults():
    recipe = Recipe.load("fleet").with_overrides(dp_epsilon=4)
    private_recipe = Recipe.load("private")
    assert (recipe.steps, recipe.rounds) == (private_recipe.steps, private_recipe.rounds)
    assert recipe.shared_vocabulary == Recipe.load("fleet").shared_vocabulary
