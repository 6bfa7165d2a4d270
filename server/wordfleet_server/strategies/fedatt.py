"""FedAtt (Ji et al. 2019), following the authors' implementation.

For each tensor, devices are weighted by the softmax of their distance from the global tensor, so
the farthest has the largest weight and word counts are ignored. The text of Sakhnovych et al. says
that the nearest has.
"""

import math
from collections.abc import Sequence

import numpy as np

from wordfleet.array_types import FloatArray
from wordfleet.model.weights import split_tensors
from wordfleet_server.aggregation import WeightedUpdate
from wordfleet_server.strategies import StepContext
from wordfleet_server.strategies.fedavg import compute_step

__all__ = ["aggregate_updates", "compute_step"]
SETTINGS = ("step_size", "server_momentum")


def aggregate_updates(updates: Sequence[WeightedUpdate], context: StepContext) -> FloatArray:
    update = np.zeros_like(context.weights)
    tensors = split_tensors(context.layout, update)
    for entries in zip(
        *(device_update.delta.iter_tensors() for device_update in updates), strict=True
    ):
        distances = np.array([_compute_spectral_norm(tensor) for _, _, tensor in entries])
        attention = np.exp(distances - distances.max())
        for (name, rows, tensor), coefficient in zip(
            entries, attention / attention.sum(), strict=True
        ):
            tensors[name][rows] += tensor * np.float32(coefficient)
    return update


def _compute_spectral_norm(tensor: FloatArray) -> float:
    """Return a vector's L2 norm, or a matrix's largest singular value."""
    matrix = tensor.reshape(len(tensor), math.prod(tensor.shape[1:]))
    gram_matrix = matrix.T @ matrix if len(matrix) > matrix.shape[1] else matrix @ matrix.T
    return math.sqrt(np.linalg.eigvalsh(gram_matrix).max(initial=0))
