import numpy as np
import pytest
from flwr.app import ArrayRecord, RecordDict
from flwr.serverapp.strategy.fedtrimmedavg import trim_mean
from flwr.serverapp.strategy.multikrum import select_multikrum
from hypothesis import given
from hypothesis import strategies as st

from wordfleet.model.weights import count_parameters
from wordfleet.protocol.model_delta import ModelDelta
from wordfleet.recipe import Recipe
from wordfleet_server.aggregation import WeightedUpdate, aggregate_updates
from wordfleet_server.training.clipping import UpdateNorm, clip_updates, compute_clip_factors

LAYOUT = {"word_vectors": (40, 900), "cell": (5, 3), "word_bias": (40,), "bias": (4,)}
SCALAR_LAYOUT = {"only": (1,)}
RECIPE = Recipe.load().with_overrides(update_clip=3)


def build_random_updates(update_count, seed):
    rng, zeros = np.random.default_rng(seed), np.zeros(count_parameters(LAYOUT), np.float32)
    trained_weights = rng.normal(size=(update_count, len(zeros))).astype(np.float32)
    deltas = (
        ModelDelta.from_difference(zeros, weights, LAYOUT, rng.random(40) < rng.random())
        for weights in trained_weights
    )
    return [WeightedUpdate(delta, int(rng.integers(1, 300))) for delta in deltas]


def build_scalar_updates(*pairs):
    return [
        WeightedUpdate(ModelDelta.from_vector(np.float32([value]), SCALAR_LAYOUT), 1, word_count)
        for value, word_count in pairs
    ]


@given(st.integers(1, 12), st.integers(0, 1000), st.sampled_from([0, 0.2, 0.45]))
def test_robust_aggregation_rules_match_flower(update_count, seed, faulty_fraction):
    updates = build_random_updates(update_count, seed)
    dense = np.array([update.delta.to_dense() for update in updates])
    records = [RecordDict({"a": ArrayRecord([update.astype(np.float64)])}) for update in dense]
    faulty_count = int(faulty_fraction * update_count)
    selected_records = select_multikrum(records, faulty_count, update_count - faulty_count)
    selected_indices = [
        [record is other for other in records].index(True) for record in selected_records
    ]
    weights = [updates[index].weight for index in selected_indices]
    expected = {
        "median": np.median(dense, axis=0),  # Equivalent to Flower's FedMedian.
        "trimmed_mean": trim_mean(dense, faulty_fraction),
        "multi_krum": np.average(dense[selected_indices], 0, weights),
    }
    if update_count - faulty_count > 3:  # With one neighbour each, the closest two tie.
        expected["krum"] = dense[selected_indices[0]]
    for name, expected_update in expected.items():
        recipe = RECIPE.with_overrides(combine=name, faulty_share=faulty_fraction)
        np.testing.assert_allclose(
            aggregate_updates(updates, LAYOUT, recipe), expected_update, atol=1e-5
        )


def test_clipping_reduces_an_outliers_norm_and_weight():
    updates = build_scalar_updates((1, 500), (1, 500), (-30, 500))
    for update_clip, expected_mean in ((3, (1 + 1 - 3 * 0.1) / 2.1), (0, -28 / 3)):
        clipped_updates = clip_updates(updates, RECIPE.with_overrides(update_clip=update_clip))
        assert aggregate_updates(clipped_updates, SCALAR_LAYOUT, RECIPE) == pytest.approx(
            expected_mean
        )


def test_clipping_includes_the_norms_of_absent_devices():
    clipped_updates = clip_updates(
        build_scalar_updates((1, 500), (9, 500)), RECIPE, [UpdateNorm(9, 500)] * 2
    )
    assert aggregate_updates(clipped_updates, SCALAR_LAYOUT, RECIPE) == pytest.approx(5)


@pytest.mark.parametrize(
    ("pairs", "expected_factors"),
    [
        ([(1, 300), (1, 300), (40, 12_000)], [1, 1, 1]),
        ([(5, 12_000), (5, 12_000), (3, 10)], [1, 1, 1]),
        ([(1, 300), (2.9, 300)], [1, 1]),
        ([(1, 300), (300, 300)], [1, 0.01]),
        ([(0, 300), (0, 300), (1, 300)], [1, 1, 1]),
        ([(0, 300)], [1]),
    ],
)
def test_only_norms_too_large_for_their_word_count_are_clipped(pairs, expected_factors):
    assert compute_clip_factors(build_scalar_updates(*pairs), RECIPE) == pytest.approx(
        expected_factors
    )


def test_relative_clipping_is_on_by_default_and_off_with_differential_privacy():
    updates = build_scalar_updates((1, 300), (1, 300), (100, 300))
    assert compute_clip_factors(updates, Recipe.load())[2] < 0.05
    assert compute_clip_factors(updates, RECIPE.with_overrides(dp_epsilon=8)) == [1, 1, 1]
