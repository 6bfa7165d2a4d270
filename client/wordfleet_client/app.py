"""A device as a Flower ClientApp, with one handler for each request type."""

import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np
from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp

from wordfleet.protocol.messages import (
    CoverageRequest,
    CoverageResponse,
    FinishRequest,
    Packet,
    Request,
    SetupRequest,
    TextSizeRequest,
    TextSizeResponse,
    TrainRequest,
    ValidateRequest,
    WordCountRequest,
    WordCountResponse,
    compress_bytes,
    decompress_bytes,
)
from wordfleet.protocol.model_lifecycle import DeviceStatusRequest, ModelOfferRequest
from wordfleet.protocol.secagg import SecAggRequest
from wordfleet.protocol.secagg_encoding import split_total
from wordfleet.readers import Selection
from wordfleet_client.client import FederatedClient
from wordfleet_client.data.dataset_loader import DatasetError, DatasetLoader
from wordfleet_client.data.deletion_tracker import DeletionTracker
from wordfleet_client.memory import trim_heap
from wordfleet_client.model_replica import OutOfSyncError
from wordfleet_client.models.model_selector import ModelSelector
from wordfleet_client.models.model_store import ModelStore
from wordfleet_client.privacy import PrivacyFilter
from wordfleet_client.status import StatusReporter

RequestT = TypeVar("RequestT", bound=Request)
_PHASE_BY_CATEGORY = {"query": "prepare", "train": "train", "evaluate": "evaluate"}


class DeviceApp:
    def __init__(
        self,
        name: str,
        text_path: Path,
        state_directory: Path,
        core_count: int,
        reporter: StatusReporter | None = None,
        selection: Selection | None = None,
        secure_only: bool = False,
    ) -> None:
        self._name = name
        self._core_count = core_count
        self._reporter = reporter or StatusReporter()
        cache_directory = state_directory / "cache"
        deletion_tracker = DeletionTracker(state_directory, cache_directory)
        self.dataset_loader = DatasetLoader(
            text_path, cache_directory, self._reporter.status, selection, deletion_tracker
        )
        self.model_selector = ModelSelector(
            ModelStore(state_directory), self.dataset_loader, deletion_tracker
        )
        self._client: FederatedClient | None = None
        self._privacy_filter = PrivacyFilter(secure_only)
        self.app = ClientApp()
        self._register_handler(TextSizeRequest, self._measure_text)
        self._register_handler(WordCountRequest, self._count_words)
        self._register_handler(CoverageRequest, self._measure_coverage)
        self._register_handler(SetupRequest, self._set_up_run)
        self._register_handler(TrainRequest, self._train_round)
        self._register_handler(ValidateRequest, self._validate_model)
        self._register_handler(FinishRequest, self._finish_run)
        self._register_handler(SecAggRequest, self._privacy_filter.handle_secagg_request)
        self._register_handler(DeviceStatusRequest, self._report_status)
        self._register_handler(ModelOfferRequest, self._evaluate_offer)

    def _measure_text(self, request: TextSizeRequest) -> Packet:
        self._privacy_filter.enforce_secure_only(request.is_secure)
        words_by_split = self.dataset_loader.refresh_dataset().words_by_split
        if request.is_secure:
            return self._privacy_filter.stage_word_counts(words_by_split, np.zeros(0, np.uint32))
        return TextSizeResponse(words_by_split=words_by_split)

    def _count_words(self, request: WordCountRequest) -> Packet:
        self._privacy_filter.enforce_secure_only(request.is_secure)
        dataset = self.dataset_loader.refresh_dataset()
        word_counts = dataset.get_word_counts(_iter_public_words(request))
        dataset.record_training_read()
        if request.is_secure:
            return self._privacy_filter.stage_word_counts(dataset.words_by_split, word_counts)
        casing_counts = dataset.get_casing_counts(_iter_public_words(request))
        return WordCountResponse(
            words_by_split=dataset.words_by_split,
            word_counts=compress_bytes(word_counts.tobytes()),
            casing_counts=compress_bytes(casing_counts.tobytes()),
        )

    def _measure_coverage(self, request: CoverageRequest) -> Packet:
        self._privacy_filter.enforce_secure_only(request.is_secure)
        dataset = self.dataset_loader.refresh_dataset()
        total = int(dataset.get_word_counts(request.words).sum())
        if request.is_secure:
            return self._privacy_filter.stage_word_counts(
                dataset.words_by_split, split_total(total)
            )
        return CoverageResponse(words_by_split=dataset.words_by_split, covered_word_count=total)

    def _set_up_run(self, request: SetupRequest) -> Packet:
        self._release_client()
        self._client = FederatedClient(
            self._privacy_filter.apply_setup(request),
            self.dataset_loader.get_dataset(),
            self._name,
            self._core_count,
            self._reporter.temperature_sensor.read_temperature,
        )
        trim_heap()
        self._reporter.reset_epoch_times()
        return Packet()

    def _train_round(self, request: TrainRequest) -> Packet:
        with suppress(DatasetError):  # The round continues with an empty dataset.
            self.dataset_loader.refresh_dataset()
        client = self._get_client()
        self._record_training_read()
        response = client.train_round(request)
        self._record_training_read()  # Text may have been added before the round read it.
        public_response = self._reporter.record_training(
            self._privacy_filter.redact_train_response(response)
        )
        if request.clipping_config:
            return self._privacy_filter.stage_update(
                response, request.clipping_config, public_response.telemetry
            )
        return public_response

    def _validate_model(self, request: ValidateRequest) -> Packet:
        response = self._get_client().validate_model(request)
        return self._privacy_filter.filter_metrics_response(response)

    def _finish_run(self, request: FinishRequest) -> Packet:
        request = self._privacy_filter.filter_finish_request(request)
        return self._privacy_filter.filter_metrics_response(self._get_client().finish_run(request))

    def _report_status(self, request: DeviceStatusRequest) -> Packet:
        if not request.is_training:
            self._release_client()
        return self.model_selector.report_status(request)

    def _evaluate_offer(self, request: ModelOfferRequest) -> Packet:
        self._release_client()
        try:
            return self.model_selector.evaluate_offer(request)
        finally:
            trim_heap()

    def _record_training_read(self) -> None:
        """Under `dp_epsilon` a deletion is not tracked, since reporting it would disclose it."""
        if not self._privacy_filter.uses_differential_privacy:
            self.dataset_loader.record_training_read()

    def _release_client(self) -> None:
        if self._client:
            self._client = None
            trim_heap()

    def _get_client(self) -> FederatedClient:
        if self._client is None:
            raise OutOfSyncError
        return self._client

    def _register_handler(
        self, request_type: type[RequestT], handler: Callable[[RequestT], Packet]
    ) -> None:
        category, *action = request_type.message_type.split(".")

        def handle_message(message: Message, _: Context) -> Message:
            self._reporter.enter_phase(_PHASE_BY_CATEGORY[category])
            response = handler(request_type.from_record(message.content.config_records["packet"]))
            content = RecordDict({"packet": ConfigRecord(response.to_record())})
            return Message(content, reply_to=message)

        getattr(self.app, category)(*action)(handle_message)


def _iter_public_words(request: WordCountRequest) -> Iterator[str]:
    content = io.BytesIO(decompress_bytes(request.compressed_public_words))
    return map(str.rstrip, io.TextIOWrapper(content, "utf-8"))
