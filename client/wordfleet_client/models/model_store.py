"""A device's shared model: a run's model in its state directory, or else the base model."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from wordfleet import base_model
from wordfleet.errors import WordfleetError
from wordfleet.model.artifact import MODEL_FILE, Model
from wordfleet.protocol.model_lifecycle import UNKNOWN_RUN, DeletionCounter
from wordfleet.storage import files
from wordfleet_client.memory import trim_heap

log = logging.getLogger(__name__)
_RECORD_FILE, _FORMAT_VERSION = "model.json", 1
_CANDIDATE_FILE = "candidate.safetensors"


class ModelRecord(BaseModel):
    """The origin of the model in use. `deletion_count` and `generation` are from its offer.

    If `is_private`, its run had `dp_epsilon`. If `is_withheld`, the last offered model's run had,
    so `model_name` must not leave the device.
    """

    model_config = ConfigDict(frozen=True)

    model_name: str = base_model.BUILT_IN
    deletion_count: int = 0
    generation: int = 0
    is_private: bool = False
    is_withheld: bool = False
    is_compared_with_base: bool = True
    evaluated_run_keys: list[str] = []

    def is_revoked(self, counter: DeletionCounter | None, generation: int | None) -> bool:
        """Either argument may be None, if it is not known."""
        if self.model_name == base_model.BUILT_IN or self.is_private:
            return False
        has_local_deletion = counter is not None and counter.count != self.deletion_count
        return has_local_deletion or generation not in (None, self.generation)


class ModelStore:
    """Thread-safe. For the base model, `model.safetensors` is a symbolic link to the package's."""

    def __init__(self, state_directory: Path) -> None:
        self._directory, self._model_path = state_directory, state_directory / MODEL_FILE
        self.lock = threading.RLock()
        self._model: Model | None = None
        self.record = self._read_record()
        with suppress(OSError):  # An unwritable directory is reported when a model is offered.
            for pattern in (f"*{_CANDIDATE_FILE}*", f".{MODEL_FILE}.*"):  # Left by a crash.
                for path in state_directory.glob(pattern):
                    path.unlink()
            if self.record.model_name == base_model.BUILT_IN:
                self._link_base_model()

    def get_model(self) -> Model:
        """Return the one loaded copy of the model. A damaged model is replaced by the base."""
        with self.lock:
            if not self._model and self.record.model_name != base_model.BUILT_IN:
                try:
                    self._model = Model.load(self._model_path)
                except (WordfleetError, OSError):
                    log.error("%s is damaged. Using the base model.", self._model_path)
                    self.record = self.record.model_copy(update={"evaluated_run_keys": []})
                    self.revert_to_base()
            if not self._model:
                self._model = Model.load(base_model.DIRECTORY)
                trim_heap()
            return self._model

    def update_record(self, **fields: object) -> None:
        with self.lock:
            self.record = self.record.model_copy(update=fields)
            path = self._directory / _RECORD_FILE
            files.write_json(path, _FORMAT_VERSION, self.record.model_dump())

    def revert_to_base(self) -> None:
        """Delete the stored model. The change takes effect even if the disk is full."""
        with self.lock:
            self._model = None
            try:
                with suppress(OSError):
                    self._link_base_model()
                self.update_record(
                    model_name=base_model.BUILT_IN, is_private=False, is_compared_with_base=True
                )
            except WordfleetError as error:
                log.error("%s", error)

    @contextmanager
    def stage_candidate(self, content: bytes) -> Iterator[Model]:
        """Yield the model whose file has `content`. Unless it is installed, the file is deleted."""
        path = self._directory / _CANDIDATE_FILE
        try:
            files.write_atomically(path, content, 0o600)
            trim_heap()  # Receiving `content` left several copies of it in the heap.
            model = Model.load(path)
            trim_heap()
            yield model
        finally:
            path.unlink(missing_ok=True)

    def install_candidate(self, model: Model, **record_fields: object) -> None:
        """After a crash between the two writes, the run is not recorded, so it is offered again."""
        with self.lock:
            try:
                (self._directory / _CANDIDATE_FILE).replace(self._model_path)
            except OSError as error:
                raise WordfleetError(
                    f"Can't write {self._model_path}: {error.strerror}. Check its permissions."
                ) from error
            self._model = model
            self.update_record(is_compared_with_base=True, **record_fields)

    def _read_record(self) -> ModelRecord:
        path = self._directory / _RECORD_FILE
        try:
            has_stored_model = self._model_path.is_file() and not self._model_path.is_symlink()
            if not path.exists():
                # Version 0.1 stored a model with no record.
                old_record = ModelRecord(model_name=UNKNOWN_RUN, is_compared_with_base=False)
                return old_record if has_stored_model else ModelRecord()
            record = ModelRecord(**files.read_json(path, _FORMAT_VERSION))
        except (WordfleetError, OSError, ValueError):
            log.error("Cannot read %s. Using the base model.", path)
            return ModelRecord()
        if has_stored_model or record.model_name == base_model.BUILT_IN:
            return record
        return ModelRecord(is_withheld=record.is_withheld)

    def _link_base_model(self) -> None:
        self._model_path.unlink(missing_ok=True)
        self._model_path.symlink_to(base_model.DIRECTORY / MODEL_FILE)
