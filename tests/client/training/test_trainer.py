"""Tests of gradients, sampled softmax and training steps."""

import numpy as np
import pytest

from wordfleet.data.vocabulary import FIRST_WORD_ID, START_ID
from wordfleet.model.weights import split_tensors
from wordfleet.recipe import Recipe
from wordfleet_client.training.sampled_softmax import CandidateSampler
from wordfleet_client.training.trainer import Trainer
from wordfleet_server.models.graph_cache import GraphCache
from wordfleet_server.models.rnn.architecture import Architecture
from wordfleet_server.strategies import build_client_config

VOCABULARY_SIZE = 1500
FULL_SOFTMAX_RECIPE = Recipe.load().with_overrides(
    embedding=12, hidden=20, batch_size=13, window=5, sampled_words=0, dropout=0
)
SAMPLED_SOFTMAX_RECIPE = FULL_SOFTMAX_RECIPE.with_overrides(sampled_words=200)
ZIPF = 1 / np.arange(1, VOCABULARY_SIZE + 1, dtype=np.float32)
FREQUENCIES = ZIPF / ZIPF.sum()


def create_trainer(recipe, core_count=1):
    with GraphCache() as graph_cache:
        graph = graph_cache.get_graphs(Architecture.from_recipe(recipe, VOCABULARY_SIZE))["train"]
    return Trainer(graph, build_client_config(recipe), FREQUENCIES, core_count)


@pytest.fixture
def weights():
    architecture, rng = (
        Architecture.from_recipe(FULL_SOFTMAX_RECIPE, VOCABULARY_SIZE),
        np.random.default_rng(0),
    )
    weight_vector = architecture.initialize_weights(FREQUENCIES, rng)
    return split_tensors(
        architecture.layout,
        weight_vector + rng.normal(0, 0.2, len(weight_vector)).astype(np.float32),
    )


def generate_tokens(position_count, seed=0):
    """Return word, special and start token ids, with many repeats."""
    rng = np.random.default_rng(seed)
    tokens = rng.integers(1, 120, (position_count, FULL_SOFTMAX_RECIPE.batch_size)).astype(
        np.uint16
    )
    tokens[rng.random(tokens.shape) < 0.15] = START_ID
    return tokens


def test_loss_and_gradients_match_keras_autodiff_with_state_carried(weights):
    import keras
    import tensorflow as tf

    from benchmarks.peers.keras_model import NextWordModel
    from benchmarks.peers.weights import transpose_matrices

    model = NextWordModel(
        VOCABULARY_SIZE, FULL_SOFTMAX_RECIPE.embedding, FULL_SOFTMAX_RECIPE.hidden
    )
    for variable, value in zip(
        model.get_ordered_variables(), transpose_matrices([*weights.values()]), strict=True
    ):
        variable.assign(value)
    trainer, tokens, state = create_trainer(FULL_SOFTMAX_RECIPE), generate_tokens(11), None
    for batch in (tokens[:6], tokens[5:]):
        batch_rows = batch.T.astype(np.int32)
        with tf.GradientTape() as tape:
            features, state = model.compute_features(tf.constant(batch_rows[:, :-1]), state)
            logits = (features @ tf.transpose(model.vectors) + model.bias)[..., FIRST_WORD_ID:]
            target_mask = batch_rows[:, 1:] >= FIRST_WORD_ID
            loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)(
                batch_rows[:, 1:][target_mask] - FIRST_WORD_ID, logits[target_mask]
            )
        expected = [
            tf.convert_to_tensor(keras_gradient).numpy()
            for keras_gradient in tape.gradient(loss, model.get_ordered_variables())
        ]
        gradient = trainer.compute_gradient(weights, batch, np.random.default_rng(0))
        assert gradient.loss_sum / gradient.word_count == pytest.approx(float(loss), rel=1e-5)
        for name, reference in zip(weights, transpose_matrices(expected), strict=True):
            assert np.abs(reference).max() > 1e-4
            np.testing.assert_allclose(gradient.tensors[name], reference, atol=2e-6, err_msg=name)


