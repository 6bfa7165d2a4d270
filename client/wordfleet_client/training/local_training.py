"""One round of local training, shared by devices, simulated clients and baselines."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wordfleet.array_types import FloatArray, TokenIds
from wordfleet.model.artifact import Model
from wordfleet.model.weights import split_tensors
from wordfleet.protocol.client_config import ClientConfig
from wordfleet.protocol.messages import TrainResponse
from wordfleet.protocol.model_delta import ModelDelta
from wordfleet_client.training.batches import TokenSource, create_batches
from wordfleet_client.training.epoch_timer import EpochTimer
from wordfleet_client.training.phrase_deduplication import mask_repeated_phrases
from wordfleet_client.training.thermal import ThermalThrottle
from wordfleet_client.training.trainer import Trainer


@dataclass
class TrainingCursor:
    """A token stream, its read `position`, and the number of the last round started on it.

    `is_stale` returns True once `stream` may hold deleted text, which ends the round.
    """

    stream: TokenSource
    seed: list[int]
    validation_tokens: TokenIds | None = None
    position: int | None = None
    last_round_number: int | None = None
    is_stale: Callable[[], bool] = lambda: False
    epoch_timer: EpochTimer = field(init=False)

    def __post_init__(self) -> None:
        self.epoch_timer = EpochTimer(len(self.stream))


class LocalTraining:
    def __init__(
        self,
        trainer: Trainer,
        config: ClientConfig,
        read_temperature: Callable[[], float | None] = lambda: None,
    ) -> None:
        self._trainer, self._config = trainer, config
        self._throttle = ThermalThrottle(
            read_temperature if config.uses_thermal_throttling else lambda: None
        )

    def train_round(
        self, model: Model, cursor: TrainingCursor, round_number: int, deadline: float = math.inf
    ) -> TrainResponse:
        """Train a copy of `model` from `cursor.position` until `deadline`, and return its delta."""
        config, rng = self._config, np.random.default_rng([*cursor.seed, round_number])
        token_budget = min(config.max_round_tokens, config.local_epochs * len(cursor.stream))
        if cursor.position is None:
            cursor.position = round_number * token_budget
        # A round is retried if every device straggled, and the same seed would repeat that.
        is_retry, cursor.last_round_number = cursor.last_round_number == round_number, round_number
        if (
            config.straggler_probability
            and rng.random() < config.straggler_probability
            and not is_retry
        ):
            token_budget = (
                math.ceil(token_budget * rng.random())
                if config.strategy.accepts_partial_work
                else 0
            )
        trained_weights = model.weights.copy()
        tensors_by_name = split_tensors(model.layout, trained_weights)
        has_proximal_term = config.strategy.proximal_coefficient > 0
        global_weights = split_tensors(model.layout, model.weights) if has_proximal_term else None
        row_mask = np.zeros(len(model.vocabulary), bool)
        word_count, loss_sum, train_seconds, sleep_seconds = 0, 0.0, 0.0, 0.0
        epoch_metrics: dict[str, Any] = {}
        while token_budget and not (word_count and time.monotonic() >= deadline):
            token_count, start_time = min(token_budget, len(cursor.stream)), time.monotonic()
            tokens = cursor.stream.read_tokens(cursor.position, token_count + 1)
            if config.deduplicates_phrases:
                tokens = mask_repeated_phrases(tokens, model.frequencies)
            batches = create_batches(tokens, config, rng)
            completed_steps, initial_sums = 0, (word_count, loss_sum)
            for step in self._throttle.iter_steps(len(batches), deadline):
                if cursor.is_stale():
                    break
                self._start_step(step)
                gradient = self._trainer.train_step(
                    tensors_by_name, batches[step], rng, global_weights, model.frozen_tensors
                )
                row_mask[gradient.token_ids] = True
                word_count, loss_sum, completed_steps = (
                    word_count + gradient.word_count,
                    loss_sum + gradient.loss_sum,
                    completed_steps + 1,
                )
            trained_token_count = (
                token_count
                if completed_steps == len(batches)
                else token_count * completed_steps // len(batches)
            )
            cursor.position += trained_token_count
            token_budget = token_budget - token_count if trained_token_count == token_count else 0
            elapsed_seconds = time.monotonic() - start_time
            train_seconds, sleep_seconds = (
                train_seconds + elapsed_seconds,
                sleep_seconds + self._throttle.sleep_seconds,
            )
            epoch_metrics |= cursor.epoch_timer.record_training(
                trained_token_count, elapsed_seconds
            )
            if config.local_epochs > 1 or config.validates_epochs:
                mean_loss = (loss_sum - initial_sums[1]) / max(1, word_count - initial_sums[0])
                epoch_metrics.setdefault("epoch_losses", []).append(mean_loss)
            if config.validates_epochs and cursor.validation_tokens is not None:
                mean_loss = self._compute_validation_loss(
                    tensors_by_name | model.frozen_tensors, cursor.validation_tokens
                )
                epoch_metrics.setdefault("epoch_validation_losses", []).append(mean_loss)
        if not word_count:
            return TrainResponse(encoded_delta=b"", word_count=0, loss_sum=0, train_seconds=0)
        delta = ModelDelta.from_difference(model.weights, trained_weights, model.layout, row_mask)
        del trained_weights, tensors_by_name
        encoded_delta = delta.encode(config.quantization_step, rng)
        response = TrainResponse(
            encoded_delta=encoded_delta,
            word_count=word_count,
            loss_sum=loss_sum,
            train_seconds=train_seconds,
        )
        return response.model_copy(
            update=epoch_metrics | {"throttle_sleep_seconds": sleep_seconds or None}
        )

    def _compute_validation_loss(self, weights: dict[str, FloatArray], tokens: TokenIds) -> float:
        """Return the training objective on `tokens`, for comparison with the training loss."""
        rng, loss_sum, word_count = np.random.default_rng(0), 0.0, 0
        for step, batch in enumerate(
            create_batches(tokens, self._config, rng) if len(tokens) else ()
        ):
            self._start_step(step)
            gradient = self._trainer.compute_gradient(weights, batch, rng)
            loss_sum, word_count = loss_sum + gradient.loss_sum, word_count + gradient.word_count
        return loss_sum / max(1, word_count)

    def _start_step(self, step: int) -> None:
        if not step or self._config.sequence_mode != "packed":
            self._trainer.reset_state()
