"""Tests of the encoding of model deltas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wordfleet.model.weights import count_parameters, split_tensors
from wordfleet.protocol.model_delta import ModelDelta

LAYOUT = {"word_vectors": (11, 3), "input": (2, 3), "word_bias": (11,)}


@given(st.lists(st.booleans(), min_size=11, max_size=11))
def test_encoded_delta_contains_only_masked_rows(flags):
    row_mask, rng = np.array(flags), np.random.default_rng(0)
    before, after = rng.standard_normal((2, count_parameters(LAYOUT)), np.float32)
    for name in ("word_vectors", "word_bias"):
        split_tensors(LAYOUT, after)[name][~row_mask] = split_tensors(LAYOUT, before)[name][
            ~row_mask
        ]
    delta = ModelDelta.decode(
        ModelDelta.from_difference(before, after, LAYOUT, row_mask).encode(), LAYOUT
    )
    assert len(delta.values) == 6 + 4 * row_mask.sum()
    assert np.array_equal(delta.to_dense(), after - before)
    assert delta.norm == pytest.approx(np.linalg.norm(after - before))


def test_truncated_or_non_finite_delta_is_rejected():
    valid_payload = ModelDelta.from_vector(
        np.ones(count_parameters(LAYOUT), np.float32), LAYOUT
    ).encode()
    infinite_payload = ModelDelta.from_vector(
        np.full(count_parameters(LAYOUT), np.inf, np.float32), LAYOUT
    ).encode()
    for payload in (
        b"",
        valid_payload[:2],
        valid_payload[:-1],
        b"\0" + valid_payload[1:],
        infinite_payload,
    ):
        with pytest.raises(ValueError):  # noqa: PT011
            ModelDelta.decode(payload, LAYOUT)
