import numpy as np
import pytest

from wordfleet.model.metrics import MetricSums
from wordfleet.protocol import compression
from wordfleet.recipe import Recipe
from wordfleet_server.training.early_stopping import EarlyStopping
from wordfleet_server.training.server_step import (
    ServerState,
    apply_server_step,
    compute_rate_multiplier,
)

RECIPE = Recipe.load().with_overrides(
    server_rate=0.1, beta1=0.5, beta2=0.5, epsilon=1e-9, warmup_rounds=0, decay_share=0
)


def create_vector(*values):
    return np.array(values, np.float32)


def test_two_steps_match_manually_computed_values():
    recipe = RECIPE.with_overrides(rounding_down=0, weight_decay=1, word_rate_factor=2, averaging=1)
    layout = {"word_vectors": (1, 1), "input": (1, 1), "gate_bias": (1,)}
    state, _ = apply_server_step(
        ServerState.from_weights(create_vector(1, 1, 1)), create_vector(2, 2, 2), layout, recipe
    )
    # Momentum is 1, variance 2, and the direction (1.5 / 0.75) / 2 = 1.
    first = [0.9 + 0.2, 0.9 + 0.1, 1 + 0.1]
    assert state.weights == pytest.approx(first)
    state, _ = apply_server_step(state, create_vector(-2, -2, -2), layout, recipe)
    # Momentum is -0.5, variance 3, and the direction (-1.25 / 0.875) / 2 = -5/7.
    second = [0.99 - 1 / 7, 0.9 - 0.5 / 7, 1.1 - 0.5 / 7]
    assert state.weights == pytest.approx(second)
    assert state.average == pytest.approx(np.mean([first, second], axis=0))
    assert state.weights.dtype == state.average.dtype == np.float32


def test_device_weights_match_and_rounding_errors_do_not_accumulate():
    rng = np.random.default_rng(0)
    state, device_weights = (
        ServerState.from_weights(np.zeros(3000, np.float32)),
        np.zeros(3000, np.float32),
    )
    for _ in range(200):
        update = rng.standard_normal(3000, np.float32)
        state, encoded_delta = apply_server_step(state, update, {"bias": (3000,)}, RECIPE)
        device_weights += compression.decode_vector(encoded_delta, 3000)
    assert np.array_equal(device_weights, state.shared)
    assert 0 < (state.weights - device_weights).std() < RECIPE.server_rate / 2


def test_the_rate_warms_up_and_decays():
    recipe = RECIPE.with_overrides(warmup_rounds=2, rounds=8, decay_share=0.5)
    assert [compute_rate_multiplier(n, recipe) for n in range(1, 9)] == [
        0.5,
        1,
        1,
        1,
        1,
        0.75,
        0.5,
        0.25,
    ]


def test_plateau_requires_several_validations_without_improvement():
    stopping, plateau_flags = EarlyStopping(), []
    for loss in (9, 8, 8.5, 7, 7, 7.5):
        stopping = stopping.record_validation(
            {"pi": MetricSums(in_vocabulary_count=1, loss_sum=loss)}
        )
        plateau_flags.append(stopping.has_plateaued(patience=2))
    assert plateau_flags == [False] * 5 + [True]
    assert not stopping.has_plateaued(patience=0)


def test_joining_or_leaving_device_does_not_affect_best_model():
    def record_losses(stopping, **losses):
        return stopping.record_validation(
            {n: MetricSums(in_vocabulary_count=1, loss_sum=loss) for n, loss in losses.items()}
        )

    first = record_losses(EarlyStopping(), easy=3, hard=9)
    assert record_losses(first, easy=4).stale == 1
    one_device_stopping = record_losses(first, easy=2)
    assert (
        one_device_stopping.stale == record_losses(one_device_stopping, easy=1, hard=8).stale == 0
    )


@pytest.mark.parametrize("outlier_losses", [(1, 4.9), (5, 9), (5, 1)])
@pytest.mark.parametrize("final_loss", [4.99, 5.01])
def test_one_wrong_score_among_three_does_not_decide_which_model_is_best(
    outlier_losses, final_loss
):
    stopping = EarlyStopping()
    for losses in zip((5, final_loss), (5, final_loss), outlier_losses, strict=True):
        metrics = {
            name: MetricSums(in_vocabulary_count=9, loss_sum=9 * loss)
            for name, loss in zip("abc", losses, strict=True)
        }
        stopping = stopping.record_validation(metrics)
    assert stopping.stale == (final_loss > 5)
