"""Compresses updates by quantization, then entropy coding with zstd (Mitchell et al. 2022).

The paper uses one step size for the whole model. Here each block's step is proportional to its
root mean square (RMS). This preserves the small updates of rare words, which Adam scales up, and
makes `quantization_step` independent of the learning rate and the architecture.

Format: a tag byte, then one zstd frame. A lossless frame holds the float32 values. A quantized
frame holds the float32 steps; the levels from -7 to 7, two per byte (a block's first half in the
low nibbles); and an int16 for each level outside that range, whose nibble is -8.
"""

import numpy as np
import zstandard

from wordfleet.array_types import FloatArray

_LOSSLESS_TAG, _QUANTIZED_TAG = b"\x00", b"\x01"
_BLOCK_SIZE = 1024
# The number of values quantized at once, which keeps the temporary arrays in the CPU cache.
_CHUNK_SIZE = 64 * _BLOCK_SIZE
_ESCAPE_LEVEL = -8
# No value exceeds sqrt(_BLOCK_SIZE) times its block's RMS, so with this step levels fit an int16.
_MIN_QUANTIZATION_STEP = 0.001
# Quantized levels have almost no repeated sequences, so zstd's match search is minimized.
_ENTROPY_CODING_PARAMETERS = zstandard.ZstdCompressionParameters(
    strategy=zstandard.STRATEGY_FAST, hash_log=6, min_match=7, window_log=17, search_log=1
)


def encode_vector(
    vector: FloatArray, quantization_step: float = 0, rng: np.random.Generator | None = None
) -> bytes:
    """Quantize to steps of `quantization_step` times each block's RMS. 0 means lossless.

    With `rng` the rounding is stochastic, and so unbiased. Otherwise it is to the nearest level.
    """
    compressor = zstandard.ZstdCompressor(compression_params=_ENTROPY_CODING_PARAMETERS)
    if not quantization_step:
        return _LOSSLESS_TAG + compressor.compress(np.ascontiguousarray(vector, "<f4").data)
    chunks = [
        _quantize_chunk(
            vector[offset : offset + _CHUNK_SIZE],
            max(quantization_step, _MIN_QUANTIZATION_STEP),
            rng,
        )
        for offset in range(0, len(vector), _CHUNK_SIZE)
    ]
    steps, packed_levels, outliers = (b"".join(column) for column in zip(*chunks, strict=True))
    return _QUANTIZED_TAG + compressor.compress(steps + packed_levels + outliers)


def _quantize_chunk(
    values: FloatArray, quantization_step: float, rng: np.random.Generator | None
) -> tuple[bytes, bytes, bytes]:
    if len(values) % _BLOCK_SIZE:
        values = np.pad(values, (0, -len(values) % _BLOCK_SIZE))
    blocks = values.reshape(-1, _BLOCK_SIZE)
    with np.errstate(all="ignore"):  # Non-finite values propagate to the steps.
        block_rms = np.sqrt(np.vecdot(blocks, blocks) / _BLOCK_SIZE)
        steps = np.maximum(quantization_step * block_rms, 1e-18).astype("<f4")
        scaled_values = (blocks * (1 / steps[:, None])).ravel()
        if rng is not None:
            scaled_values += _generate_dither(len(scaled_values), rng)
        levels = np.rint(scaled_values, out=scaled_values).astype("<i2")
    outlier_indices = np.flatnonzero(np.abs(levels) >= -_ESCAPE_LEVEL)
    outliers = levels[outlier_indices]
    levels[outlier_indices] = _ESCAPE_LEVEL
    low_nibbles, high_nibbles = (
        levels.astype(np.uint8).reshape(-1, 2, _BLOCK_SIZE // 2).swapaxes(0, 1)
    )
    packed_levels = (low_nibbles & 15) | (high_nibbles * np.uint8(16))
    return steps.tobytes(), packed_levels.tobytes(), outliers.tobytes()


def decode_vector(payload: bytes, value_count: int) -> FloatArray:
    """Return `value_count` values, possibly read-only. Raise ValueError if `payload` is invalid."""
    block_count = -(-value_count // _BLOCK_SIZE)
    try:
        if not 0 <= zstandard.frame_content_size(payload[1:20]) <= 4 * block_count * _BLOCK_SIZE:
            raise ValueError("the update is larger than the model")
        frame = zstandard.decompress(memoryview(payload)[1:])
    except zstandard.ZstdError as error:
        raise ValueError("the update is damaged") from error
    if payload[:1] == _LOSSLESS_TAG:
        return np.frombuffer(frame, "<f4").reshape(value_count)
    steps = np.frombuffer(frame, "<f4", block_count)
    packed_levels = np.frombuffer(frame, np.int8, block_count * _BLOCK_SIZE // 2, steps.nbytes)
    outliers = np.frombuffer(frame, "<i2", offset=steps.nbytes + packed_levels.nbytes)
    packed_blocks = packed_levels.reshape(block_count, -1)
    levels = np.hstack((packed_blocks * np.int8(16), packed_blocks)).ravel()
    levels >>= 4
    vector = levels.astype(np.float32)
    outlier_indices = np.flatnonzero(levels == _ESCAPE_LEVEL)
    vector[outlier_indices] = outliers.reshape(len(outlier_indices))
    with np.errstate(all="ignore"):
        vector.reshape(block_count, _BLOCK_SIZE)[...] *= steps[:, None]
    return vector[:value_count]


def _generate_dither(value_count: int, rng: np.random.Generator) -> FloatArray:
    # Uniform on (-1/2, 1/2) in 256 levels, so that one 64-bit draw gives eight values.
    noise = rng.bit_generator.random_raw(value_count // 8).view(np.int8).astype(np.float32)
    noise += 0.5
    noise *= 1 / 256
    return noise
