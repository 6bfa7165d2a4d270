import pytest

from tests.support import run_wordfleet
from wordfleet import Predictor, base_model
from wordfleet.model.artifact import Model
from wordfleet.recipe import ARCHITECTURE_SETTINGS, Recipe
from wordfleet.storage.run_directory import RunDirectory

METADATA = RunDirectory(base_model.DIRECTORY).read_metadata()


def test_the_base_model_fits_in_8_mb_and_has_the_default_shape():
    assert sum(path.stat().st_size for path in base_model.DIRECTORY.glob("*.*")) <= 8_000_000
    for key in ARCHITECTURE_SETTINGS:
        assert METADATA["recipe"][key] == getattr(Recipe.load(), key)


def test_the_model_card_credits_every_source():
    card = (base_model.DIRECTORY / "MODEL_CARD.md").read_text("utf-8")
    assert METADATA["corpus"]["sources"]
    for file_name in METADATA["corpus"]["sources"]:
        assert f"| {file_name.partition('.')[0]} |" in card


def test_the_vocabulary_has_household_words():
    expected_words = "dinner laundry groceries homework dentist fridge dishes mum grandma pizza lol"
    assert set(expected_words.split()) <= set(Model.load(base_model.DIRECTORY).vocabulary.words)


@pytest.mark.parametrize(
    ("text", "expected_word"),
    [("Thank you so ", "much"), ("Let me ", "know"), ("See you tom", "tomorrow")],
)
def test_built_in_names_the_base_model(text, expected_word):
    assert expected_word in Predictor.load("built-in").suggest(text)


def test_commands_take_built_in_as_a_run(corpus, tmp_path):
    suggestions = run_wordfleet("suggest", "built-in", "Let me ", "--json", cwd=tmp_path).json
    assert suggestions["suggestions"] == Predictor.load("built-in").suggest("Let me ")
    stored_scores = run_wordfleet("evaluate", "built-in", "--json", cwd=tmp_path).json
    assert stored_scores["top1"] == METADATA["result"]["top1"]
