"""A trained model as one file: vocabulary, weights and graphs. It loads without TensorFlow."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from wordfleet.array_types import Array, FloatArray
from wordfleet.data.vocabulary import Vocabulary
from wordfleet.errors import WordfleetError
from wordfleet.model.litert import LiteRTGraph
from wordfleet.model.weights import WeightLayout, split_tensors
from wordfleet.storage.run_directory import RunDirectory
from wordfleet.storage.tensors import read_tensors, write_tensors

MODEL_FILE = "model.safetensors"
_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Model:
    """`encoded_word_list` is from `data.word_list.encode_word_list`, and may be empty.

    A nonzero `shared_token_count` restricts training as `shared_model` describes. Only the model
    that it extracts has `frozen_tensors`, which are graph inputs outside `layout` and `weights`.
    """

    vocabulary: Vocabulary
    layout: WeightLayout
    graphs: dict[str, bytes]
    frequencies: FloatArray
    weights: FloatArray
    round_number: int = 0
    validation_scores: dict[str, float] = field(default_factory=dict)
    run_id: str | None = None
    encoded_word_list: bytes = b""
    shared_token_count: int = 0
    frozen_tensors: dict[str, FloatArray] = field(default_factory=dict)

    def get_tensors(self) -> dict[str, FloatArray]:
        return split_tensors(self.layout, self.weights) | self.frozen_tensors

    def create_scoring_graph(self, batch_size: int) -> LiteRTGraph:
        """Return the `score` graph, loaded with this model's weights."""
        graph = LiteRTGraph(self.graphs["score"], batch_size)
        graph.load_weights(self.get_tensors())
        return graph

    def save(self, directory: Path, file_name: str = MODEL_FILE) -> None:
        arrays: dict[str, Array] = {
            f"graph.{name}": np.frombuffer(graph, np.uint8) for name, graph in self.graphs.items()
        }
        arrays["frequencies"] = self.frequencies
        arrays["word_list"] = np.frombuffer(self.encoded_word_list, np.uint8)
        for name, tensor in split_tensors(self.layout, self.weights).items():
            arrays[name] = _narrow_if_lossless(tensor)
        attributes = {
            "words": self.vocabulary.spellings,
            "order": list(self.layout),
            "round": self.round_number,
            "validation": self.validation_scores,
            "run_id": self.run_id,
            "shared_tokens": self.shared_token_count,
        }
        write_tensors(directory / file_name, _FORMAT_VERSION, arrays, attributes)

    @classmethod
    def load(cls, run_path: Path) -> Self:
        """Load the model from `run_path`, which is a run directory or a model file."""
        path = run_path if run_path.is_file() else run_path / MODEL_FILE
        is_stored = path.suffix == ".safetensors" and path.is_file()
        arrays, attributes = read_tensors(path, _FORMAT_VERSION) if is_stored else ({}, {})
        if "order" not in attributes:  # Checkpoints and n-gram files have no "order".
            if (run := RunDirectory(run_path)).metadata_file.is_file():
                run.validate_not_purged()
            raise WordfleetError(
                f"There is no model in {run_path}. Give the --out directory of a run."
            )
        if path != run_path:
            RunDirectory(run_path).verify_membership(path, attributes)
        return cls(
            Vocabulary(attributes["words"]),
            {name: arrays[name].shape for name in attributes["order"]},
            {
                key.removeprefix("graph."): graph.tobytes()
                for key, graph in arrays.items()
                if key.startswith("graph.")
            },
            arrays["frequencies"],
            np.concatenate([arrays[name].ravel() for name in attributes["order"]], dtype="f4"),
            attributes["round"],
            attributes["validation"],
            attributes.get("run_id"),
            bytes(arrays.get("word_list", b"")),
            attributes.get("shared_tokens", 0),
        )


def _narrow_if_lossless(tensor: FloatArray) -> Array:
    """The base model's weights, and so a fleet's frozen rows, are exact in float16."""
    with np.errstate(over="ignore"):
        narrowed = tensor.astype(np.float16)
    return narrowed if np.array_equal(narrowed, tensor) else tensor
