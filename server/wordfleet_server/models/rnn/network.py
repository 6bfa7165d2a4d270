"""The recurrent network in TensorFlow: embeddings, recurrent layers, and a logit for each token."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import tensorflow as tf

from wordfleet_server.models.rnn.shape import RnnShape
from wordfleet_server.models.spec import Tensor, Tensors


class MatmulRecorder:
    """Multiplies by weight matrices, and records the operands.

    Differentiating the unrolled sequence directly gives a small product and a sum for each matrix
    at each step. With the operands recorded, each matrix's gradient is one large product.
    """

    def __init__(self, weights: Tensors) -> None:
        self.weights = weights
        self._inputs: dict[str, list[Tensor]] = defaultdict(list)
        self.outputs: dict[str, list[Tensor]] = defaultdict(list)

    def __call__(self, name: str, inputs: Tensor) -> Tensor:
        matrix = self.weights[name]

        def multiply_by_kernel(activations: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
            # With two dimensions this converts to FULLY_CONNECTED, which XNNPACK takes only for
            # constant weights. With three it stays BATCH_MATMUL, and runs four times as fast.
            stacked = tf.reshape(activations, [1, -1, matrix.shape[1]])
            product = tf.matmul(stacked, tf.expand_dims(matrix, 0), transpose_b=True)
            return tf.reshape(
                product, [-1, matrix.shape[0]]
            ), lambda output_gradient: output_gradient @ matrix

        outputs = tf.custom_gradient(multiply_by_kernel)(inputs)
        self._inputs[name].append(inputs)
        self.outputs[name].append(outputs)
        return outputs

    def compute_gradient(self, name: str, output_gradients: list[Tensor]) -> Tensor:
        return tf.matmul(tf.concat(output_gradients, 0), tf.concat(self._inputs[name], 0), True)


class _ConstantMatmul(MatmulRecorder):
    """Plain products, which the converter turns into quantized FULLY_CONNECTED operators."""

    def __call__(self, name: str, inputs: Tensor) -> Tensor:
        return tf.matmul(inputs, self.weights[name], transpose_b=True)


@dataclass(frozen=True)
class RecurrentLayer:
    """One recurrent layer. Each cell maps a step's gate inputs and state to the next state."""

    matmul: MatmulRecorder
    suffix: str

    def apply_matrix(self, name: str, inputs: Tensor) -> Tensor:
        return self.matmul(name + self.suffix, inputs)

    def get_weight(self, name: str) -> Tensor:
        return self.matmul.weights[name + self.suffix]

    def step_coupled_cell(self, gate_inputs: Tensor, output: Tensor, cell: Tensor) -> Tensors:
        """Gboard's (Hard et al. 2018): under half the work of a plain LSTM of the same width."""
        forget_gate, candidate, output_gate = tf.split(
            gate_inputs + self.apply_matrix("recurrent", output), 3, axis=1
        )
        candidate = tf.tanh(candidate)
        cell = candidate + tf.sigmoid(forget_gate) * (cell - candidate)
        return {
            "output": self.apply_matrix("projection", tf.sigmoid(output_gate) * tf.tanh(cell)),
            "cell": cell,
        }

    def step_lstm_cell(self, gate_inputs: Tensor, output: Tensor, cell: Tensor) -> Tensors:
        """As Keras's LSTM, with its order of gates."""
        input_gate, forget_gate, candidate, output_gate = tf.split(
            gate_inputs + self.apply_matrix("recurrent", output), 4, axis=1
        )
        cell = tf.sigmoid(forget_gate) * cell + tf.sigmoid(input_gate) * tf.tanh(candidate)
        return {"output": tf.sigmoid(output_gate) * tf.tanh(cell), "cell": cell}

    def step_gru_cell(self, gate_inputs: Tensor, output: Tensor) -> Tensors:
        """As Keras's GRU, with its order of gates and the reset after the product."""
        recurrent_inputs = self.apply_matrix("recurrent", output) + self.get_weight(
            "recurrent_bias"
        )
        input_parts, recurrent_parts = (
            tf.split(gate_inputs, 3, axis=1),
            tf.split(recurrent_inputs, 3, axis=1),
        )
        candidate = tf.tanh(
            input_parts[2] + tf.sigmoid(input_parts[1] + recurrent_parts[1]) * recurrent_parts[2]
        )
        return {
            "output": candidate
            + tf.sigmoid(input_parts[0] + recurrent_parts[0]) * (output - candidate)
        }


