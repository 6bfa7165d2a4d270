"""Decides which shared model a device uses, and reports that to the aggregator."""

import logging
import threading

from wordfleet import base_model
from wordfleet.model.artifact import Model
from wordfleet.protocol.model_lifecycle import (
    MAX_EVALUATED_RUNS,
    WITHHELD,
    Decision,
    DeviceStatusRequest,
    DeviceStatusResponse,
    ModelOfferRequest,
    ModelOfferResponse,
)
from wordfleet_client.data.dataset_loader import DatasetError, DatasetLoader
from wordfleet_client.data.deletion_tracker import DeletionTracker
from wordfleet_client.models.held_out_score import compare_models
from wordfleet_client.models.model_store import ModelStore

log = logging.getLogger(__name__)
# A model is for another language if under this fraction of its commonest words are the base's.
_MIN_SHARED_WORD_FRACTION, _COMMON_WORD_COUNT = 0.8, 200


class ModelSelector:
    """Thread-safe."""

    def __init__(
        self, store: ModelStore, dataset_loader: DatasetLoader, deletion_tracker: DeletionTracker
    ) -> None:
        self._store, self._dataset_loader = store, dataset_loader
        self._deletion_tracker = deletion_tracker
        self._comparison_lock = threading.Lock()

    def get_model(self) -> Model:
        self.revert_if_revoked()
        return self._store.get_model()

    def revert_if_revoked(self, generation: int | None = None) -> None:
        """Fall back to the base model after a deletion on this device or, by `generation`, any."""
        with self._store.lock:
            if self._store.record.is_revoked(self._deletion_tracker.counter, generation):
                log.info("Text that a run had read was deleted. Using the base model.")
                self._store.revert_to_base()

    def compare_with_base(self) -> None:
        """Replace a model that version 0.1 stored, if it is no better than the base model."""
        with self._comparison_lock:
            if self._store.record.is_compared_with_base:
                return
            try:
                dataset = self._dataset_loader.get_dataset()
            except DatasetError:
                return
            stored_model, base = self.get_model(), Model.load(base_model.DIRECTORY)
            gain = compare_models(stored_model, base, dataset)
            if _is_other_language(stored_model, base) if gain is None else gain > 0:
                self._store.update_record(is_compared_with_base=True)
            else:
                self._store.revert_to_base()

    def report_status(self, request: DeviceStatusRequest) -> DeviceStatusResponse:
        self.revert_if_revoked(request.generation)
        record = self._store.record
        return DeviceStatusResponse(
            model_name=WITHHELD if request.is_private or record.is_withheld else record.model_name,
            evaluated_run_keys=record.evaluated_run_keys,
            deletion_counter=None if request.is_private else self._deletion_tracker.counter,
        )

    def evaluate_offer(self, request: ModelOfferRequest) -> ModelOfferResponse:
        self.revert_if_revoked(request.generation)
        self.compare_with_base()
        with self._comparison_lock:
            decision = self._select_model(request)
        if request.is_private:
            return ModelOfferResponse(decision="withheld", model_name=WITHHELD)
        return ModelOfferResponse(decision=decision, model_name=self._store.record.model_name)

    def _select_model(self, request: ModelOfferRequest) -> Decision:
        store = self._store
        with store.stage_candidate(request.model_file) as candidate:
            current_model = self.get_model()
            try:
                gain = compare_models(candidate, current_model, self._dataset_loader.get_dataset())
            except DatasetError:
                gain = None
            if gain is None:
                is_accepted = request.is_endorsed or (
                    store.record.model_name == base_model.BUILT_IN
                    and _is_other_language(candidate, current_model)
                )
            else:
                is_accepted = gain >= 0
            counter = self._deletion_tracker.counter
            has_unreported_deletion = (
                counter and counter.count and counter != request.deletion_counter
            )
            if has_unreported_deletion and not request.is_private:
                return "unscored"
            run_keys = store.record.evaluated_run_keys
            if is_accepted or gain is not None or request.is_private:
                run_keys = [*run_keys, request.run_key][-MAX_EVALUATED_RUNS:]
            fields = {"evaluated_run_keys": run_keys, "is_withheld": request.is_private}
            if is_accepted:
                store.install_candidate(
                    candidate,
                    model_name=request.run_name,
                    deletion_count=counter.count if counter else 0,
                    generation=request.generation,
                    is_private=request.is_private,
                    **fields,
                )
            else:
                store.update_record(**fields)
        if not request.is_private:  # `fleet logs` copies the log off the device.
            verb = "Using" if is_accepted else "Not using"
            cause = "there is too little text" if gain is None else f"{gain:+.3f} nats per word"
            log.info("%s run %s's model. Held-back score: %s.", verb, request.run_name, cause)
        return "unscored" if gain is None else "accepted" if is_accepted else "rejected"


def _is_other_language(model: Model, base: Model) -> bool:
    common_words = set(model.vocabulary.words[:_COMMON_WORD_COUNT])
    shared_words = common_words.intersection(base.vocabulary.words)
    return len(shared_words) < _MIN_SHARED_WORD_FRACTION * len(common_words)
