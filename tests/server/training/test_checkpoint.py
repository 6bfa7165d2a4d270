"""A run directory after file corruption, a full disk or a killed process."""

import os
import resource
import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import ROOT
from wordfleet.data.vocabulary import Vocabulary
from wordfleet.errors import WordfleetError
from wordfleet.model.artifact import Model
from wordfleet.storage.tensors import read_tensors, write_tensors
from wordfleet_server.training.checkpoint import Checkpoint, RunWriter
from wordfleet_server.training.early_stopping import EarlyStopping
from wordfleet_server.training.server_step import ServerState

MODEL = Model(Vocabulary(["a"]), {"w": (999,)}, {}, np.ones(25, "f4"), np.zeros(999, "f4"))


def train_rounds(path, rounds):
    """Train up to `rounds`. Return the resumed round, after checking that its files agree."""
    with RunWriter(path, resume=(path / "run.json").exists()) as writer:
        if not writer.is_resuming:
            writer.initialize_run({}, MODEL)
        resumed_round = (
            checkpoint.state.round_number if (checkpoint := writer.restore_checkpoint()) else 0
        )
        assert [record["round"] for record in writer.directory.read_records()] == [
            *range(1, resumed_round + 1)
        ]
        assert (
            not checkpoint
            or checkpoint.state.optimizer_state["momentum"][0]
            == checkpoint.state.weights[0]
            == resumed_round
        )
        for round_number in range(resumed_round + 1, rounds + 1):
            vector = np.full(999, round_number, "f4")
            state = ServerState(round_number, vector, vector, vector, {"momentum": vector})
            writer.save_checkpoint(
                Checkpoint(state, EarlyStopping(), {"round": round_number}), MODEL
            )
        writer.flush()
    return resumed_round


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[-100] ^= 1
    path.write_bytes(content)


@given(st.integers(0, 10**6))
def test_no_flipped_bit_changes_a_file_unnoticed(tmp_path_factory, bit):
    path, attributes = tmp_path_factory.getbasetemp() / "flipped", {"round": 3}
    write_tensors(path, 1, {"a": (values := np.arange(30, dtype="f4"))}, attributes)
    content = bytearray(path.read_bytes())
    content[bit // 8 % len(content)] ^= 1 << bit % 8
    path.write_bytes(content)
    try:
        arrays, read_attributes = read_tensors(path, 1)
    except WordfleetError as error:
        assert "is damaged" in str(error)  # noqa: PT017
    else:
        assert (arrays["a"].tobytes(), read_attributes) == (values.tobytes(), attributes)


@pytest.mark.parametrize("corrupt_file", [flip_bit, lambda path: os.truncate(path, 500), os.unlink])
def test_corrupt_checkpoint_is_logged_and_previous_one_is_used(tmp_path, caplog, corrupt_file):
    train_rounds(tmp_path, 5)
    corrupt_file(tmp_path / "checkpoint.safetensors")
    assert train_rounds(tmp_path, 6) == 4
    assert "checkpoint.safetensors is damaged or missing" in caplog.text
    assert train_rounds(tmp_path, 6) == 6


def test_no_file_changes_if_both_checkpoints_are_corrupt(tmp_path):
    train_rounds(tmp_path, 5)
    for path in tmp_path.glob("checkpoint*"):
        flip_bit(path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(WordfleetError, match=r"checkpoint\.safetensors is damaged"):
        train_rounds(tmp_path, 6)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@contextmanager
def limit_file_size(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("size", [10, 2000, 10_000])
@pytest.mark.parametrize("rounds", [0, 3])
def test_full_disk_is_reported_and_last_round_is_preserved(tmp_path, size, rounds):
    if rounds:
        train_rounds(tmp_path, rounds)
    with pytest.raises(WordfleetError, match=r"Can't write .* space"), limit_file_size(size):
        train_rounds(tmp_path, 5)
    assert not [path for path in tmp_path.glob(".*") if path.name != ".lock"]
    assert train_rounds(tmp_path, 5) == rounds


def kill_at_each_step(directory):
    """For each file operation of two rounds, leave the run of a process killed just before it."""
    for last_step in range(1, 1000):
        if not os.fork():
            steps = iter(range(1, 1000))

            def exit_at_last_step(event, _, steps=steps, last_step=last_step):
                if event in ("open", "os.rename", "os.remove") and next(steps) == last_step:
                    os._exit(1)

            sys.addaudithook(exit_at_last_step)
            train_rounds(directory / str(last_step), 2)
            os._exit(0)
        if not os.wait()[1]:
            return


def test_run_killed_at_any_step_resumes_from_last_finished_round(tmp_path):
    code = f"import pathlib, {__name__} as t; t.kill_at_each_step(pathlib.Path({str(tmp_path)!r}))"
    path = os.pathsep.join(sys.path)
    subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, env=os.environ | {"PYTHONPATH": path}, check=True
    )
    resumed_from = set()
    for run_directory in tmp_path.iterdir():
        record_count = (
            len(log_path.read_text().splitlines())
            if (log_path := run_directory / "rounds.jsonl").exists()
            else 0
        )
        resumed_from.add(resumed_round := train_rounds(run_directory, 3))
        assert resumed_round in (record_count, record_count + 1)
        assert train_rounds(run_directory, 3) == 3
        assert not [path for path in run_directory.glob(".*") if path.name != ".lock"]
        shutil.rmtree(run_directory)
    assert resumed_from == {0, 1, 2}
