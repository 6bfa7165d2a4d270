"""Tests of completion from the public word list."""

from dataclasses import replace

import numpy as np
import pytest

from wordfleet import Predictor
from wordfleet.data.word_list import encode_word_list
from wordfleet.inference.lexicon import Lexicon
from wordfleet.model.artifact import Model
from wordfleet.model.language_model import NeuralLanguageModel

PUBLIC_WORDS = ["the", "harbor", "zebra", "zeal", "harp", "zenith", "zero", "o'clock", "λόγοσ"]


@pytest.fixture(scope="module")
def model(trained_run):
    return replace(Model.load(trained_run[0]), encoded_word_list=encode_word_list(PUBLIC_WORDS))


@pytest.mark.parametrize("is_personalized", [False, True])
def test_word_outside_the_vocabulary_is_completed(model, is_personalized):
    predictor = Predictor(model)
    if is_personalized:
        predictor.learn("The doctor ran")
    assert set(predictor.suggest("The ze", 9)) == {"zebra", "zeal", "zenith", "zero"}
    assert predictor.suggest("The sailor ran to the Har") == ["Harbor", "Harp"]
    assert predictor.suggest("At 5 o'") == ["o'clock"]
    assert predictor.suggest("ο λό") == ["λόγος"]
    assert "zebra" not in predictor.suggest("The ", 1000)


def test_public_word_outranks_only_an_improbable_vocabulary_word(model):
    lexicon = Lexicon(NeuralLanguageModel(model))
    probabilities = np.full(len(model.vocabulary), 0.01, np.float32)
    assert lexicon.get_top_k(probabilities, "har", 3) == ["harbor", "harp"]
    probabilities[model.vocabulary.get_token_id("harbor")] = 1e-9
    assert lexicon.get_top_k(probabilities, "har", 3) == ["harp", "harbor"]
    assert lexicon.get_top_k(probabilities, "ze", 3) == ["zebra", "zeal", "zenith"]


def test_owner_word_outranks_public_words_and_is_suggested_once(model):
    predictor = Predictor(model)
    predictor.learn(["We met at the Zenith"] * 2)
    suggestions = predictor.suggest("The ze", 9)
    assert (suggestions[0], len(suggestions)) == ("Zenith", 4)


def test_model_with_another_word_list_needs_a_new_predictor(model):
    assert Predictor(model).update_model(replace(model, round_number=99))
    assert not Predictor(model).update_model(replace(model, encoded_word_list=b""))
