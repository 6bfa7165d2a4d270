"""Writing a run's directory, so that it can be used or resumed whenever the aggregator stops."""

import hashlib
import json
import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from wordfleet.errors import WordfleetError
from wordfleet.model.artifact import MODEL_FILE, Model
from wordfleet.model.ngram import NGRAM_FILE, NGramModel
from wordfleet.storage.files import (
    append_bytes,
    create_corrupt_file_error,
    write_atomically,
    write_json,
)
from wordfleet.storage.run_directory import (
    FORMAT_VERSION,
    RunDirectory,
    create_foreign_file_error,
)
from wordfleet.storage.run_schema import RoundRecord, RunMetadata
from wordfleet.storage.tensors import read_tensors, write_tensors
from wordfleet_server.training.early_stopping import EarlyStopping
from wordfleet_server.training.server_step import ServerState

log = logging.getLogger(__name__)
_CHECKPOINT_FORMAT_VERSION = 1
# Exists from the start of `initialize_run` until run.json is written.
_INITIALIZING_MARKER = ".beginning"
# A copy of the best model, whose vocabulary, graphs and weights are not in the checkpoint.
_MODEL_BACKUP_FILE = "checkpoint.model.safetensors"
_PACKAGES = ("wordfleet", "flwr", "tensorflow", "ai-edge-litert", "numpy", "wordfreq")
_VECTOR_NAMES = ("weights", "shared", "average")


@dataclass(frozen=True)
class Checkpoint:
    state: ServerState
    early_stopping: EarlyStopping
    record: RoundRecord


