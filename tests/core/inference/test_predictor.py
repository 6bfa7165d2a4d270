"""Tests of `Predictor` without personalization."""

import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from tests.support import LOCATION_BY_SUBJECT, run_wordfleet
from wordfleet import Predictor, WordfleetError
from wordfleet.data.vocabulary import Vocabulary
from wordfleet.model.artifact import Model
from wordfleet.model.language_model import NeuralLanguageModel
from wordfleet.storage.tensors import write_tensors


@pytest.fixture(scope="module")
def predictor(trained_run):
    return Predictor.load(str(trained_run[0]))


@pytest.mark.parametrize(("subject", "location"), LOCATION_BY_SUBJECT.items())
def test_prediction_uses_more_context_than_a_trigram(predictor, subject, location):
    assert predictor.suggest(f"The {subject} walked to the ")[0] == location


def test_partial_word_is_completed(predictor):
    assert predictor.suggest("The doctor ran to the H")[:2] == ["Hospital", "Harbor"]
    assert predictor.suggest("The zqzq") == []


def test_suggestions_are_distinct_words_without_special_tokens(predictor):
    words = predictor.suggest("The farmer ran to the field on Monday, with ", 1000)
    assert len(words) == len(set(words)) > 30
    assert all(word.isalpha() for word in words)
    assert predictor.suggest("", 1) == ["The"]
    assert predictor.suggest("", 0) == []


def test_suggestions_are_independent_of_earlier_calls(trained_run, predictor):
    long_text = "The sailor went to the harbor. " * 300
    for text in [
        "The sailor ",
        "The sailor ran to the ",
        "The teacher ran ",
        "",
        "The ",
        long_text,
    ]:
        assert predictor.suggest(text, 9) == Predictor.load(trained_run[0]).suggest(text, 9)


def test_keystroke_runs_model_only_on_changed_tokens(trained_run, monkeypatch):
    model, steps = NeuralLanguageModel(Model.load(trained_run[0])), []
    advance_state = model.advance_state
    monkeypatch.setattr(
        model, "advance_state", lambda *arguments: steps.append(1) or advance_state(*arguments)
    )
    predictor, text = Predictor(model), "The sailor went to the harbor. " * 3000
    predictor.suggest(text)
    assert len(steps) < 500
    for added_text, expected_step_count in [
        ("Th", 0),
        ("The", 0),
        ("The ", 1),
        ("The s", 0),
        ("The", 1),
        ("T", 0),
    ]:
        steps.clear()
        predictor.suggest(text + added_text)
        assert len(steps) == expected_step_count


def test_accept_replaces_the_partial_word(predictor):
    assert predictor.accept("to (the Har", "Harbor") == "to (the Harbor "
    assert predictor.accept("to the ", "harbor") == "to the harbor "
    assert predictor.accept("Yes.", "The") == "Yes. The "


def test_accept_inserts_a_space_only_where_needed(predictor):
    for text in [
        'He said "no"',
        "“no”",
        '"No."',
        "the dogs'",
        "50%",
        "wait…",
        "hi 😀",
        "[a]",
        "a -",
    ]:
        assert predictor.accept(text, "so") == f"{text} so "
    for text in ["", "a\n", 'He said "', "a “", "a (", 'a ("', "well-", "and/", "¿"]:
        assert predictor.accept(text, "so") == f"{text}so "


def test_suggest_command_reads_standard_input(trained_run):
    completed_process = run_wordfleet(
        "suggest", trained_run[0], "-k", 1, input="The sailor walked to the \n"
    )
    assert completed_process.stdout == "harbor\n"


def test_predictor_imports_no_heavy_module(trained_run):
    code = (
        "import sys, wordfleet; wordfleet.Predictor.load(sys.argv[1]).suggest('the ');"
        "assert not {'tensorflow', 'flwr', 'pydantic', 'wordfleet.readers'} & set(sys.modules)"
    )
    completed_process = subprocess.run(
        [sys.executable, "-c", code, trained_run[0]], capture_output=True
    )
    assert (completed_process.returncode, completed_process.stderr) == (0, b"")


def test_missing_corrupt_and_newer_models_raise_distinct_errors(trained_run, tmp_path):
    with pytest.raises(WordfleetError, match="no model in"):
        Predictor.load(tmp_path)
    model_path = tmp_path / "model.safetensors"
    shutil.copy(trained_run[0] / model_path.name, model_path)
    model_path.write_bytes(model_path.read_bytes()[:-100])
    with pytest.raises(WordfleetError, match="damaged"):
        Predictor.load(tmp_path)
    write_tensors(model_path, 99, {"x": np.zeros(1)}, {})
    with pytest.raises(WordfleetError, match="newer wordfleet"):
        Predictor.load(tmp_path)


def test_completion_handles_apostrophes_and_preserves_spellings(trained_run):
    model = Model.load(trained_run[0])
    words = [*model.vocabulary.words[:-3], "don't", "λόγος", "Straße"]
    predictor = Predictor(replace(model, vocabulary=Vocabulary(words), encoded_word_list=b""))
    assert predictor.suggest("I don'") == predictor.suggest("I don") == ["don't"]
    assert predictor.suggest("I don’") == ["don’t"]
    assert predictor.suggest("The farmer'") == predictor.suggest("The farmer ' ")
    assert predictor.suggest("λό") == ["λόγος"]
    assert predictor.suggest("die stras") == predictor.suggest("die Straß") == ["Straße"]
