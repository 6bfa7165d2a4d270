import numpy as np
import pytest

from tests.support import TINY_ARGUMENTS, run_wordfleet, write_corpus
from wordfleet import WordfleetError
from wordfleet.data.vocabulary import Vocabulary
from wordfleet.model.artifact import Model
from wordfleet.model.weights import split_tensors
from wordfleet.recipe import Recipe, load_base_recipe
from wordfleet.storage.files import write_json
from wordfleet.storage.run_directory import FORMAT_VERSION, RunDirectory
from wordfleet_server.models import warm_start


def model(words, value):
    vocabulary = Vocabulary(words)
    layout = {
        "word_vectors": (len(vocabulary), 1),
        "word_bias": (len(vocabulary),),
        "input": (1, 2),
    }
    weights = np.full(2 * len(vocabulary) + 2, value, np.float32)
    return Model(vocabulary, layout, {}, np.zeros(0, np.float32), weights)


def test_words_are_carried_over_by_spelling_and_only_listed_ones_fill_the_room():
    old, new = model(["tea", "London", "jam", "hunter"], 0), model(["jam", "bun", "london"], -5)
    old.weights[...] = np.arange(len(old.weights))
    origin = warm_start.PretrainedModel("old", old, has_public_vocabulary=False)
    assert origin.extend_vocabulary(["Jam"], ["tea", "jam", "london"], Recipe.load()) == [
        "Jam",
        "tea",
        "London",
    ]
    origin.transfer_weights(new)
    named = split_tensors(new.layout, new.weights)
    assert named["word_vectors"][[-3, -1], 0].tolist() == [26, 25]
    assert named["word_bias"][-3:].tolist() == [54, -5, 53]
    assert named["input"].tolist() == [[56, 57]]


def test_a_run_goes_on_from_another_of_the_same_shape(trained_run, tmp_path):
    corpus = write_corpus(tmp_path / "other.jsonl", seed=1)
    options = ["simulate", corpus, "--rounds", 1, *TINY_ARGUMENTS, "--json", "--out"]
    warm = run_wordfleet(*options, tmp_path / "warm", "--init", trained_run[0]).json
    cold = run_wordfleet(*options, tmp_path / "cold").json
    assert warm["top1"] > cold["top1"] + 0.2
    assert RunDirectory(tmp_path / "warm").read_metadata()["started_from"] == str(trained_run[0])
    other = run_wordfleet(
        *options, tmp_path / "no", "--init", trained_run[0], "--set=hidden=9", expected_status=1
    )
    assert "Add --set hidden=48" in other.stderr
    assert not (tmp_path / "no").exists()


@pytest.mark.parametrize(
    ("settings", "training_words", "expected_name"),
    [
        ([], 2_000, "built-in"),
        ([], 50_000_000, "built-in"),
        (["language=EN", "vocabulary=500"], 2_000, "built-in"),
        (["warm_start_words=0"], 0, ""),
        (["warm_start_words=5000"], 5_000, ""),
        (["hidden=128"], 2_000, ""),
        (["language=de"], 2_000, ""),
        (["word_list=corpus"], 2_000, ""),
    ],
)
def test_english_runs_of_the_default_shape_start_from_the_base_model(
    settings, training_words, expected_name
):
    recipe = Recipe.load().with_overrides(settings)
    assert warm_start.select_initial_model_name(recipe, training_words) == expected_name


def test_init_built_in_names_the_shape_that_it_needs():
    with pytest.raises(WordfleetError, match="Add --set hidden=256"):
        warm_start.load_init_model(Recipe.load().with_overrides(init="built-in", hidden=128))


@pytest.mark.parametrize("name", ["default", "tomar2021", "sakhnovych2023"])
def test_the_baselines_start_as_the_federation_does(name):
    kinds = ("simulate", "central", "local")
    assert len({load_base_recipe(kind, name).warm_start_words for kind in kinds}) == 1


def text(by, *owner, path="/chat.jsonl"):
    selection = {"owner": list(owner), "author_column": None}
    return {"path": path, "split_by": by, "selection": selection, "fingerprint": f"{by}{owner}"}


@pytest.mark.parametrize(
    ("theirs", "ours", "leaks"),
    [
        (text("author"), text("author"), False),
        (text("author"), text("time", "Ann"), True),
        (text("author"), text("time"), True),
        (text("time", "Ann"), text("author"), True),
        (text("author", "Ann", "Bob"), text("author", "ann", "Cy"), True),
        (text("author", "Bob", "Cy"), text("time", "Ann"), False),
        (text("time"), text("time", "Ann"), False),
        (text("author", path="/other.jsonl"), text("time", "Ann"), False),
    ],
)
def test_no_run_starts_from_one_that_trained_on_its_test_text(tmp_path, theirs, ours, leaks):
    (first := tmp_path / "first").mkdir()
    write_json(first / "run.json", FORMAT_VERSION, {"corpus": theirs})
    write_json(tmp_path / "run.json", FORMAT_VERSION, {"started_from": str(first)})
    try:
        warm_start.validate_no_leakage(Recipe.load().with_overrides(init=str(tmp_path)), ours)
    except WordfleetError:
        assert leaks
    else:
        assert not leaks


def test_only_the_built_in_model_of_a_released_run_has_learned_the_built_in_corpus(tmp_path):
    corpus_info = {"path": None, "split_by": "time", "selection": {"owner": ["Barack Obama"]}}
    corpus_info["fingerprint"] = "0"
    recipe = Recipe.load().with_overrides(init=str(tmp_path))
    warm_start.validate_no_leakage(recipe.with_overrides(init="built-in"), corpus_info)
    metadata = {"started_from": "built-in", "base_model": "1234"}
    write_json(tmp_path / "run.json", FORMAT_VERSION, metadata)
    warm_start.validate_no_leakage(recipe, corpus_info)
    write_json(tmp_path / "run.json", FORMAT_VERSION, {"started_from": "built-in"})
    with pytest.raises(WordfleetError, match="another split"):
        warm_start.validate_no_leakage(recipe, corpus_info)
