"""Extracting a run from a tar archive."""

import tarfile
from io import BytesIO
from pathlib import Path

import pytest

from wordfleet import WordfleetError
from wordfleet_deploy.run_archive import extract_run


def extract_files(output_directory, contents_by_name):
    buffer = BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in contents_by_name.items():
            header = tarfile.TarInfo(f"001/{name}")
            header.size = len(content)
            archive.addfile(header, BytesIO(content))
    buffer.seek(0)
    with tarfile.open(fileobj=buffer) as archive:
        extract_run(archive, "001", output_directory)


def list_paths(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*"))


def test_run_is_extracted_without_temporary_files(tmp_path):
    extract_files(tmp_path / "run", {"run.json": b"1", "report/a.png": b"", ".model.tmp": b""})
    assert list_paths(tmp_path) == ["run", "run/report", "run/report/a.png", "run/run.json"]


def test_output_directory_may_be_the_empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    extract_files(Path(), {"run.json": b"1"})
    assert list_paths(Path()) == ["run.json"]


def test_same_run_is_accepted_again_and_another_never_overwrites_it(tmp_path):
    for _ in range(2):
        extract_files(tmp_path / "run", {"run.json": b"1"})
    for output_directory in (tmp_path / "run", tmp_path / "run/run.json"):
        with pytest.raises(WordfleetError, match="does not contain run 001"):
            extract_files(output_directory, {"run.json": b"2"})
    assert list_paths(tmp_path) == ["run", "run/run.json"]
    assert (tmp_path / "run/run.json").read_bytes() == b"1"
