"""A model's weights are one flat vector; its layout names the tensors in it."""

import math
from itertools import accumulate

from wordfleet.array_types import Array

WeightLayout = dict[str, tuple[int, ...]]


def count_parameters(layout: WeightLayout) -> int:
    return sum(map(math.prod, layout.values()))


def split_tensors(layout: WeightLayout, weights: Array) -> dict[str, Array]:
    """Return the named tensors as views, so that writing to one modifies `weights`."""
    end_offsets = accumulate(map(math.prod, layout.values()))
    return {
        name: weights[end - math.prod(shape) : end].reshape(shape)
        for (name, shape), end in zip(layout.items(), end_offsets, strict=True)
    }


def is_token_indexed(name: str) -> bool:
    return name.startswith("word_")
