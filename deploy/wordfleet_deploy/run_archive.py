"""Extracting a run from a tar archive, for `fleet model` and `compose model`."""

import tarfile
import tempfile
from pathlib import Path, PurePosixPath

from wordfleet.errors import WordfleetError
from wordfleet.storage.run_directory import RunDirectory


def extract_run(archive: tarfile.TarFile, run_name: str, output_directory: Path) -> None:
    """Extract the directory `run_name` of `archive` as `output_directory`.

    `output_directory` must be absent or empty. If it already contains this run, it is unchanged.
    """
    is_empty = output_directory.is_dir() and not any(output_directory.iterdir())
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output_directory.parent) as temporary_directory:
        archive.extractall(temporary_directory, filter(_is_run_file, archive), filter="data")
        extracted_directory = Path(temporary_directory, run_name)
        if not output_directory.exists():
            extracted_directory.rename(output_directory)
        elif is_empty:
            # Keep the directory itself, which may be the working directory.
            for path in extracted_directory.iterdir():
                path.rename(output_directory / path.name)
        elif _read_metadata_bytes(output_directory) != _read_metadata_bytes(extracted_directory):
            raise WordfleetError(
                f"{output_directory} exists and does not contain run {run_name}. "
                "Choose another output directory."
            )


def _is_run_file(member: tarfile.TarInfo) -> bool:
    """Exclude links, and the hidden temporary files of atomic writes in progress."""
    return member.isfile() and not PurePosixPath(member.name).name.startswith(".")


def _read_metadata_bytes(directory: Path) -> bytes | None:
    path = RunDirectory(directory).metadata_file
    return path.read_bytes() if path.is_file() else None
