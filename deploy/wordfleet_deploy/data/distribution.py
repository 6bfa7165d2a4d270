"""Preparing the text that is sent to each Pi: its upload, or its partition of a corpus."""

import shutil
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from wordfleet import readers
from wordfleet.cli.options import build_corpus_selection
from wordfleet.data import partitioning
from wordfleet_deploy.config import BUILT_IN, FleetFile, Machine
from wordfleet_deploy.data.uploads import filter_upload
from wordfleet_deploy.remote.file_transfer import hash_files
from wordfleet_deploy.state import DeployState

# Increment it when the readers exclude more text, so that existing partitions are rebuilt.
_READER_VERSION = 2


class TextDistributor:
    def __init__(self, fleet_file: FleetFile, state: DeployState) -> None:
        self._partition_method = fleet_file.settings.deal
        self._partitions_directory = state.directory / "shares"
        self._state, self._uploads_directory = state, state.directory / "uploads"
        self._uploads: dict[tuple[Path, readers.Selection], dict[str, Path]] = {}
        self._partitioned_pis = [pi for pi in fleet_file.pis if pi.uses_partition]
        settings = fleet_file.settings
        self._selection = build_corpus_selection(
            settings.owner, settings.author_column, settings.text_column
        )
        self._corpus_path = fleet_file.corpus_path

    @cached_property
    def partition_digest(self) -> str:
        """A digest that changes whenever any Pi's partition would."""
        if not self._partitioned_pis:
            return ""
        corpus_digest = (
            f"{hash_files(_list_corpus_files(self._corpus_path))} {_READER_VERSION}"
            if self._corpus_path
            else BUILT_IN
        )
        pi_names = [pi.name for pi in self._partitioned_pis]
        inputs = f"{corpus_digest} {self._partition_method} {self._selection} {pi_names}"
        return hash_files({"deal": inputs.encode()})

    def partition_corpus(self) -> None:
        if not self._partitioned_pis:
            shutil.rmtree(self._partitions_directory, ignore_errors=True)
        elif not (self._partitions_directory / self.partition_digest).exists():
            shutil.rmtree(self._partitions_directory, ignore_errors=True)
            temporary_directory = self._partitions_directory / "incomplete"
            output_directories = [
                temporary_directory / str(index) for index in range(len(self._partitioned_pis))
            ]
            partitioning.partition_corpus(
                self._corpus_path,
                output_directories,
                self._partition_method == "most-prolific",
                self._selection,
            )
            temporary_directory.rename(self._partitions_directory / self.partition_digest)

    def record_deployed_partitions(self, deployed_names: Collection[str]) -> tuple[str, list[str]]:
        """Return an ID of the fleet's partitioned text, and the Pis whose partition is stale."""
        pi_names = [pi.name for pi in self._partitioned_pis]
        digests_by_name = self._state.record_partitions(
            {name: self.partition_digest for name in pi_names if name in deployed_names}
        )
        stale_names = [
            name
            for name in pi_names
            if digests_by_name.get(name, self.partition_digest) != self.partition_digest
        ]
        # A removed Pi still counts, so that removing one starts no new run.
        participant_names = [
            name
            for name in pi_names
            if name in digests_by_name or name in self._state.read_removed_names()
        ]
        return f"{self.partition_digest} {participant_names}", stale_names

    def list_upload_files(self, pi: Machine) -> dict[str, Path]:
        """Return local files by their names on `pi`. It is empty for a Pi with its own text."""
        if pi in self._partitioned_pis:
            return _list_corpus_files(
                self._partitions_directory
                / self.partition_digest
                / str(self._partitioned_pis.index(pi))
            )
        if not pi.upload:
            return {}
        if (key := (pi.upload, pi.selection)) not in self._uploads:
            if not self._uploads:
                self.delete_uploads()  # A killed deploy may have left some.
            output_directory = self._uploads_directory / str(len(self._uploads))
            self._uploads[key] = filter_upload(*key, output_directory)
        return self._uploads[key]

    def delete_uploads(self) -> None:
        """Delete the filtered copies on this machine."""
        shutil.rmtree(self._uploads_directory, ignore_errors=True)
        self._uploads.clear()


def _list_corpus_files(source: Path) -> dict[str, Path]:
    """Return only the files that a Pi would read, so that no other file is uploaded."""
    root = source if source.is_dir() else source.parent
    return {path.relative_to(root).as_posix(): path for path in readers.list_corpus_files(source)}
