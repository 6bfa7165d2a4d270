"""Compiling a `ModelSpec` into LiteRT graphs of built-in operators."""

import tempfile
from collections.abc import Callable
from functools import partial

import tensorflow as tf

from wordfleet.model.weights import is_token_indexed
from wordfleet_server.models.spec import ModelSpec, Tensors

# 64 rows of probabilities take 8 MB at 10,000 words; more would cost a Pi memory for little speed.
_SCORING_BATCH_SIZE, _SCORING_SEQUENCE_LENGTH = 16, 4


def compile_graphs(spec: ModelSpec) -> dict[str, bytes]:
    token_count = spec.batch_size * spec.sequence_length
    target_count = spec.batch_size if spec.last_word_only else token_count
    training_inputs = _describe_inputs(
        spec, spec.batch_size, spec.sequence_length, spec.softmax_size
    )
    training_inputs |= {
        "targets": tf.TensorSpec([target_count, spec.softmax_size]),
        "shares": tf.TensorSpec([target_count, 1]),
        "dropout_input": tf.TensorSpec([token_count, spec.embedding_size]),
        "dropout_output": tf.TensorSpec([target_count, spec.feature_size]),
    }
    scoring_inputs = _describe_inputs(
        spec, _SCORING_BATCH_SIZE, _SCORING_SEQUENCE_LENGTH, spec.vocabulary_size
    )
    score_tokens = partial(spec.predict_probabilities, sequence_length=_SCORING_SEQUENCE_LENGTH)
    return {
        "train": convert_to_litert(spec.compute_gradients, training_inputs),
        "score": convert_to_litert(score_tokens, scoring_inputs),
        "predict": convert_to_litert(spec.advance_state, _describe_inputs(spec, 1, 1, 1)),
    }


def _describe_inputs(
    spec: ModelSpec, batch_size: int, sequence_length: int, vocabulary_rows: int
) -> Tensors:
    weight_shapes = {
        f"weight_{name}": (vocabulary_rows, *shape[1:]) if is_token_indexed(name) else shape
        for name, shape in spec.layout.items()
    }
    row_widths = spec.state_sizes or {"batch_rows": 1}  # `LiteRTGraph` reads the batch size here.
    row_shapes = {name: (batch_size, width) for name, width in row_widths.items()}
    shapes = weight_shapes | row_shapes | {"carry": (batch_size * sequence_length, 1)}
    tensor_specs = {name: tf.TensorSpec(shape) for name, shape in shapes.items()}
    return tensor_specs | {"tokens": tf.TensorSpec([batch_size * sequence_length], tf.int32)}


def convert_to_litert(
    forward: Callable[[Tensors], Tensors], tensor_specs: Tensors, quantize: bool = False
) -> bytes:
    """With `quantize`, constant weights are stored in 8 bits."""
    function = tf.function(lambda **inputs: forward(inputs), autograph=False)
    # `from_concrete_functions` does the same, but takes twice as long to save unused gradients.
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    with tempfile.TemporaryDirectory() as directory:
        signature = function.get_concrete_function(**tensor_specs)
        tf.saved_model.save(tf.Module(), directory, signature, options)
        converter = tf.lite.TFLiteConverter.from_saved_model(directory)
        converter.optimizations = [tf.lite.Optimize.DEFAULT] if quantize else []
        return bytes(converter.convert())