def compute_features(
    architecture: RnnShape,
    inputs: Tensors,
    sequence_length: int,
    matmul: MatmulRecorder,
    last_only: bool = False,
) -> tuple[Tensor, Tensors]:
    """Run `sequence_length` steps of each batch row. `LiteRTGraph` documents the inputs."""
    activations = tf.gather(inputs["weight_word_vectors"], inputs["tokens"])
    if "dropout_input" in inputs:
        activations *= inputs["dropout_input"]
    carries = tf.split(inputs["carry"], sequence_length)
    next_states: Tensors = {}
    for suffix in architecture.layer_suffixes:
        layer, outputs = RecurrentLayer(matmul, suffix), []
        state = {
            name: inputs[key]
            for name in ("output", "cell")
            if (key := f"state_{name}{suffix}") in inputs
        }
        gate_inputs_by_step = tf.split(
            layer.apply_matrix("input", activations) + layer.get_weight("gate_bias"),
            sequence_length,
        )
        for gate_inputs, carry in zip(gate_inputs_by_step, carries, strict=True):
            state = getattr(layer, f"step_{architecture.cell}_cell")(
                gate_inputs, **{name: value * carry for name, value in state.items()}
            )
            outputs.append(state["output"])
        next_states |= {f"next_state_{name}{suffix}": value for name, value in state.items()}
        activations = _concatenate_steps(*outputs)
    if last_only:
        activations = outputs[-1]
    if "narrowing" in matmul.weights:
        activations = matmul("narrowing", activations)
    if "dropout_output" in inputs:
        activations *= inputs["dropout_output"]
    return activations, next_states


def compute_logits(
    architecture: RnnShape,
    inputs: Tensors,
    sequence_length: int,
    matmul: MatmulRecorder,
    last_only: bool = False,
) -> tuple[Tensor, Tensors]:
    activations, next_states = compute_features(
        architecture, inputs, sequence_length, matmul, last_only
    )
    logits = matmul("word_vectors" if architecture.tied else "word_outputs", activations)
    return logits + inputs["weight_word_bias"], next_states


def advance_state(architecture: RnnShape, inputs: Tensors, sequence_length: int) -> Tensors:
    """Return the features without the logits, which NumPy computes faster for one token."""
    activations, state = compute_features(
        architecture, inputs, sequence_length, MatmulRecorder(_extract_weights(inputs))
    )
    return {"features": activations, **state}


def predict_probabilities(architecture: RnnShape, inputs: Tensors, sequence_length: int) -> Tensors:
    logits, state = compute_logits(
        architecture, inputs, sequence_length, MatmulRecorder(_extract_weights(inputs))
    )
    return {"chances": tf.nn.softmax(logits), **state}


def predict_with_constants(architecture: RnnShape, inputs: Tensors, weights: Tensors) -> Tensors:
    logits, state = compute_logits(architecture, inputs, 1, _ConstantMatmul(weights))
    return {"chances": tf.nn.softmax(logits), **state}


def compute_gradients(architecture: RnnShape, inputs: Tensors, sequence_length: int) -> Tensors:
    """Return the gradients of the cross-entropy, with each token weighted by `shares`."""
    weights = _extract_weights(inputs)
    matmul = MatmulRecorder(weights)
    with tf.GradientTape() as tape:
        tape.watch(
            [weights, [inputs[f"state_output{suffix}"] for suffix in architecture.layer_suffixes]]
        )
        logits, state = compute_logits(
            architecture, inputs, sequence_length, matmul, architecture.last_word_only
        )
    probabilities = tf.nn.softmax(logits)
    output_gradient = (probabilities - inputs["targets"]) * inputs["shares"]
    direct_gradients, output_gradients = tape.gradient(
        logits, [weights, dict(matmul.outputs)], output_gradient
    )
    gradients = {}
    for name, gradient in direct_gradients.items():
        terms = [] if gradient is None else [tf.convert_to_tensor(gradient)]
        if name in output_gradients:
            terms.append(matmul.compute_gradient(name, output_gradients[name]))
        gradients[f"gradient_{name}"] = sum(terms[1:], terms[0])
    return {"chances": probabilities, **state, **gradients}


def _extract_weights(inputs: Tensors) -> Tensors:
    return {
        name.removeprefix("weight_"): value
        for name, value in inputs.items()
        if name.startswith("weight_")
    }


def _concatenate_with_gradient(*parts: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    # TensorFlow's own gradient bakes in the batch size, which a device changes to suit its cores.
    return tf.concat(parts, 0), lambda gradient: tf.split(gradient, len(parts))


_concatenate_steps = tf.custom_gradient(_concatenate_with_gradient)
