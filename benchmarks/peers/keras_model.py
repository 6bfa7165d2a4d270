"""wordfleet's architecture as a plain Keras model, which is the reference for gradient tests."""

from typing import Any

import keras
from keras import ops

from wordfleet.data.vocabulary import START_ID

Tensor = Any
Layer: Any = keras.layers.Layer
KerasModel: Any = keras.Model


class CoupledCell(Layer):  # type: ignore[misc]
    """Its inputs are the projected embeddings, and a mask that is 0 where a message starts."""

    def __init__(self, embedding: int, hidden: int) -> None:
        super().__init__()
        self.state_size, self.output_size = [embedding, hidden], embedding
        self.recurrent = self.add_weight((embedding, 3 * hidden), "orthogonal")
        self.projection = self.add_weight((hidden, embedding), "glorot_uniform")
        self.built = True

    def call(self, inputs: tuple[Tensor, Tensor], states: list[Tensor]) -> tuple[Tensor, Tensor]:
        gate_inputs, state_mask = inputs
        output, cell = (state * state_mask for state in states)
        forget_logits, candidate, output_logits = ops.split(
            gate_inputs + output @ self.recurrent, 3, axis=1
        )
        forget_gate = ops.sigmoid(forget_logits)
        cell = forget_gate * cell + (1 - forget_gate) * ops.tanh(candidate)
        output = (ops.sigmoid(output_logits) * ops.tanh(cell)) @ self.projection
        return output, [output, cell]


class NextWordModel(KerasModel):  # type: ignore[misc]
    def __init__(self, tokens: int, embedding: int, hidden: int) -> None:
        super().__init__()
        self.vectors = self.add_weight((tokens, embedding), "uniform")
        self.bias = self.add_weight((tokens,), "zeros")
        self.input_projection = keras.layers.Dense(3 * hidden)
        self.input_projection.build((embedding,))
        self.cell = CoupledCell(embedding, hidden)
        self.built = True

    def compute_features(
        self, tokens: Tensor, state: list[Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        """`tokens` has shape [batch, time]. The loop is unrolled, which is faster under XLA."""
        gate_inputs = ops.unstack(
            self.input_projection(ops.take(self.vectors, tokens, axis=0)), axis=1
        )
        state_masks = ops.unstack(ops.cast(tokens != START_ID, "float32")[..., None], axis=1)
        state = state or [ops.zeros((ops.shape(tokens)[0], size)) for size in self.cell.state_size]
        outputs = []
        for step_inputs in zip(gate_inputs, state_masks, strict=True):
            output, state = self.cell(step_inputs, state)
            outputs.append(output)
        return ops.stack(outputs, axis=1), state

    def call(self, tokens: Tensor) -> Tensor:
        return self.compute_features(tokens)[0] @ ops.transpose(self.vectors) + self.bias

    def get_ordered_variables(self) -> list[Tensor]:
        """Return the variables in the order of wordfleet's layout."""
        cell, dense = self.cell, self.input_projection
        return [self.vectors, self.bias, dense.kernel, cell.recurrent, dense.bias, cell.projection]
