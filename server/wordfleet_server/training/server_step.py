"""Aggregation and the server step, as pure functions of arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from wordfleet.array_types import FloatArray
from wordfleet.model.weights import WeightLayout
from wordfleet.protocol import compression
from wordfleet.recipe import Recipe
from wordfleet_server import aggregation
from wordfleet_server.aggregation import WeightedUpdate
from wordfleet_server.strategies import (
    OptimizerState,
    StepContext,
    has_custom_aggregation,
    load_strategy,
)


@dataclass(frozen=True)
class ServerState:
    """`shared` is what the devices hold: `weights`, less a quantization error carried forward.

    `average` is a running average of `weights`, and is the model that is validated and kept.
    """

    round_number: int
    weights: FloatArray
    shared: FloatArray
    average: FloatArray
    optimizer_state: OptimizerState = field(default_factory=dict)

    @classmethod
    def from_weights(cls, weights: FloatArray) -> Self:
        return cls(0, weights, weights, weights)


def aggregate_round(
    state: ServerState, updates: Sequence[WeightedUpdate], layout: WeightLayout, recipe: Recipe
) -> FloatArray:
    """Aggregate the cohort's `updates` into one."""
    if not has_custom_aggregation(recipe):
        return aggregation.aggregate_updates(updates, layout, recipe)
    update: FloatArray = load_strategy(recipe).aggregate_updates(
        updates, _build_context(state, layout, recipe)
    )
    return update


def apply_server_step(
    state: ServerState, update: FloatArray, layout: WeightLayout, recipe: Recipe
) -> tuple[ServerState, bytes]:
    """Return the next state, and the encoded delta that leads to its `shared` weights.

    Entries of `optimizer_state` that the strategy does not return are carried over.
    """
    context = _build_context(state, layout, recipe)
    weights, optimizer_state = load_strategy(recipe).compute_step(update, context)
    weights *= compute_rate_multiplier(context.round_number, recipe)
    weights += state.weights
    if recipe.rounding_down:
        encoded_delta = compression.encode_vector(weights - state.shared, recipe.rounding_down)
        shared = state.shared + compression.decode_vector(encoded_delta, len(weights))
    else:
        encoded_delta, shared = b"", weights  # An exact delta is no smaller than the model.
    average = weights
    if recipe.averaging:
        average = state.average + (weights - state.average) / (
            1 + recipe.averaging * state.round_number
        )
    return ServerState(
        context.round_number, weights, shared, average, state.optimizer_state | optimizer_state
    ), encoded_delta


def compute_rate_multiplier(round_number: int, recipe: Recipe) -> float:
    """Return the fraction of the strategy's step that round `round_number` applies."""
    warmup_factor = round_number / max(recipe.warmup_rounds, 1)
    decay_factor = (recipe.rounds - round_number + 1) / max(recipe.rounds * recipe.decay_share, 1)
    return min(1, warmup_factor, decay_factor)


def _build_context(state: ServerState, layout: WeightLayout, recipe: Recipe) -> StepContext:
    return StepContext(state.round_number + 1, state.weights, state.optimizer_state, layout, recipe)
