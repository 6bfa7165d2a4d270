"""One step of a model as a LiteRT graph that contains its weights, in 8 bits."""

import numpy as np
import tensorflow as tf

from wordfleet.array_types import Array
from wordfleet_server.models.compiler import convert_to_litert
from wordfleet_server.models.spec import ModelSpec, Tensors


def build_tflite_model(spec: ModelSpec, weights: dict[str, Array]) -> bytes:
    """Return a graph from `token` and each `state_*` to `chances` and each `next_state_*`."""
    # The converter quantizes a matrix with a scale for each row, but an embedding table with one
    # scale in all. Quantized here by row, both uses of tied vectors have the same bytes, which it
    # stores once.
    scales = np.abs(weights["word_vectors"]).max(1, keepdims=True).clip(1e-9) / 127
    levels = np.rint(weights["word_vectors"] / scales).astype(np.int8)
    quantized_weights = weights | {"word_vectors": levels * scales}

    def predict_next(states: Tensors) -> Tensors:
        token = states.pop("token")
        constants = {name: tf.constant(weight) for name, weight in quantized_weights.items()}
        vector = tf.cast(tf.gather(levels, token), tf.float32) * tf.gather(scales[:, 0], token)
        inputs = {f"weight_{name}": weight for name, weight in constants.items()} | states
        inputs |= {"weight_word_vectors": vector, "tokens": [0], "carry": tf.ones([1, 1])}
        return spec.predict_with_constants(inputs, constants)

    tensor_specs = {name: tf.TensorSpec([1, width]) for name, width in spec.state_sizes.items()}
    tensor_specs["token"] = tf.TensorSpec([1], tf.int32)
    return convert_to_litert(predict_next, tensor_specs, quantize=True)
