"""Compiling a `ModelSpec` that is not recurrent."""

import numpy as np
import pytest
import tensorflow as tf

from wordfleet.model.litert import LiteRTGraph
from wordfleet_server.models.compiler import compile_graphs


class BigramSpec:
    """The part of `ModelSpec` that the compiler uses, for a model with no state."""

    vocabulary_size = embedding_size = feature_size = softmax_size = 5
    batch_size, sequence_length, last_word_only = 6, 3, False

    def __init__(self):
        self.layout, self.state_sizes = {"word_vectors": (5, 5)}, {}

    def predict_probabilities(self, inputs, sequence_length=1):
        return {"chances": tf.nn.softmax(self.advance_state(inputs)["features"])}

    def compute_gradients(self, inputs):
        return self.predict_probabilities(inputs)

    def advance_state(self, inputs):
        return {"features": tf.gather(inputs["weight_word_vectors"], inputs["tokens"])}


def test_graph_without_state_is_resized_and_run():
    graphs = compile_graphs(BigramSpec())
    graph = LiteRTGraph(graphs["train"])
    assert (graph.batch_size, graph.sequence_length) == (6, 3)

    graph = LiteRTGraph(graphs["train"], batch_size=2)
    assert (graph.batch_size, graph.sequence_length) == (2, 3)
    probabilities, tokens = np.random.default_rng(0).dirichlet(np.ones(5), 5), [4, 0, 1, 1, 3, 2]
    graph.load_weights({"word_vectors": np.log(probabilities)})
    graph["tokens"][...] = tokens
    graph.invoke()
    assert graph["chances"] == pytest.approx(probabilities[tokens], rel=1e-4)
