"""The validation step of a round: scoring the averaged weights, and choosing the model to keep."""

from dataclasses import dataclass, field, replace

from wordfleet.array_types import FloatArray
from wordfleet.model.artifact import Model
from wordfleet.model.metrics import MetricSums
from wordfleet.protocol import compression
from wordfleet.recipe import Recipe
from wordfleet_server.training.clients import ClientPool
from wordfleet_server.training.early_stopping import EarlyStopping
from wordfleet_server.training.server_step import ServerState

_CANDIDATE_QUANTIZATION_STEP = 0.5


@dataclass(frozen=True)
class ValidationResult:
    """`new_best_model` is None if the previous best model stays."""

    early_stopping: EarlyStopping
    new_best_model: Model | None = None
    metrics_by_device: dict[str, MetricSums] = field(default_factory=dict)

    @property
    def scores(self) -> dict[str, float]:
        return sum(self.metrics_by_device.values(), MetricSums()).compute_scores()


@dataclass(frozen=True)
class Validator:
    """`word_count` is the number of words that one validation scores."""

    client_pool: ClientPool
    recipe: Recipe
    word_count: int

    def validate_if_due(
        self, state: ServerState, encoded_delta: bytes, stopping: EarlyStopping, best_model: Model
    ) -> ValidationResult:
        if not self._is_due(state.round_number, stopping):
            return ValidationResult(stopping)
        step = _CANDIDATE_QUANTIZATION_STEP if self.recipe.rounding_down else 0
        weights, metrics = self._score_weights(state, encoded_delta, state.average, step)
        if stopping.best and not stopping.get_comparable_devices(metrics):
            # The devices or their text have changed, so the best model is scored again too.
            best_metrics = self._score_weights(state, encoded_delta, best_model.weights, 0)[1]
            stopping = stopping.with_best_metrics(best_metrics) if best_metrics else stopping
        if not (scores := ValidationResult(stopping, None, metrics).scores):
            return ValidationResult(stopping, None, metrics)
        stopping = stopping.record_validation(metrics)
        if stopping.stale and self.recipe.keep != "last":
            return ValidationResult(stopping, None, metrics)
        model = replace(
            best_model, weights=weights, round_number=state.round_number, validation_scores=scores
        )
        return ValidationResult(stopping, model, metrics)

    def _is_due(self, round_number: int, stopping: EarlyStopping) -> bool:
        if round_number == self.recipe.rounds:
            return True
        if interval := self.recipe.validate_every:
            return round_number % interval == 0
        return stopping.is_validation_due(self.word_count)

    def _score_weights(
        self,
        state: ServerState,
        encoded_delta: bytes,
        weights: FloatArray,
        quantization_step: float,
    ) -> tuple[FloatArray, dict[str, MetricSums]]:
        """Return `weights` as the devices scored them, after quantization, and their metrics."""
        offset = compression.encode_vector(weights - state.shared, quantization_step)
        metrics = self.client_pool.validate_model(state, encoded_delta, offset)
        scored_weights = state.shared + compression.decode_vector(offset, len(state.shared))
        return scored_weights, dict(sorted(metrics.items()))
