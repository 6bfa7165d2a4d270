"""Central evaluation on a corpus's held-out text, shared by simulations and baselines."""

from dataclasses import replace
from typing import Protocol

from wordfleet.array_types import TokenIds
from wordfleet.data.splits import Split
from wordfleet.model import language_model, metrics
from wordfleet.model.artifact import Model
from wordfleet.model.language_model import LanguageModel
from wordfleet.model.metrics import MetricSums
from wordfleet.protocol import compression
from wordfleet_client.training.batches import sample_messages
from wordfleet_server.training.clients import TrafficStats
from wordfleet_server.training.server_step import ServerState


class HeldOutText(Protocol):
    def read_held_out_tokens(self, split: Split) -> TokenIds: ...


class CentralEvaluator:
    """`validation_fraction` is the fraction of the validation text that each validation scores."""

    def __init__(self, dataset: HeldOutText, validation_fraction: float) -> None:
        self._dataset, self._validation_tokens = (
            dataset,
            sample_messages(dataset.read_held_out_tokens("validation"), validation_fraction),
        )

    def validate_model(self, model: Model | LanguageModel) -> MetricSums:
        return _score_tokens(model, self._validation_tokens)

    def test_model(self, model: Model | LanguageModel) -> MetricSums:
        return _score_tokens(model, self._dataset.read_held_out_tokens("test"))


class CentrallyEvaluatedClients:
    """Implements the training loop's client interface, except for `train_round`."""

    def __init__(self, evaluator: CentralEvaluator, model: Model) -> None:
        self._evaluator, self._model, self._traffic = evaluator, model, TrafficStats()

    def validate_model(
        self, state: ServerState, encoded_delta: bytes, offset: bytes
    ) -> dict[str, MetricSums]:
        weights = state.shared + compression.decode_vector(offset, len(state.shared))
        return {"held back": self._evaluator.validate_model(replace(self._model, weights=weights))}

    def test_model(self, model: Model) -> dict[str, MetricSums]:
        return {"held back": self._evaluator.test_model(model)}

    def pop_traffic_stats(self) -> TrafficStats:
        traffic, self._traffic = self._traffic, TrafficStats()
        return traffic


def _score_tokens(model: Model | LanguageModel, tokens: TokenIds) -> MetricSums:
    # The block size is independent of the core count, so the sums are equal on every machine.
    blocks = metrics.split_into_blocks(tokens, min(metrics.BLOCK_TOKENS, len(tokens) // 2 + 1))
    return sum(
        language_model.score_blocks(language_model.to_language_model(model), blocks), MetricSums()
    )
