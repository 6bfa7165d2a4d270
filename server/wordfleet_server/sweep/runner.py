"""Runs a sweep. Its directory has the latest grid, and one run directory per grid point."""

import hashlib
import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from wordfleet import cli, readers
from wordfleet.cli.output import print_status
from wordfleet.errors import WordfleetError
from wordfleet.readers.directories import SWEEP_FILE
from wordfleet.storage.files import read_json, write_json
from wordfleet.storage.run_directory import RunDirectory
from wordfleet_server.report.csv_tables import CSV_HEADER_PREFIX
from wordfleet_server.run_options import get_command_arguments
from wordfleet_server.sweep.parameter_grid import GridPoint, ParameterGrid

_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Sweep:
    """A sweep over `grid`. If `corpus` is None, it uses the built-in corpus."""

    directory: Path
    corpus: Path | None
    grid: ParameterGrid

    @classmethod
    def load(cls, directory: Path) -> Self:
        if not (directory / SWEEP_FILE).is_file():
            raise WordfleetError(f"There is no sweep in {directory} to resume. Omit --resume.")
        stored = read_json(directory / SWEEP_FILE, _FORMAT_VERSION)
        return cls(
            directory,
            stored["corpus"] and Path(stored["corpus"]),
            ParameterGrid.from_json(stored["grid"]),
        )

    def initialize_directory(self) -> dict[Path, GridPoint]:
        """Validate the sweep, then write its file. Return the grid points by run directory."""
        points, digest = self.grid.expand_points(), self._compute_corpus_digest()
        if (self.directory / SWEEP_FILE).is_file():
            has_runs = any(
                self.directory.glob(f"*/{RunDirectory(self.directory).metadata_file.name}")
            )
            if (
                has_runs
                and read_json(self.directory / SWEEP_FILE, _FORMAT_VERSION)["digest"] != digest
            ):
                raise WordfleetError(
                    f"The corpus differs from that of {self.directory}. "
                    "Give the same corpus, or start a new sweep with another --out."
                )
        elif self.directory.is_file() or any(self.directory.glob("[!.]*")):
            raise WordfleetError(
                f"{self.directory} exists and is not a sweep or an empty "
                "directory. Choose another --out."
            )
        self.directory.mkdir(parents=True, exist_ok=True)
        corpus = self.corpus and str(self.corpus.resolve())
        metadata = {"corpus": corpus, "digest": digest, "grid": self.grid.resolve_paths().to_json()}
        write_json(self.directory / SWEEP_FILE, _FORMAT_VERSION, metadata)
        directories_by_key = {
            path.suffix[1:]: path for path in self.directory.iterdir() if path.is_dir()
        }
        return {
            directories_by_key.get(point.key, self.directory / point.directory_name): point
            for point in points
        }

    def train_points(
        self,
        points: dict[Path, GridPoint],
        extra_arguments: Sequence[str],
        errors_by_label: dict[str, str],
    ) -> None:
        """Train the unfinished `points`. Failures go into `errors_by_label`, and don't stop it."""
        unfinished_points = {path: point for path, point in points.items() if not is_finished(path)}
        print_status(f"{len(points) - len(unfinished_points)} of {len(points)} runs are done.")
        for run_number, (path, point) in enumerate(
            unfinished_points.items(), len(points) - len(unfinished_points) + 1
        ):
            print_status(f"Run {run_number} of {len(points)}: {point.label}")
            try:
                self._train_point(path, [*point.arguments, *extra_arguments])
            except WordfleetError as error:
                errors_by_label[point.label] = str(error)
                print_status(f"It failed: {error}")

    def _train_point(self, path: Path, options: Sequence[str]) -> None:
        """Train through the CLI, so that the run is identical to one started by hand."""
        command = get_command_arguments(self.grid.kind)
        command += [f"--out={path}", *options, *["--resume"] * has_started(path)]
        command += [str(self.corpus.absolute())] if self.corpus else []
        with redirect_stdout(io.StringIO()):
            exit_code = cli.run_command(command[0], command)
        if exit_code:  # An interrupt. All other failures raise an exception.
            raise KeyboardInterrupt

    def _compute_corpus_digest(self) -> str:
        digest = hashlib.sha256()
        for file in readers.list_corpus_files(self.corpus) if self.corpus else ():
            with file.open("rb") as content:
                is_report_csv = content.peek(len(CSV_HEADER_PREFIX)).startswith(CSV_HEADER_PREFIX)
                if not is_report_csv:
                    digest.update(hashlib.file_digest(content, "sha256").digest())
        return digest.hexdigest()


def has_started(run_directory: Path) -> bool:
    return RunDirectory(run_directory).metadata_file.is_file()


def is_finished(run_directory: Path) -> bool:
    return has_started(run_directory) and bool(
        RunDirectory(run_directory).read_metadata().get("result")
    )