def test_sampled_softmax_approximates_full_loss_and_gradient(weights):
    rng, batch = np.random.default_rng(0), generate_tokens(6)
    exact_gradient, sampled_trainer = (
        create_trainer(FULL_SOFTMAX_RECIPE).compute_gradient(weights, batch, rng),
        create_trainer(SAMPLED_SOFTMAX_RECIPE),
    )
    losses, mean_gradient = [], np.zeros_like(weights["word_bias"])
    for _ in range(300):
        sampled_trainer.reset_state()
        gradient = sampled_trainer.compute_gradient(weights, batch, rng)
        losses.append(gradient.loss_sum)
        mean_gradient[gradient.token_ids] += gradient.tensors["word_bias"] / 300
    assert np.mean(losses) == pytest.approx(exact_gradient.loss_sum, rel=0.003)
    assert np.abs(np.array(losses) / exact_gradient.loss_sum - 1).max() < 0.05
    reference = exact_gradient.tensors["word_bias"]
    assert np.linalg.norm(mean_gradient - reference) < 0.05 * np.linalg.norm(reference)


def test_sample_includes_the_batch_and_is_unbiased():
    sampler, rng, batch = (
        CandidateSampler(FREQUENCIES, 100),
        np.random.default_rng(0),
        np.array([3, 1400]),
    )
    sums = []
    for _ in range(2000):
        sampled_ids, correction = sampler.sample_candidates(batch, rng)
        assert len(set(sampled_ids)) == 100
        assert correction[np.isin(sampled_ids, batch)].tolist() == [0, 0]
        sums.append(np.exp(correction).sum())
    assert np.mean(sums) == pytest.approx(VOCABULARY_SIZE, rel=0.01)


@pytest.mark.parametrize("core_count", [2, 3, 64])
def test_result_is_independent_of_core_count(weights, core_count):
    recipe, tokens = SAMPLED_SOFTMAX_RECIPE.with_overrides(dropout=0.3), generate_tokens(11)
    results = []
    for trainer_core_count in (1, core_count):
        trained_weights, rng = (
            {name: tensor.copy() for name, tensor in weights.items()},
            np.random.default_rng(0),
        )
        trainer = create_trainer(recipe, trainer_core_count)
        trainer.train_step(trained_weights, tokens[:6], rng)
        trainer.train_step(trained_weights, tokens[5:], rng)
        results.append(trained_weights)
    for name in weights:
        assert not np.array_equal(results[0][name], weights[name])
        np.testing.assert_allclose(results[0][name], results[1][name], atol=1e-5)


def test_step_is_clipped_and_modifies_only_sampled_rows(weights):
    initial_weights = {name: tensor.copy() for name, tensor in weights.items()}
    recipe = SAMPLED_SOFTMAX_RECIPE.with_overrides(gradient_clip=0.01, device_rate=2)
    gradient = create_trainer(recipe).train_step(
        weights, generate_tokens(6), np.random.default_rng(0)
    )
    delta_norm = np.sqrt(
        sum(((weights[name] - initial_weights[name]) ** 2).sum() for name in weights)
    )
    assert delta_norm == pytest.approx(0.02, rel=1e-2)
    modified_rows = np.flatnonzero(
        (weights["word_vectors"] != initial_weights["word_vectors"]).any(axis=1)
    )
    assert set(modified_rows) <= set(gradient.token_ids)


def test_proximal_term_moves_weights_toward_global_weights(weights):
    recipe = FULL_SOFTMAX_RECIPE.with_overrides(
        gradient_clip=0, device_rate=0.5, strategy="fedprox", proximal=0.2
    )
    global_weights = {name: tensor + 1 for name, tensor in weights.items()}
    proximal_weights = {name: tensor.copy() for name, tensor in weights.items()}
    create_trainer(recipe).train_step(weights, generate_tokens(6), np.random.default_rng(0))
    create_trainer(recipe).train_step(
        proximal_weights, generate_tokens(6), np.random.default_rng(0), global_weights
    )
    for name in weights:
        np.testing.assert_allclose(proximal_weights[name] - weights[name], 0.5 * 0.2, atol=1e-5)
