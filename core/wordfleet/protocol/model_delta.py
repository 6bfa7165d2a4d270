"""A difference of model weights. Token-indexed tensors include only their modified rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from wordfleet.array_types import Array, FloatArray
from wordfleet.model.weights import WeightLayout, count_parameters, is_token_indexed, split_tensors
from wordfleet.protocol import compression


class NonFiniteDeltaError(ValueError):
    """The norm of a decoded delta is infinite or NaN."""


@dataclass(frozen=True)
class ModelDelta:
    """`row_mask` has a flag per token. `values` is `layout` flattened, without unflagged rows."""

    layout: WeightLayout
    row_mask: Array
    values: FloatArray

    @classmethod
    def from_difference(
        cls, before: FloatArray, after: FloatArray, layout: WeightLayout, row_mask: Array
    ) -> Self:
        row_mask = row_mask[: _count_token_rows(layout)]  # Empty if all rows are frozen.
        delta = cls(
            layout,
            row_mask,
            np.empty(count_parameters(_build_masked_layout(layout, row_mask)), np.float32),
        )
        tensors_before, tensors_after = split_tensors(layout, before), split_tensors(layout, after)
        for name, rows, tensor_delta in delta.iter_tensors():
            np.subtract(tensors_after[name][rows], tensors_before[name][rows], out=tensor_delta)
        return delta

    @classmethod
    def from_vector(cls, vector: FloatArray, layout: WeightLayout) -> Self:
        """Wrap a dense `vector` as a delta that includes every row."""
        return cls(layout, np.ones(_count_token_rows(layout), bool), vector)

    @cached_property
    def norm(self) -> float:
        with np.errstate(all="ignore"):
            return math.sqrt(self.values @ self.values)

    def iter_tensors(self) -> Iterator[tuple[str, Array | slice, FloatArray]]:
        """Yield each tensor's name, its modified rows, and a view of those rows' delta."""
        rows = slice(None) if self.row_mask.all() else np.flatnonzero(self.row_mask)
        for name, tensor_delta in split_tensors(
            _build_masked_layout(self.layout, self.row_mask), self.values
        ).items():
            yield name, rows if is_token_indexed(name) else slice(None), tensor_delta

    def add_to_vector(self, vector: FloatArray, weight: float = 1) -> None:
        tensors_by_name = split_tensors(self.layout, vector)
        for name, rows, tensor_delta in self.iter_tensors():
            tensors_by_name[name][rows] += tensor_delta * np.float32(weight)

    def to_dense(self) -> FloatArray:
        vector = np.zeros(count_parameters(self.layout), np.float32)
        self.add_to_vector(vector)
        return vector

    def encode(self, quantization_step: float = 0, rng: np.random.Generator | None = None) -> bytes:
        """Return `row_mask` as packed bits, followed by the compressed `values`."""
        return np.packbits(self.row_mask).tobytes() + compression.encode_vector(
            self.values, quantization_step, rng
        )

    @classmethod
    def decode(cls, payload: bytes, layout: WeightLayout) -> Self:
        """Raise ValueError unless `payload` encodes a finite delta that matches `layout`."""
        token_count = _count_token_rows(layout)
        packed_mask = np.frombuffer(payload, np.uint8, -(-token_count // 8))
        row_mask = np.unpackbits(packed_mask, count=token_count).view(bool)
        values = compression.decode_vector(
            payload[len(packed_mask) :], count_parameters(_build_masked_layout(layout, row_mask))
        )
        delta = cls(layout, row_mask, values)
        if not math.isfinite(delta.norm):
            raise NonFiniteDeltaError("the update is not finite")
        return delta


def _count_token_rows(layout: WeightLayout) -> int:
    return next((shape[0] for name, shape in layout.items() if is_token_indexed(name)), 0)


def _build_masked_layout(layout: WeightLayout, row_mask: Array) -> WeightLayout:
    row_count = int(np.count_nonzero(row_mask))
    return {
        name: (row_count, *shape[1:]) if is_token_indexed(name) else shape
        for name, shape in layout.items()
    }