class RunWriter:
    """A new run writes nothing before `initialize_run`, so a failed start leaves no directory."""

    def __init__(self, path: Path, resume: bool) -> None:
        self.directory, self.is_resuming = RunDirectory(path), resume
        # Only a run that can replay its rounds exactly may skip checkpoints.
        self.checkpoint_interval_seconds = 0.0
        self._previous_file = self.directory.checkpoint_file.with_suffix(".previous.safetensors")
        self._lock = FileLock(path / ".lock", timeout=0, thread_local=False)
        self._executor = ThreadPoolExecutor(1)
        self._pending_write: Future[None] | None = None
        self._next_checkpoint_time, self._unsaved = 0.0, list[Checkpoint]()
        self._run_id: str | None = None

    def __enter__(self) -> Self:
        if not self.is_resuming:
            self._validate_directory_is_free()
            return self
        self._run_id = self.directory.read_metadata().get("run_id")
        self._acquire_lock()
        try:
            self._verify_checkpoints()
            self._recover_model()
        except BaseException:
            self._lock.release()
            raise
        self._remove_files(".tmp??????", ".*.*.[0-9]*", _INITIALIZING_MARKER)  # Left by a crash.
        return self

    def __exit__(self, *_: object) -> None:
        self._executor.shutdown()
        self._lock.release()

    def initialize_run(self, metadata: RunMetadata, model: Model | NGramModel) -> None:
        self._acquire_lock()
        self._validate_directory_is_free()
        # Derived from the inputs and not random, so that a seeded run is reproducible.
        inputs = json.dumps([metadata, model.vocabulary.spellings], sort_keys=True)
        self._run_id = hashlib.sha256(inputs.encode()).hexdigest()[:16]
        versions = {package: version(package) for package in _PACKAGES}
        write_atomically(self.directory.path / _INITIALIZING_MARKER, b"")
        try:
            self.save_model(model)
            metadata = metadata | {"versions": versions, "run_id": self._run_id}
            write_json(self.directory.metadata_file, FORMAT_VERSION, metadata)
        except BaseException:
            self._remove_files(self.directory.metadata_file.name, "*.safetensors")
            raise
        finally:
            self._remove_files(_INITIALIZING_MARKER)

    def save_model(self, model: Model | NGramModel) -> None:
        model = replace(model, run_id=self._run_id)
        model.save(self.directory.path)
        if isinstance(model, Model):
            model.save(self.directory.path, _MODEL_BACKUP_FILE)

    def update_metadata(self, **fields: Any) -> None:
        self.flush()
        metadata = self.directory.read_metadata() | fields
        write_json(self.directory.metadata_file, FORMAT_VERSION, metadata)

    def save_checkpoint(self, checkpoint: Checkpoint, best_model: Model | None) -> None:
        """Return at once, and write while the devices train the next round."""
        self._wait_for_write()
        if self._unsaved:
            append_bytes(self.directory.rounds_file, _encode_record(self._unsaved.pop().record))
        if best_model or time.monotonic() >= self._next_checkpoint_time:
            self._next_checkpoint_time = time.monotonic() + self.checkpoint_interval_seconds
            self._pending_write = self._executor.submit(self._write_round, checkpoint, best_model)
        else:
            self._unsaved.append(checkpoint)

    def flush(self) -> None:
        self._wait_for_write()
        if self._unsaved:
            self._write_round(self._unsaved.pop(), None)

    def restore_checkpoint(self) -> Checkpoint | None:
        """Return the last intact checkpoint, and truncate rounds.jsonl to end with its round."""
        latest_file, records = self.directory.checkpoint_file, self.directory.read_records()
        if not (records or latest_file.exists() or self._previous_file.exists()):
            return None
        try:
            checkpoint = _read_checkpoint(latest_file)
        except WordfleetError as error:
            try:
                checkpoint = _read_checkpoint(self._previous_file)
            except WordfleetError:
                raise error from None
            if latest_file.exists() or len(records) > checkpoint.state.round_number:
                log.warning(
                    "%s is damaged or missing. Resuming from %s, which holds round %d.",
                    *(latest_file, self._previous_file.name, checkpoint.state.round_number),
                )
            self._previous_file.replace(latest_file)
        records = [record for record in records if record["round"] < checkpoint.state.round_number]
        content = b"".join(map(_encode_record, [*records, checkpoint.record]))
        write_atomically(self.directory.rounds_file, content)
        return checkpoint

    def _verify_checkpoints(self) -> None:
        """Raise an error if an intact checkpoint belongs to another run."""
        for path in (self.directory.checkpoint_file, self._previous_file):
            try:
                attributes = read_tensors(path, _CHECKPOINT_FORMAT_VERSION)[1]
            except (WordfleetError, OSError):
                continue  # `restore_checkpoint` reports it.
            self.directory.verify_membership(path, attributes)
            # A record has its round's timings, so it tells apart even runs with the same inputs.
            record = attributes.get("record", {})
            records = self.directory.read_records()
            if any(other["round"] == record.get("round") and other != record for other in records):
                raise create_foreign_file_error(path)

    def _recover_model(self) -> None:
        """Restore a damaged or missing model from its backup. Another run's model is an error."""
        path = self.directory.path
        if (path / NGRAM_FILE).exists():
            NGramModel.load(path)
            return
        try:
            model = Model.load(path / MODEL_FILE)
        except WordfleetError:
            with suppress(WordfleetError):  # With no backup, the next reader reports the error.
                if (backup := Model.load(path / _MODEL_BACKUP_FILE)).run_id == self._run_id:
                    log.warning("%s is damaged or missing. Restoring it.", path / MODEL_FILE)
                    backup.save(path)
            return
        Model.load(path)  # Verifies that it belongs to this run.
        if not (path / _MODEL_BACKUP_FILE).exists():
            model.save(path, _MODEL_BACKUP_FILE)

    def _wait_for_write(self) -> None:
        if self._pending_write:
            self._pending_write.result()

    def _write_round(self, checkpoint: Checkpoint, best_model: Model | None) -> None:
        # In this order, no file refers to a round that the files before it lack.
        if best_model:
            self.save_model(best_model)
        arrays = {name: getattr(checkpoint.state, name) for name in _VECTOR_NAMES}
        attributes = {
            "record": checkpoint.record,
            "stopping": asdict(checkpoint.early_stopping),
            "run_id": self._run_id,
        }
        write_tensors(
            self.directory.checkpoint_file,
            _CHECKPOINT_FORMAT_VERSION,
            arrays | checkpoint.state.optimizer_state,
            attributes,
            self._previous_file,
        )
        append_bytes(self.directory.rounds_file, _encode_record(checkpoint.record))

    def _remove_files(self, *patterns: str) -> None:
        for pattern in patterns:
            for file in self.directory.path.glob(pattern):
                file.unlink()

    def _acquire_lock(self) -> None:
        try:
            self._lock.acquire()
        except Timeout:
            raise WordfleetError(
                f"Another wordfleet is training in {self.directory.path}. "
                "Wait for it to finish, or choose another --out."
            ) from None

    def _validate_directory_is_free(self) -> None:
        path = self.directory.path
        if self.directory.metadata_file.exists():
            raise WordfleetError(
                f"{path} already holds a run. Add --resume to continue it, or choose another --out."
            )
        if not is_directory_available(path):
            raise WordfleetError(
                f"{path} exists and is not an empty directory. Choose another --out."
            )


def is_directory_available(path: Path) -> bool:
    """Return whether a run may start in `path`. An interrupted initialization's model may stay."""
    names = [entry.name for entry in path.glob("*")]
    replaceable = (MODEL_FILE, _MODEL_BACKUP_FILE) if _INITIALIZING_MARKER in names else ()
    return not path.is_file() and all(name[0] == "." or name in replaceable for name in names)


def _read_checkpoint(path: Path) -> Checkpoint:
    if not path.exists():
        raise WordfleetError(
            f"{path} is missing, so the run can't be resumed. "
            "Restore it, or start a new run with another --out."
        )
    arrays, attributes = read_tensors(path, _CHECKPOINT_FORMAT_VERSION)
    try:
        weights, shared, average = (arrays.pop(name) for name in _VECTOR_NAMES)
        state = ServerState(attributes["record"]["round"], weights, shared, average, arrays)
        return Checkpoint(state, EarlyStopping(**attributes["stopping"]), attributes["record"])
    except KeyError as error:
        raise create_corrupt_file_error(path) from error


def _encode_record(record: RoundRecord) -> bytes:
    return json.dumps(record).encode() + b"\n"
