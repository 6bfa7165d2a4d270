"""A run's directory accepts only its own files, and recovers a damaged model."""

import shutil

import pytest

from tests.support import ROOT, TINY_ARGUMENTS, run_wordfleet
from wordfleet import Predictor, WordfleetError
from wordfleet.model.artifact import Model
from wordfleet_server.training.checkpoint import RunWriter


@pytest.fixture(scope="module")
def seeded_runs(tmp_path_factory, corpus):
    """Two runs that differ only in their seed."""
    directories = [tmp_path_factory.mktemp("seeded") / "run" for _ in range(2)]
    for seed, directory in enumerate(directories):
        options = ["--out", directory, "--seed", seed, "--rounds", 4]
        run_wordfleet("baseline", "central", corpus, *TINY_ARGUMENTS, *options)
    return directories


@pytest.fixture
def run_directory(seeded_runs, tmp_path):
    return shutil.copytree(seeded_runs[0], tmp_path / "run")


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("[!.]*")}


def resume_run(directory, expected_status=0):
    arguments = ["baseline", "central", "--out", directory, "--resume"]
    return run_wordfleet(*arguments, expected_status=expected_status)


@pytest.mark.parametrize("file_name", ["model.safetensors", "checkpoint.safetensors"])
def test_resume_rejects_another_runs_file_and_writes_nothing(seeded_runs, run_directory, file_name):
    shutil.copy(seeded_runs[1] / file_name, run_directory)
    expected = read_files(run_directory)
    assert f"{file_name} belongs to another run" in resume_run(run_directory, 1).stderr
    assert read_files(run_directory) == expected


def test_predictor_rejects_another_runs_model(seeded_runs, run_directory):
    shutil.copy(seeded_runs[1] / "model.safetensors", run_directory)
    with pytest.raises(WordfleetError, match="belongs to another run"):
        Predictor.load(run_directory)


@pytest.mark.parametrize("is_missing", [False, True])
def test_resume_restores_a_damaged_model(seeded_runs, run_directory, is_missing):
    (run_directory / "model.safetensors").write_bytes(b"truncated")
    if is_missing:
        (run_directory / "model.safetensors").unlink()
    resume_run(run_directory)
    assert (Model.load(run_directory).weights == Model.load(seeded_runs[0]).weights).all()


@pytest.mark.parametrize("file_name", ["model.safetensors", "checkpoint.safetensors"])
def test_run_without_an_id_rejects_another_such_runs_file(tmp_path, file_name):
    stored_directory = ROOT / "tests/stored/0.1"
    directory = shutil.copytree(stored_directory / "run", tmp_path / "run")
    shutil.copy(min((stored_directory / "scenarios").rglob(file_name)), directory)
    with pytest.raises(WordfleetError, match="another run"), RunWriter(directory, resume=True):
        pass
