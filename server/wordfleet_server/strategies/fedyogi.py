"""FedYogi (Reddi et al. 2021): FedAdam with an additive, sign-based variance update."""

import numpy as np

from wordfleet.array_types import FloatArray
from wordfleet_server.strategies import OptimizerState, StepContext, fedadam

SETTINGS = fedadam.SETTINGS


def compute_step(update: FloatArray, context: StepContext) -> tuple[FloatArray, OptimizerState]:
    squared_update, variance = (
        np.square(update),
        context.optimizer_state.get("variance", np.float32(0)),
    )
    variance = variance - (1 - context.recipe.beta2) * squared_update * np.sign(
        variance - squared_update
    )
    return fedadam.compute_adaptive_step(update, variance, context)
