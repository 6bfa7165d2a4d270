"""Tests of vector quantization and compression."""

import numpy as np
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from wordfleet.protocol import compression

vectors = arrays(np.float32, st.integers(1, 2500), elements=st.floats(-1e6, 1e6, width=32))


@given(vectors)
def test_zero_quantization_step_is_lossless(vector):
    assert np.array_equal(
        compression.decode_vector(compression.encode_vector(vector), len(vector)), vector
    )


@given(vectors, st.floats(0.001, 4))
def test_quantization_error_is_at_most_half_a_step(vector, quantization_step):
    decoded = compression.decode_vector(
        compression.encode_vector(vector, quantization_step), len(vector)
    )
    for offset in range(0, len(vector), 1024):
        block = vector[offset : offset + 1024].astype(np.float64)
        step = quantization_step * np.sqrt(block @ block / 1024)
        assert np.abs(decoded[offset : offset + 1024] - block).max() <= 0.51 * step + 1e-17


def test_stochastic_rounding_is_unbiased():
    rng = np.random.default_rng(0)
    vector = rng.standard_normal(1024, np.float32)
    mean = np.mean(
        [
            compression.decode_vector(compression.encode_vector(vector, 4, rng), 1024)
            for _ in range(2000)
        ],
        0,
    )
    assert np.abs(mean - vector).max() < 0.2
    assert abs((mean - vector).mean()) < 0.005
    assert (
        np.abs(compression.decode_vector(compression.encode_vector(vector, 4), 1024) - vector).max()
        > 1
    )


def test_per_block_steps_preserve_small_values():
    vector = np.random.default_rng(0).standard_normal(2048, np.float32)
    vector[1024:] *= 1e-6
    decoded = compression.decode_vector(compression.encode_vector(vector, 0.5), 2048)
    assert np.corrcoef(decoded[1024:], vector[1024:])[0, 1] > 0.98


def test_compression_ratio_exceeds_twelve():
    vector = np.random.default_rng(0).laplace(size=200_000).astype(np.float32)
    assert len(compression.encode_vector(vector, 1.3)) < vector.nbytes / 12


def test_quantization_propagates_nan():
    vector = np.array([1, np.nan, 2], np.float32)
    assert not np.isfinite(compression.decode_vector(compression.encode_vector(vector, 1), 3)).all()


@pytest.mark.parametrize(
    "payload",
    [
        b"",
        b"\x01garbage",
        compression.encode_vector(np.ones(5000, np.float32), 1)[:-3],
        compression.encode_vector(np.ones(4999, np.float32)),
        compression.encode_vector(np.ones(9000, np.float32), 1),
        b"\x00" + zstandard.compress(bytes(50_000_000)),
    ],
    ids=[
        "empty",
        "garbage",
        "truncated",
        "too few values",
        "too many values",
        "decompression bomb",
    ],
)
def test_invalid_payload_is_rejected(payload):
    with pytest.raises(ValueError):  # noqa: PT011
        compression.decode_vector(payload, 5000)
