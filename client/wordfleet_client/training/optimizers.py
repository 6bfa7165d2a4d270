"""Sparse optimizers, which update only the rows that a training step scored."""

import math
from typing import Protocol

import numpy as np

from wordfleet.array_types import Array, FloatArray
from wordfleet.protocol.client_config import ClientConfig


class Optimizer(Protocol):
    def apply_gradient(
        self, name: str, tensor: FloatArray, rows: Array | slice, gradient: FloatArray
    ) -> None:
        """Update `tensor[rows]` in place. May overwrite `gradient`."""


class Sgd:
    def __init__(self, config: ClientConfig) -> None:
        self._learning_rate, self._momentum = config.learning_rate, config.momentum
        self._velocities: dict[str, FloatArray] = {}

    def apply_gradient(
        self, name: str, tensor: FloatArray, rows: Array | slice, gradient: FloatArray
    ) -> None:
        if self._momentum:
            if name in self._velocities:
                gradient += self._momentum * self._velocities[name][rows]
            else:
                self._velocities[name] = np.zeros_like(tensor)
            self._velocities[name][rows] = gradient
        gradient *= self._learning_rate
        tensor[rows] -= gradient


class Adam:
    """Adam with Keras's default betas and epsilon."""

    def __init__(self, config: ClientConfig) -> None:
        self._learning_rate = config.learning_rate
        self._moments: dict[str, tuple[int, FloatArray, FloatArray]] = {}

    def apply_gradient(
        self, name: str, tensor: FloatArray, rows: Array | slice, gradient: FloatArray
    ) -> None:
        step_count, first_moments, second_moments = self._moments.get(name) or (
            0,
            tensor * 0,
            tensor * 0,
        )
        self._moments[name] = (step_count := step_count + 1), first_moments, second_moments
        first_moments[rows] = first_moment = 0.9 * first_moments[rows] + 0.1 * gradient
        # Adding 1e-30 prevents subnormal moments, which are very slow, where gradients are zero.
        second_moments[rows] = second_moment = (
            0.999 * second_moments[rows] + 0.001 * np.square(gradient) + 1e-30
        )
        corrected_rate = (
            self._learning_rate * math.sqrt(1 - 0.999**step_count) / (1 - 0.9**step_count)
        )
        tensor[rows] -= corrected_rate * first_moment / (np.sqrt(second_moment) + 1e-7)


def create_optimizer(config: ClientConfig) -> Optimizer:
    return Adam(config) if config.optimizer == "adam" else Sgd(config)
