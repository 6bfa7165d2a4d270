"""The recurrent network's tensor shapes and initial weights, without TensorFlow."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from wordfleet.array_types import FloatArray
from wordfleet.model.weights import WeightLayout, count_parameters, split_tensors

if TYPE_CHECKING:  # The compiler's process does not need it, and starts faster without it.
    from wordfleet.recipe import Recipe

_GATE_COUNTS = {"coupled": 3, "lstm": 4, "gru": 3}


@dataclass(frozen=True)
class RnnShape:
    """The settings that determine the compiled graphs. Matrices are [outputs, inputs]."""

    vocabulary_size: int
    cell: str
    layer_count: int
    embedding_size: int
    hidden_size: int
    tied: bool
    batch_size: int
    sequence_length: int
    last_word_only: bool
    softmax_size: int

    @classmethod
    def from_recipe(cls, recipe: "Recipe", vocabulary_size: int) -> Self:
        return cls(
            vocabulary_size,
            *(recipe.cell, recipe.layers, recipe.embedding, recipe.hidden, recipe.tied),
            *(recipe.batch_size, recipe.window, recipe.sequences == "last_word"),
            softmax_size=min(recipe.sampled_words or vocabulary_size, vocabulary_size),
        )

    @property
    def layer_suffixes(self) -> list[str]:
        """The suffix of each layer's tensor and state names."""
        return ["", *(f"_{layer}" for layer in range(2, self.layer_count + 1))]

    @property
    def layer_width(self) -> int:
        """The width of a layer's output, which is also its recurrent input."""
        return self.embedding_size if self.cell == "coupled" else self.hidden_size

    @property
    def feature_size(self) -> int:
        """The width of the vector from which the logits are computed."""
        return self.embedding_size if self.tied else self.layer_width

    @property
    def layout(self) -> WeightLayout:
        gate_width = _GATE_COUNTS[self.cell] * self.hidden_size
        layout: WeightLayout = {
            "word_vectors": (self.vocabulary_size, self.embedding_size),
            "word_bias": (self.vocabulary_size,),
        }
        for suffix in self.layer_suffixes:
            layout[f"input{suffix}"] = (
                gate_width,
                self.layer_width if suffix else self.embedding_size,
            )
            layout[f"recurrent{suffix}"] = (gate_width, self.layer_width)
            layout[f"gate_bias{suffix}"] = (gate_width,)
            if self.cell == "gru":
                layout[f"recurrent_bias{suffix}"] = (gate_width,)
            if self.cell == "coupled":
                layout[f"projection{suffix}"] = (self.embedding_size, self.hidden_size)
        if not self.tied:
            layout["word_outputs"] = (self.vocabulary_size, self.layer_width)
        elif self.cell != "coupled":
            layout["narrowing"] = (self.embedding_size, self.hidden_size)
        return layout

    @property
    def state_sizes(self) -> dict[str, int]:
        widths = {"output": self.layer_width} | (
            {} if self.cell == "gru" else {"cell": self.hidden_size}
        )
        return {
            f"state_{name}{suffix}": width
            for suffix in self.layer_suffixes
            for name, width in widths.items()
        }

    def initialize_weights(self, frequencies: FloatArray, rng: np.random.Generator) -> FloatArray:
        """The bias starts at each word's log frequency, so round 0 is already a unigram model."""
        weights = np.zeros(count_parameters(self.layout), np.float32)
        tensors = split_tensors(self.layout, weights)
        for name, tensor in tensors.items():
            if tensor.ndim == 2:
                tensor[...] = rng.standard_normal(tensor.shape, np.float32) / tensor.shape[1] ** 0.5
            elif name.startswith("gate_bias") and self.cell == "lstm":
                tensor[self.hidden_size : 2 * self.hidden_size] = 1  # The forget gate starts open.
        tensors["input"] *= 3  # Compensates for the small norm of initial embeddings.
        tensors["word_bias"][...] = np.log(frequencies)
        return weights
