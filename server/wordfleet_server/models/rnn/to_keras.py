"""One step of the network in Keras's own layers, so that it loads with no custom objects."""

from typing import Any

import keras

from wordfleet.array_types import Array
from wordfleet_server.models.rnn.shape import RnnShape
from wordfleet_server.models.spec import Tensor


def build_keras_model(architecture: RnnShape, weights: dict[str, Array]) -> Any:
    """Takes `token` and each `state_*`; gives `chances` and each `next_state_*`."""
    inputs = {
        name: keras.Input([width], name=name) for name, width in architecture.state_sizes.items()
    }
    token = keras.Input([], dtype="int32", name="token")
    embedding = keras.layers.Embedding(
        architecture.vocabulary_size, architecture.embedding_size, name="word_vectors"
    )
    outputs: dict[str, Tensor] = {}
    activations = embedding(token)
    embedding.set_weights([weights["word_vectors"]])
    for suffix in architecture.layer_suffixes:
        names = [name for part in ("output", "cell") if (name := f"state_{part}{suffix}") in inputs]
        layer = _apply_coupled_cell if architecture.cell == "coupled" else _apply_keras_cell
        states = layer(architecture, weights, suffix, activations, [inputs[name] for name in names])
        outputs |= {f"next_{name}": state for name, state in zip(names, states, strict=True)}
        activations = states[0]
    if "narrowing" in weights:
        activations = _apply_dense("narrowing", activations, weights["narrowing"])
    output_matrix = weights["word_vectors" if architecture.tied else "word_outputs"]
    outputs["chances"] = keras.ops.softmax(
        _apply_dense("scores", activations, output_matrix, weights["word_bias"])
    )
    return keras.Model({"token": token, **inputs}, outputs, name="wordfleet")


def _apply_coupled_cell(
    _: RnnShape, weights: dict[str, Array], suffix: str, activations: Tensor, states: list[Tensor]
) -> list[Tensor]:
    def apply_matrix(name: str, inputs: Tensor, *bias: Array) -> Tensor:
        return _apply_dense(name + suffix, inputs, weights[name + suffix], *bias)

    ops, (output, cell) = keras.ops, states
    gates = apply_matrix("input", activations, weights[f"gate_bias{suffix}"]) + apply_matrix(
        "recurrent", output
    )
    forget_gate, candidate, output_gate = ops.split(gates, 3, axis=1)
    candidate = ops.tanh(candidate)
    cell = candidate + ops.sigmoid(forget_gate) * (cell - candidate)
    return [apply_matrix("projection", ops.sigmoid(output_gate) * ops.tanh(cell)), cell]


def _apply_keras_cell(
    architecture: RnnShape,
    weights: dict[str, Array],
    suffix: str,
    activations: Tensor,
    states: list[Tensor],
) -> list[Tensor]:
    layer_class = keras.layers.GRU if architecture.cell == "gru" else keras.layers.LSTM
    layer = layer_class(
        architecture.hidden_size, return_state=True, unroll=True, name=architecture.cell + suffix
    )
    _, *states = layer(keras.ops.expand_dims(activations, 1), initial_state=states)
    bias = weights[f"gate_bias{suffix}"]
    if architecture.cell == "gru":
        bias = keras.ops.stack([bias, weights[f"recurrent_bias{suffix}"]])
    layer.set_weights([weights[f"input{suffix}"].T, weights[f"recurrent{suffix}"].T, bias])
    return states


def _apply_dense(name: str, inputs: Tensor, matrix: Array, *bias: Array) -> Tensor:
    layer = keras.layers.Dense(len(matrix), use_bias=bool(bias), name=name)
    outputs = layer(inputs)
    layer.set_weights([matrix.T, *bias])
    return outputs
