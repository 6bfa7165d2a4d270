"""FedAvg (McMahan et al. 2017), with the server momentum of Hsu et al. 2019."""

import numpy as np

from wordfleet.array_types import FloatArray
from wordfleet_server.strategies import AGGREGATION_SETTINGS, OptimizerState, StepContext

SETTINGS = ("step_size", "server_momentum", *AGGREGATION_SETTINGS)


def compute_step(update: FloatArray, context: StepContext) -> tuple[FloatArray, OptimizerState]:
    velocity = (
        context.recipe.server_momentum * context.optimizer_state.get("velocity", np.float32(0))
        + update
    )
    return context.recipe.step_size * velocity, {"velocity": velocity}
