"""The requests that the aggregator sends and a device's responses, which hold numbers only.

A change to any of them needs a new `version.PROTOCOL_VERSION`.
"""

import json
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

import zstandard
from pydantic import BaseModel, ConfigDict, Field

from wordfleet.data.splits import Split
from wordfleet.model.artifact import Model
from wordfleet.model.metrics import MetricSums
from wordfleet.model.weights import WeightLayout
from wordfleet.protocol import compression
from wordfleet.protocol.client_config import ClientConfig

NonNegativeCount = Annotated[int, Field(ge=0, lt=2**53)]
Seconds = Annotated[float, Field(ge=0)]
Losses = Annotated[list[float], Field(max_length=1000)]
# The largest public word list is 10 MB.
_MAX_DECOMPRESSED_BYTES = 1 << 26


class Packet(BaseModel):
    """Sent as one Flower ConfigRecord: each bytes field unchanged, and the other fields as JSON."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    def to_record(self) -> dict[str, Any]:
        binary_fields = {name: value for name, value in self if isinstance(value, bytes)}
        return binary_fields | {"json": self.model_dump_json(exclude=set(binary_fields)).encode()}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        return cls.model_validate(json.loads(record["json"]) | dict(record))


class Request(Packet):
    message_type: ClassVar[str]


class Telemetry(BaseModel):
    """Measurements of the machine, which reveal nothing about its text.

    Serialization aliases, here and in `TrainResponse`, are the keys in rounds.jsonl.
    """

    model_config = Packet.model_config

    temperature_celsius: float | None = Field(default=None, serialization_alias="celsius")
    is_emulated: bool | None = Field(default=None, serialization_alias="emulated")
    memory_bytes: NonNegativeCount | None = None
    ram_used_bytes: NonNegativeCount | None = None

    def to_device_record(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_none=True)


class ReadinessResponse(Packet):
    """Replaces a request's normal response under secure aggregation.

    If `is_ready`, the device has staged its result as the input of the next secure sum. Otherwise
    it has nothing to contribute, and is left out of that sum.
    """

    is_ready: bool
    telemetry: Telemetry = Telemetry()


class TextSizeRequest(Request):
    """Requests a `TextSizeResponse` for the current text or, if `is_secure`, a secure sum input."""

    message_type = "query.measure"
    is_secure: bool = False


class TextSizeResponse(Packet):
    words_by_split: dict[Split, NonNegativeCount]


class WordCountRequest(TextSizeRequest):
    """Requests a `WordCountResponse` for a public word list, which has one word per line."""

    message_type = "query.survey"
    compressed_public_words: bytes


class WordCountResponse(TextSizeResponse):
    """Compressed uint32 counts over the training split.

    For each public word, `word_counts` has one count, and `casing_counts` has one for each of
    `casing.CASING_PATTERNS`.
    """

    word_counts: bytes
    casing_counts: bytes


class CoverageRequest(TextSizeRequest):
    """Requests a `CoverageResponse` for the shared vocabulary, whose words are case-folded."""

    message_type = "query.coverage"
    words: list[str]


class CoverageResponse(TextSizeResponse):
    """`covered_word_count` is the number of training words that are in the shared vocabulary."""

    covered_word_count: NonNegativeCount


class SetupRequest(Request):
    """Everything that is constant during a run. The response is an empty `Packet`.

    `frozen_weights` holds the float32 tensors of `frozen_layout`, which do not train.
    """

    message_type = "query.setup"
    config: ClientConfig
    spellings: list[str]
    layout: WeightLayout
    frequencies: bytes
    frozen_layout: WeightLayout = {}
    frozen_weights: bytes = b""
    train_graph: bytes
    score_graph: bytes
    predict_graph: bytes

    @classmethod
    def from_model(cls, model: Model, config: ClientConfig) -> Self:
        return cls(
            config=config,
            spellings=model.vocabulary.spellings,
            layout=model.layout,
            frequencies=model.frequencies.astype("<f4").tobytes(),
            frozen_layout={name: tensor.shape for name, tensor in model.frozen_tensors.items()},
            frozen_weights=b"".join(
                tensor.astype("<f4").tobytes() for tensor in model.frozen_tensors.values()
            ),
            **{f"{name}_graph": graph for name, graph in model.graphs.items()},
        )


class SyncRequest(Request):
    """A request that first updates the device's model to that of `round_number`.

    `encoded_delta` is added to the model of `base_round` or, if that is None, is the full model.
    It may concatenate one delta per round; `delta_lengths` has the lengths of all but the last.
    """

    round_number: int
    base_round: int | None = None
    encoded_delta: bytes = b""
    delta_lengths: list[int] = []


class ClippingConfig(BaseModel):
    """How a device clips and weights its delta for a secure sum."""

    clip_norm: float = Field(gt=0)
    expected_norm: float = Field(gt=0)
    weight_cap: int = Field(ge=1)
    parameter_count: NonNegativeCount


class TrainRequest(SyncRequest):
    """Requests a `TrainResponse` or, with `clipping_config`, a secure sum input."""

    message_type = "train"
    train_limit_seconds: Seconds
    clipping_config: ClippingConfig | None = None


class TrainResponse(Packet):
    """One round's delta. `train_seconds` includes `throttle_sleep_seconds`."""

    encoded_delta: bytes
    word_count: NonNegativeCount = Field(serialization_alias="words")
    loss_sum: float
    train_seconds: Seconds
    throttle_sleep_seconds: Seconds | None = Field(
        default=None, serialization_alias="paced_seconds"
    )
    epoch_seconds: Seconds | None = None
    epoch_estimate_seconds: Seconds | None = None
    epoch_losses: Losses | None = None
    epoch_validation_losses: Losses | None = None
    telemetry: Telemetry = Telemetry()

    def to_device_record(self) -> dict[str, Any]:
        """Return this device's entry of `by_device` in rounds.jsonl."""
        excluded_fields = {"encoded_delta", "loss_sum", "telemetry"}
        record = self.model_dump(by_alias=True, exclude=excluded_fields, exclude_none=True)
        return record | self.telemetry.to_device_record()


class ValidateRequest(SyncRequest):
    """Requests metrics of the model plus `encoded_offset`, on about `word_count` held-out words."""

    message_type = "evaluate.validation"
    encoded_offset: bytes
    word_count: NonNegativeCount


class FinishRequest(Request):
    """Delivers the run's final model and, if `should_score`, requests metrics on the test split."""

    message_type = "evaluate.test"
    encoded_weights: bytes
    round_number: int
    should_score: bool = True

    @classmethod
    def from_model(cls, model: Model, should_score: bool = True) -> Self:
        return cls(
            encoded_weights=compression.encode_vector(model.weights),
            round_number=model.round_number,
            should_score=should_score,
        )


class MetricsResponse(Packet):
    metric_sums: MetricSums


def compress_bytes(content: bytes) -> bytes:
    return zstandard.compress(content, 1)


def decompress_bytes(compressed: bytes) -> bytes:
    try:
        if not 0 <= zstandard.frame_content_size(compressed) <= _MAX_DECOMPRESSED_BYTES:
            raise ValueError(f"content size is unknown or over {_MAX_DECOMPRESSED_BYTES} bytes")
        return zstandard.decompress(compressed)
    except zstandard.ZstdError as error:
        raise ValueError("invalid zstd frame") from error
