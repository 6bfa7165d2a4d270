"""Tests each strategy on a tiny model, against hand-computed values and against Flower."""

import math

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord, Message, Metadata, MetricRecord, RecordDict
from flwr.serverapp import strategy as flower

from wordfleet import WordfleetError
from wordfleet.protocol.model_delta import ModelDelta
from wordfleet.recipe import Recipe
from wordfleet_server.aggregation import WeightedUpdate
from wordfleet_server.training import server_step

PLAIN_RECIPE = Recipe.load("plain").with_overrides(
    nesterov=False, weight_decay=0, word_rate_factor=1
)


def run_rounds(recipe, layout, initial_weights, *cohorts):
    """Return the weights after one round per cohort. A cohort is a list of (delta, word count)."""
    state = server_step.ServerState.from_weights(np.array(initial_weights, np.float32))
    for cohort in cohorts:
        updates = [
            WeightedUpdate(
                ModelDelta.from_vector(np.array(delta, np.float32), layout), word_count, word_count
            )
            for delta, word_count in cohort
        ]
        state, _ = server_step.apply_server_step(
            state, server_step.aggregate_round(state, updates, layout, recipe), layout, recipe
        )
    assert state.weights.dtype == np.float32
    return state.weights


@pytest.mark.parametrize("strategy", ["fedavg", "fedprox"])
def test_fedavg_moves_to_the_weighted_mean_with_momentum(strategy):
    recipe = PLAIN_RECIPE.with_overrides(strategy=strategy, server_momentum=0.5, step_size=2)
    cohorts = [([5], 1), ([1], 3)], [([-4], 9)]
    # The velocity is 2, and then 0.5 * 2 - 4.
    assert run_rounds(recipe, {"bias": (1,)}, [10], *cohorts) == pytest.approx(
        [10 + 2 * 2 + 2 * -3]
    )


def test_fedyogi_decreases_variance_in_proportion_to_the_squared_update():
    recipe = PLAIN_RECIPE.with_overrides(
        strategy="fedyogi", server_rate=1, beta1=0, beta2=0.75, epsilon=1e-9
    )
    # The variance is 16 / 4, and then 4 - 1 / 4 where Adam's would be 3 + 1 / 4.
    weights = run_rounds(recipe, {"bias": (1,)}, [0], [([4], 1)], [([1], 1)])
    assert weights == pytest.approx([4 / 2 + 1 / math.sqrt(3.75)])


def test_fedatt_favors_the_farthest_device_per_tensor_and_ignores_word_counts():
    layout = {"matrix": (2, 2), "bias": (2,)}
    # The matrices' largest singular values are 3 and 1, and the vectors' norms 0 and 5.
    cohort = [([3, 0, 0, 2, 0, 0], 1), ([0, 1, 1, 0, 3, 4], 1000)]
    matrix_attention, bias_attention = 1 / (1 + math.exp(-2)), 1 / (1 + math.exp(-5))
    expected = np.array(
        [
            3 * matrix_attention,
            1 - matrix_attention,
            1 - matrix_attention,
            2 * matrix_attention,
            3 * bias_attention,
            4 * bias_attention,
        ]
    )
    recipe = PLAIN_RECIPE.with_overrides(strategy="fedatt", step_size=0.5)
    assert run_rounds(recipe, layout, [0] * 6, cohort) == pytest.approx(expected / 2)


def test_fedatt_fedavg_uses_fedavg_after_switch_round():
    recipe, cohort = (
        PLAIN_RECIPE.with_overrides(strategy="fedatt_fedavg", switch_round=1),
        [([0], 3), ([2], 1)],
    )
    fedatt_delta = 2 / (1 + math.exp(-2))
    assert run_rounds(recipe, {"bias": (1,)}, [0], cohort, cohort) == pytest.approx(
        [fedatt_delta + 0.5]
    )


def build_reply(weights, word_count):
    content = {"arrays": ArrayRecord({"bias": Array(weights)})}
    content["metrics"] = MetricRecord({"num-examples": word_count})
    metadata = Metadata(0, "", 1, 0, "", "", 0, 60, "train")
    return Message(content=RecordDict(content), metadata=metadata)


ADAPTIVE_OPTIONS = {"eta": 0.1, "beta_1": 0.6, "beta_2": 0.9, "tau": 1e-3}


@pytest.mark.parametrize(
    ("overrides", "create_flower_strategy"),
    [
        ({"strategy": "fedavg"}, flower.FedAvg),
        ({"strategy": "fedprox"}, lambda: flower.FedProx(proximal_mu=0.1)),
        (
            {"strategy": "fedavg", "server_momentum": 0.9, "step_size": 0.7},
            lambda: flower.FedAvgM(server_momentum=0.9, server_learning_rate=0.7),
        ),
        ({"strategy": "fedyogi"}, lambda: flower.FedYogi(**ADAPTIVE_OPTIONS)),
        ({"strategy": "fedadam"}, lambda: flower.FedAdam(**ADAPTIVE_OPTIONS)),
    ],
)
def test_four_rounds_match_flower(overrides, create_flower_strategy):
    recipe = PLAIN_RECIPE.with_overrides(
        server_rate=0.1, beta1=0.6, beta2=0.9, epsilon=1e-3, **overrides
    )
    rng, layout, flower_strategy = (
        np.random.default_rng(0),
        {"bias": (5,)},
        create_flower_strategy(),
    )
    weights = rng.standard_normal(5, np.float32)
    state = server_step.ServerState.from_weights(weights)
    for round_number in range(1, 5):
        cohort = [(rng.standard_normal(5, np.float32), word_count) for word_count in (1, 5, 20)]
        current_arrays = ArrayRecord({"bias": Array(weights)})
        flower_strategy.current_arrays = (
            current_arrays if isinstance(flower_strategy, flower.FedAvgM) else {"bias": weights}
        )
        arrays, _ = flower_strategy.aggregate_train(
            round_number, [build_reply(weights + delta, word_count) for delta, word_count in cohort]
        )
        weights = arrays["bias"].numpy()
        if overrides["strategy"] == "fedadam":  # Flower scales its rate, which the paper doesn't.
            scale = math.sqrt(1 - 0.9 ** (round_number + 1)) / (1 - 0.6 ** (round_number + 1))
            recipe = recipe.with_overrides(server_rate=0.1 * scale)
        updates = [
            WeightedUpdate(ModelDelta.from_vector(delta, layout), word_count, word_count)
            for delta, word_count in cohort
        ]
        state, _ = server_step.apply_server_step(
            state, server_step.aggregate_round(state, updates, layout, recipe), layout, recipe
        )
        assert state.weights == pytest.approx(weights, abs=1e-5)


def test_valid_strategy_names_are_the_module_names():
    assert PLAIN_RECIPE.with_overrides(["strategy=FedAtt-FedAvg"]).strategy == "fedatt_fedavg"
    with pytest.raises(WordfleetError, match="one of: fedadam, fedatt, fedatt_fedavg, fedavg"):
        PLAIN_RECIPE.with_overrides(strategy="fedmax")
