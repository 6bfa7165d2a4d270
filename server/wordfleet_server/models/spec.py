"""The model interface: all that the compiler, the graph cache and the export know of a model.

Devices, scoring and the predictor know less still: only the compiled graphs' input and output
names, which `wordfleet.model.litert.LiteRTGraph` describes.
"""

from pathlib import Path
from typing import Any, Protocol

import numpy as np

from wordfleet.array_types import Array, FloatArray
from wordfleet.model.weights import WeightLayout

Tensor = Any
Tensors = dict[str, Tensor]


class ModelSpec(Protocol):
    """Implemented by a frozen dataclass whose JSON fields determine the compiled graphs.

    Only the methods that take `Tensors` or return a Keras model may import TensorFlow.
    """

    @property
    def vocabulary_size(self) -> int: ...

    @property
    def embedding_size(self) -> int: ...

    @property
    def feature_size(self) -> int:
        """The width of the vector from which the logits are computed."""

    @property
    def batch_size(self) -> int: ...

    @property
    def sequence_length(self) -> int: ...

    @property
    def last_word_only(self) -> bool:
        """Whether training predicts only the last token of each sequence."""

    @property
    def softmax_size(self) -> int:
        """The number of tokens that a training step scores."""

    @property
    def layout(self) -> WeightLayout: ...

    @property
    def state_sizes(self) -> dict[str, int]:
        """The width of each `state_*` input."""

    @property
    def description(self) -> str:
        """A noun phrase for the model card, such as "2-layer LSTM"."""

    @property
    def source_files(self) -> list[Path]:
        """The files whose content is part of the graph cache's key."""

    def initialize_weights(self, frequencies: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Return the flat vector of initial weights, given each token's frequency."""

    def compute_gradients(self, inputs: Tensors) -> Tensors:
        """Return `chances`, each `next_state_*` and each `gradient_*`."""

    def predict_probabilities(self, inputs: Tensors, sequence_length: int) -> Tensors:
        """Return `chances` and each `next_state_*`."""

    def advance_state(self, inputs: Tensors) -> Tensors:
        """Return `features` and each `next_state_*` after one token."""

    def predict_with_constants(self, inputs: Tensors, weights: Tensors) -> Tensors:
        """As `predict_probabilities` for one token, with `weights` as quantizable constants."""

    def build_keras_model(self, weights: dict[str, Array]) -> Any:
        """Return a model from `token` and each `state_*` to `chances` and each `next_state_*`."""
