"""FedAdam (Reddi et al. 2021), extended with `weight_decay`, `word_rate_factor` and `nesterov`."""

import math

import numpy as np

from wordfleet.array_types import FloatArray
from wordfleet.model.weights import is_token_indexed, split_tensors
from wordfleet_server.strategies import AGGREGATION_SETTINGS, OptimizerState, StepContext

SETTINGS = (
    *("server_rate", "warm_rate_factor", "word_rate_factor", "weight_decay"),
    *("beta1", "beta2", "epsilon", "nesterov", *AGGREGATION_SETTINGS),
)


def compute_step(update: FloatArray, context: StepContext) -> tuple[FloatArray, OptimizerState]:
    beta2 = context.recipe.beta2
    variance = np.square(update)
    variance *= 1 - beta2
    variance += beta2 * context.optimizer_state.get("variance", np.float32(0))
    return compute_adaptive_step(update, variance, context)


def compute_adaptive_step(
    update: FloatArray, variance: FloatArray, context: StepContext
) -> tuple[FloatArray, OptimizerState]:
    """Compute the delta and optimizer state, given the per-weight `variance` estimate."""
    recipe, beta1 = context.recipe, context.recipe.beta1
    scaled_update = (1 - beta1) * update
    momentum = beta1 * context.optimizer_state.get("momentum", np.float32(0)) + scaled_update
    learning_rate, epsilon = recipe.server_rate, recipe.epsilon
    if recipe.nesterov:
        bias_correction = math.sqrt(1 - recipe.beta2**context.round_number)
        learning_rate, epsilon = (
            learning_rate * bias_correction / (1 - beta1 ** (context.round_number + 1)),
            epsilon * bias_correction,
        )
    delta = beta1 * momentum + scaled_update if recipe.nesterov else momentum.copy()
    delta /= np.sqrt(variance) + epsilon
    weights = split_tensors(context.layout, context.weights)
    for name, tensor in split_tensors(context.layout, delta).items():
        is_matrix = tensor.ndim == 2
        tensor *= learning_rate * (
            recipe.word_rate_factor if is_matrix and is_token_indexed(name) else 1
        )
        if is_matrix:
            tensor -= weights[name] * (recipe.server_rate * recipe.weight_decay)
    return delta, {"momentum": momentum, "variance": variance}
