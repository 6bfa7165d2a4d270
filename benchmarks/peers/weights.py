"""Converts between Keras's weight layout and wordfleet's, so one evaluator scores all systems."""

from collections.abc import Sequence

import numpy as np

from benchmarks.peers.settings import PeerSettings
from wordfleet.array_types import Array, FloatArray
from wordfleet.model.weights import split_tensors
from wordfleet.recipe import Recipe
from wordfleet_server.models.rnn.architecture import Architecture


def initialize_keras_weights(frequencies: Array, settings: PeerSettings) -> list[Array]:
    """Create wordfleet's initial weights, except for the bias, without importing TensorFlow."""
    architecture = Architecture.from_recipe(Recipe.load(), len(frequencies))
    bias_frequencies = frequencies if settings.use_wordfleet_recipe else np.ones_like(frequencies)
    weights = architecture.initialize_weights(bias_frequencies, np.random.default_rng(0))
    return transpose_matrices(list(split_tensors(architecture.layout, weights).values()))


def transpose_matrices(weights: Sequence[Array]) -> list[Array]:
    """Keras stores a matrix as [in, out] and wordfleet as [out, in]. Embeddings are the same."""
    vectors, *others = weights
    return [vectors, *(tensor.T for tensor in others)]


def flatten_weights(keras_weights: Sequence[Array]) -> FloatArray:
    return np.concatenate(
        [tensor.ravel() for tensor in transpose_matrices(keras_weights)], dtype=np.float32
    )
