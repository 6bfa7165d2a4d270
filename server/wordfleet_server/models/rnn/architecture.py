"""The recurrent network as a `ModelSpec`. Only its graph methods import TensorFlow."""

from pathlib import Path
from typing import Any

from wordfleet.array_types import Array
from wordfleet_server.models.rnn.shape import RnnShape
from wordfleet_server.models.spec import Tensors

_CELL_NAMES = {"coupled": "coupled-gate LSTM", "lstm": "LSTM", "gru": "GRU"}


class Architecture(RnnShape):
    @property
    def description(self) -> str:
        return f"{self.layer_count}-layer {_CELL_NAMES[self.cell]}"

    @property
    def source_files(self) -> list[Path]:
        return [Path(__file__).with_name(f"{n}.py") for n in ("architecture", "network", "shape")]

    def compute_gradients(self, inputs: Tensors) -> Tensors:
        from wordfleet_server.models.rnn import network

        return network.compute_gradients(self, inputs, self.sequence_length)

    def predict_probabilities(self, inputs: Tensors, sequence_length: int) -> Tensors:
        from wordfleet_server.models.rnn import network

        return network.predict_probabilities(self, inputs, sequence_length)

    def advance_state(self, inputs: Tensors) -> Tensors:
        from wordfleet_server.models.rnn import network

        return network.advance_state(self, inputs, 1)

    def predict_with_constants(self, inputs: Tensors, weights: Tensors) -> Tensors:
        from wordfleet_server.models.rnn import network

        return network.predict_with_constants(self, inputs, weights)

    def build_keras_model(self, weights: dict[str, Array]) -> Any:
        from wordfleet_server.models.rnn.to_keras import build_keras_model

        return build_keras_model(self, weights)
