import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from tests.support import ROOT, run_wordfleet
from wordfleet import WordfleetError
from wordfleet.model.language_model import NeuralLanguageModel
from wordfleet.model.weights import count_parameters, split_tensors
from wordfleet.recipe import Recipe
from wordfleet.storage.run_directory import RunDirectory
from wordfleet_server import export
from wordfleet_server.export.model_card import render_model_card
from wordfleet_server.export.tflite import build_tflite_model
from wordfleet_server.models.rnn import network
from wordfleet_server.models.rnn.architecture import Architecture
from wordfleet_server.models.rnn.to_keras import build_keras_model

TOKENS = [0, 30, 3, 41, 25, 9, 50]


@pytest.fixture(scope="module")
def export_paths(trained_run, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("export")
    return run_wordfleet("export", trained_run[0], "--out", output_directory, "--json").json


def run_steps(step, architecture):
    state = {name: np.zeros((1, width), "f") for name, width in architecture.state_sizes.items()}
    rows = []
    for token in TOKENS:
        outputs = step(token=np.int32([token]), **state)
        state = {name: np.asarray(outputs[f"next_{name}"]) for name in state}
        rows.append(np.asarray(outputs["chances"])[0])
    return np.array(rows)


def test_the_documented_example_runs_on_plain_litert(export_paths):
    example = Path(export_paths["example"])
    command = [sys.executable, example, "The sailor walked to the"]
    completed_process = subprocess.run(
        command, cwd=example.parent, capture_output=True, text=True, check=True
    )
    assert completed_process.stdout.split()[0] == "harbor"
    assert len(example.read_text().splitlines()) == 10
    for page in (export_paths["card"], ROOT / "docs" / "suggestions.md"):
        assert example.read_text() in Path(page).read_text()


def test_exported_models_match_run_probabilities(trained_run, export_paths):
    model, architecture = export.load_model(trained_run[0])
    expected = np.array(
        [row for _, row in NeuralLanguageModel(model).predict_sequences([np.uint16([*TOKENS, 0])])]
    )
    keras_model = keras.saving.load_model(export_paths["keras"])
    assert run_steps(lambda **inputs: keras_model(inputs), architecture) == pytest.approx(
        expected, abs=1e-5
    )
    tflite_runner = Interpreter(export_paths["tflite"]).get_signature_runner()
    assert run_steps(tflite_runner, architecture) == pytest.approx(expected, abs=0.04)
    assert not any("wordfleet" in type(layer).__module__ for layer in keras_model.layers)


@pytest.mark.parametrize(
    "settings",
    [
        {"cell": "lstm", "layers": 2, "tied": True},
        {"cell": "gru", "layers": 2, "tied": False},
        {"cell": "coupled", "layers": 2, "tied": False},
    ],
    ids=str,
)
def test_every_architecture_exports(settings):
    architecture = Architecture.from_recipe(
        Recipe.load().with_overrides(embedding=24, hidden=40, **settings), 60
    )
    flat_weights = (
        np.random.default_rng(0).standard_normal(count_parameters(architecture.layout), np.float32)
        * 0.4
    )
    weights = split_tensors(architecture.layout, flat_weights)
    weight_inputs = {f"weight_{name}": weight for name, weight in weights.items()}

    def predict_with_network(token, **state):
        inputs = weight_inputs | state | {"tokens": token, "carry": np.ones((1, 1), "f")}
        return network.predict_probabilities(architecture, inputs, 1)

    expected, keras_model = (
        np.log(run_steps(predict_with_network, architecture)),
        build_keras_model(architecture, weights),
    )
    tflite_runner = Interpreter(
        model_content=build_tflite_model(architecture, weights)
    ).get_signature_runner()
    assert expected.std(0).mean() > 0.3
    assert np.log(run_steps(lambda **inputs: keras_model(inputs), architecture)) == pytest.approx(
        expected, 1e-4
    )
    assert (
        np.abs(np.log(run_steps(tflite_runner, architecture)) - expected).mean()
        < 0.1 * expected.std(0).mean()
    )


def test_the_default_model_fits_in_one_and_a_half_megabytes():
    recipe = Recipe.load()
    architecture = Architecture.from_recipe(recipe, recipe.vocabulary)
    flat_weights = np.random.default_rng(0).standard_normal(
        count_parameters(architecture.layout), np.float32
    )
    assert (
        len(build_tflite_model(architecture, split_tensors(architecture.layout, flat_weights)))
        <= 1_500_000
    )


def test_the_card_gives_data_scores_and_privacy_but_no_path(trained_run, export_paths, corpus):
    card = Path(export_paths["card"]).read_text()
    assert f"top-1 {trained_run[1]['top1']:.1%}" in card
    assert corpus.name not in card
    assert str(corpus.parent) not in card
    assert "without differential privacy" in card


def test_a_private_runs_card_gives_epsilon_and_no_scores(trained_run):
    model, architecture = export.load_model(trained_run[0])
    metadata = RunDirectory(trained_run[0]).read_metadata() | {
        "words": None,
        "result": {"epsilon": 4.0},
    }
    metadata["privacy"] = {"epsilon": 4.0, "delta": 1e-5, "earlier": [], "taken_as_public": []}
    card = render_model_card(replace(model, validation_scores={}), architecture, metadata, "")
    assert "ε = 4" in card
    assert "top-1" not in card


def test_export_replaces_only_files_that_it_wrote(trained_run, tmp_path, monkeypatch):
    def write_stub_models(_, directory):
        for kind in ("tflite", "keras"):
            (directory / export.EXPORT_FILES[kind]).write_text(str(directory))

    def assert_file_is_preserved(name):
        (tmp_path / name).write_text("mine")
        with pytest.raises(WordfleetError, match=f"your own or edited {name} in"):
            export.write_export(trained_run[0], tmp_path)
        assert (tmp_path / name).read_text() == "mine"
        (tmp_path / name).unlink()

    monkeypatch.setattr(export, "_convert_model", write_stub_models)
    assert_file_is_preserved("MODEL_CARD.md")
    first = export.write_export(trained_run[0], tmp_path)["tflite"].read_text()
    assert_file_is_preserved("example.py")
    assert export.write_export(trained_run[0], tmp_path)["tflite"].read_text() != first
