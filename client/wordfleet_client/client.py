"""One device's client for one run: it synchronizes, trains and scores the model."""

import time
import zlib
from collections.abc import Callable
from functools import partial

from wordfleet.array_types import TokenIds
from wordfleet.model.metrics import MetricSums, score_tokens
from wordfleet.protocol.messages import (
    FinishRequest,
    MetricsResponse,
    SetupRequest,
    TrainRequest,
    TrainResponse,
    ValidateRequest,
)
from wordfleet_client.data.dataset import LocalDataset
from wordfleet_client.memory import trim_heap
from wordfleet_client.model_replica import ModelReplica
from wordfleet_client.training.batches import TokenStream, sample_messages
from wordfleet_client.training.local_training import LocalTraining, TrainingCursor
from wordfleet_client.training.trainer import Trainer


class FederatedClient:
    def __init__(
        self,
        setup: SetupRequest,
        dataset: LocalDataset,
        name: str,
        core_count: int,
        read_temperature: Callable[[], float | None] = lambda: None,
    ) -> None:
        self._config, self._dataset = setup.config, dataset
        self._replica = ModelReplica(setup)
        self._seed = [setup.config.seed, zlib.crc32(name.encode())]
        self._trainer = Trainer(
            setup.train_graph, setup.config, self._replica.model.frequencies, core_count
        )
        self._local_training = LocalTraining(self._trainer, setup.config, read_temperature)
        self._load_tokens()

    def train_round(self, request: TrainRequest) -> TrainResponse:
        deadline = time.monotonic() + request.train_limit_seconds
        self._replica.apply_sync(request)
        if self._revision != self._dataset.revision:
            self._load_tokens()
        return self._local_training.train_round(
            self._replica.model, self._cursor, request.round_number, deadline
        )

    def validate_model(self, request: ValidateRequest) -> MetricsResponse:
        self._replica.apply_sync(request)
        self._release_training_memory()
        create_graph = partial(self._replica.create_scoring_graph, request.encoded_offset)
        tokens = self._sample_validation_tokens(request.word_count)
        return MetricsResponse(metric_sums=score_tokens(create_graph, tokens))

    def finish_run(self, request: FinishRequest) -> MetricsResponse:
        self._release_training_memory()
        model = self._replica.load_final_weights(request.encoded_weights, request.round_number)
        if not request.should_score:
            return MetricsResponse(metric_sums=MetricSums())
        tokens = self._dataset.encode_split("test", model.vocabulary)
        create_graph = partial(self._replica.create_scoring_graph, None)
        return MetricsResponse(metric_sums=score_tokens(create_graph, tokens))

    def _release_training_memory(self) -> None:
        """The scoring graph would otherwise add to the training graphs' peak."""
        self._trainer.release_graphs()
        trim_heap()

    def _load_tokens(self) -> None:
        dataset, vocabulary, config = self._dataset, self._replica.model.vocabulary, self._config
        self._revision, removal_count = dataset.revision, dataset.removal_count
        tokens = dataset.encode_split("train", vocabulary)[: config.max_training_tokens or None]
        self._validation_tokens = dataset.encode_split("validation", vocabulary)
        validation_sample = None
        if config.validates_epochs:
            validation_sample = self._sample_validation_tokens(config.validation_words)
        self._cursor = TrainingCursor(
            TokenStream(tokens, self._seed),
            self._seed,
            validation_sample,
            is_stale=lambda: dataset.removal_count != removal_count,
        )

    def _sample_validation_tokens(self, word_count: int) -> TokenIds:
        return sample_messages(
            self._validation_tokens, word_count / max(1, self._dataset.words_by_split["validation"])
        )
