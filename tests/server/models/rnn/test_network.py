"""The other cells, against Keras's own layers. The default one is in test_trainer."""

import numpy as np
import pytest

from wordfleet.data.vocabulary import FIRST_WORD_ID, Vocabulary
from wordfleet.model.artifact import Model
from wordfleet.model.language_model import NeuralLanguageModel
from wordfleet.model.weights import count_parameters, split_tensors
from wordfleet.protocol.client_config import ClientConfig
from wordfleet.recipe import Recipe
from wordfleet_client.training.trainer import Trainer
from wordfleet_server.models.graph_cache import GraphCache
from wordfleet_server.models.rnn.architecture import Architecture
from wordfleet_server.vocabulary import counting

VOCABULARY_SIZE = 90
SMALL_RECIPE = Recipe.load("plain").with_overrides(embedding=6, hidden=10, batch_size=12, window=4)


def compute_keras_logits(recipe, variables, tokens):
    import keras
    import tensorflow as tf

    activations = tf.gather(variables["word_vectors"], tokens)
    for suffix in Architecture.from_recipe(recipe, VOCABULARY_SIZE).layer_suffixes:
        layer = {"lstm": keras.layers.LSTM, "gru": keras.layers.GRU}[recipe.cell]
        layer = layer(recipe.hidden, return_sequences=True, unroll=True)
        layer.build(activations.shape)
        bias = variables[f"gate_bias{suffix}"]
        if recipe.cell == "gru":
            bias = tf.stack([bias, variables[f"recurrent_bias{suffix}"]])
        kernels = [tf.transpose(variables[name + suffix]) for name in ("input", "recurrent")]
        activations, _ = layer.stateless_call(
            [*kernels, bias], layer.non_trainable_variables, activations
        )
    if recipe.tied:
        activations @= tf.transpose(variables["narrowing"])
    outputs = variables["word_vectors" if recipe.tied else "word_outputs"]
    return activations @ tf.transpose(outputs) + variables["word_bias"]


@pytest.mark.parametrize(
    "settings",
    [
        {"cell": "gru", "layers": 2, "tied": True},
        {"cell": "lstm", "layers": 2, "tied": False, "sequences": "last_word"},
    ],
    ids=["gru", "lstm"],
)
def test_probabilities_and_gradients_match_keras(settings):
    import tensorflow as tf

    recipe, rng = SMALL_RECIPE.with_overrides(**settings), np.random.default_rng(0)
    architecture = Architecture.from_recipe(recipe, VOCABULARY_SIZE)
    flat_weights = rng.normal(0, 0.5, count_parameters(architecture.layout)).astype(np.float32)
    weights = split_tensors(architecture.layout, flat_weights)
    batch = rng.integers(FIRST_WORD_ID, VOCABULARY_SIZE, (5, 12)).astype(np.uint16)
    variables = {name: tf.Variable(tensor) for name, tensor in weights.items()}
    target_count, batch_rows = 1 if architecture.last_word_only else 4, batch.T.astype(np.int32)
    with tf.GradientTape() as tape:
        logits = compute_keras_logits(recipe, variables, batch_rows[:, :-1])
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
            batch_rows[:, -target_count:] - FIRST_WORD_ID, logits[:, -target_count:, FIRST_WORD_ID:]
        )
        loss = tf.reduce_mean(losses)
    with GraphCache() as graph_cache:
        graphs = graph_cache.get_graphs(architecture)

    trainer = Trainer(
        graphs["train"],
        ClientConfig.from_recipe(recipe),
        counting.estimate_frequencies(VOCABULARY_SIZE - FIRST_WORD_ID),
        core_count=2,
    )
    gradient = trainer.compute_gradient(weights, batch, rng)
    assert gradient.loss_sum / gradient.word_count == pytest.approx(float(loss), rel=1e-5)
    for name, expected in tape.gradient(loss, variables).items():
        expected = tf.convert_to_tensor(expected).numpy()
        assert np.abs(expected).max() > 1e-4
        np.testing.assert_allclose(gradient.tensors[name], expected, atol=3e-6, err_msg=name)

    vocabulary = Vocabulary([f"w{token_id}" for token_id in range(FIRST_WORD_ID, VOCABULARY_SIZE)])
    network, state = (
        NeuralLanguageModel(
            Model(vocabulary, architecture.layout, graphs, flat_weights[:0], flat_weights)
        ),
        None,
    )
    for token in batch[:-1, 0]:
        state, probabilities = network.predict_next(state, token)
    np.testing.assert_allclose(probabilities, tf.nn.softmax(logits[0, -1]), atol=1e-6)
    messages = np.pad(batch_rows[:, :-1], ((0, 0), (1, 0)))
    np.testing.assert_allclose(
        network.compute_outputs(messages.ravel()),
        np.concatenate([network.compute_outputs(message) for message in messages]),
        atol=1e-5,
    )


@pytest.mark.parametrize(
    ("name", "expected_count"), [("tomar2021", 1_524_240), ("sakhnovych2023", 1_356_048)]
)
def test_paper_recipes_have_published_parameter_counts(name, expected_count):
    assert (
        count_parameters(Architecture.from_recipe(Recipe.load(name), 10_000).layout)
        == expected_count
    )
