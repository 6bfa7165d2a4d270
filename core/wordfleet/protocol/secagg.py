"""The packets, inputs and masks of a secure sum, used by both the aggregator and a device.

The protocol is Flower's SecAgg+ (Bell et al. 2020), with two changes.

Flower weights a device by `num_examples`, which it also sends in the clear, and overflows past
`max_weight`. Here both are always 1, and a device's true weight is sent inside the masked vector.

Flower folds a mask's seed to 32 bits for a Mersenne Twister, which an aggregator could brute-force.
`generate_masks` replaces it with ChaCha20, keyed by the full seed.
"""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from flwr.app import ConfigRecord
from flwr.common.serde import config_record_from_proto, config_record_to_proto
from flwr.proto import recorddict_pb2
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from wordfleet.array_types import Array
from wordfleet.protocol.messages import Packet, Request

# The bound on one device's values, which are rounded to integers.
MAX_ABSOLUTE_VALUE = 1 << 21
# Small enough for int32, which halves an upload, and large enough for the sum of 511 devices.
MODULUS = 1 << 31
MAX_SECAGG_CLIENTS = MODULUS // (2 * MAX_ABSOLUTE_VALUE) - 1
# Flower processes one array at a time, so small chunks bound a device's temporary memory.
_CHUNK_LENGTH = 1 << 16


class SecAggRequest(Request):
    """One stage of SecAgg+ over the device's staged `SecAggInput`."""

    message_type = "train.masking"
    client_index: int
    stage: bytes


class SecAggResponse(Packet):
    """`masked_vector` has int32s. Inside `stage`, protobuf would copy them four times."""

    stage: bytes
    masked_vector: bytes = b""


def serialize_stage(record: ConfigRecord) -> bytes:
    return bytes(config_record_to_proto(record).SerializeToString())


def deserialize_stage(serialized: bytes) -> ConfigRecord:
    try:
        return config_record_from_proto(recorddict_pb2.ConfigRecord.FromString(serialized))
    except DecodeError as error:
        raise ValueError("invalid ConfigRecord") from error


@dataclass(frozen=True)
class SecAggInput:
    """Integer `values` and `totals` (0 to `MAX_ABSOLUTE_VALUE` squared) are summed exactly."""

    totals: Sequence[int]
    values: Array = field(default_factory=lambda: np.zeros(0, np.float32))

    def to_chunks(self) -> list[Array]:
        digits = np.array(np.divmod(self.totals, MAX_ABSOLUTE_VALUE), np.float32)
        values = np.asarray(self.values, np.float32)
        offsets = range(0, len(values), _CHUNK_LENGTH)
        return [digits, *(values[offset : offset + _CHUNK_LENGTH] for offset in offsets)]

    @classmethod
    def from_chunks(cls, chunks: Sequence[Array]) -> Self:
        high, low = chunks[0].astype(np.int64)
        return cls((high * MAX_ABSOLUTE_VALUE + low).tolist(), np.concatenate([[], *chunks[1:]]))


def generate_masks(seed: bytes, num_range: int, dimensions_list: list[tuple[int, ...]]) -> "_Masks":
    """Replace Flower's `pseudo_rand_gen`. Sums of int32 wrap at a multiple of the modulus."""
    return _Masks(hashlib.sha256(seed).digest(), dimensions_list)


@dataclass(frozen=True)
class _Masks:
    """Generates each chunk's mask on access, so that a device never stores a full mask."""

    key: bytes
    shapes: list[tuple[int, ...]]

    def __getitem__(self, index: int) -> Array:
        nonce = bytes(8) + index.to_bytes(8, "little")  # The block counter comes first.
        cipher = Cipher(algorithms.ChaCha20(self.key, nonce), None).encryptor()
        shape = self.shapes[index]
        return np.frombuffer(cipher.update(bytes(4 * math.prod(shape))), "<i4").reshape(shape)
