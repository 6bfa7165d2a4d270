"""End-to-end tests of `wordfleet emulate`, with real processes and sockets."""

import json
import os
import random
import shutil
import signal
import socket
import subprocess

import numpy as np
import psutil
import pytest

from tests.support import COMMAND, TINY_ARGUMENTS, generate_sentence, run_wordfleet, wait_until
from wordfleet.model.artifact import Model
from wordfleet.storage.run_directory import RunDirectory


def start_emulation(*arguments):
    command = [*COMMAND, "emulate", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return psutil.Popen(command, start_new_session=True, **pipes)


def wait_for_exit(processes):
    return not psutil.wait_procs(processes, timeout=20)[1]


def test_run_learns_and_writes_its_files(trained_run):
    run_path, result = trained_run
    # A perfect model of the generated text gets 69.7%.
    assert 0.66 < result["top1"] < 0.73
    assert result["split"] == "test"
    records = RunDirectory(run_path).read_records()
    assert [record["round"] for record in records] == list(range(1, result["rounds"] + 1))
    assert all(
        record["devices"] == 2 and record["seconds"] > 0 and not record["faults"]
        for record in records
    )
    model_bytes = Model.load(run_path).weights.nbytes
    assert 0 < records[2]["bytes_up"] < 2 * model_bytes / 6
    assert 0 < records[2]["bytes_down"] < 2 * model_bytes / 6
    best_record = min(
        (record for record in records if "top1" in record), key=lambda record: record["perplexity"]
    )
    assert best_record["round"] == result["best_round"] == Model.load(run_path).round_number
    page = (run_path / "report.html").read_text()
    assert "<svg" in page
    assert f"{result['top1']:.1%}" in page
    assert RunDirectory(run_path).read_metadata()["versions"]["flwr"]


def test_evaluate_agrees_with_the_devices(trained_run):
    run_path, result = trained_run
    scores = run_wordfleet("evaluate", run_path, "--json").json
    assert 0 < scores.pop("keystrokes_saved") < 1
    assert scores == pytest.approx({key: result[key] for key in scores})
    assert {"top1", "top3", "perplexity", "coverage", "split"} <= set(scores)


def test_evaluate_scores_all_of_another_corpus(trained_run, tmp_path):
    (tmp_path / "other.txt").write_text("The zebra.\nThe zebra.\n")
    scores = run_wordfleet("evaluate", trained_run[0], tmp_path / "other.txt", "--json").json
    assert (scores["split"], scores["words"], scores["top1"]) == ("all", 4, 0.5)


def test_a_run_can_be_moved_away_from_its_corpus(trained_run, tmp_path):
    copied_run = shutil.copytree(trained_run[0], tmp_path / "copy")
    metadata = json.loads((copied_run / "run.json").read_text())
    metadata["corpus"]["path"] = str(tmp_path / "gone.jsonl")
    (copied_run / "run.json").write_text(json.dumps(metadata))
    assert run_wordfleet("evaluate", copied_run, "--json").json["top1"] == trained_run[1]["top1"]
    assert (
        run_wordfleet("suggest", copied_run, "The sailor ran to the ").stdout.split()[0] == "harbor"
    )


def test_run_resumes_to_the_same_model_after_sigint_and_sigkill(corpus, tmp_path, monkeypatch):
    (temporary_directory := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary_directory))
    run_path, settings = tmp_path / "run", [*TINY_ARGUMENTS, "--rounds", 150, "--set", "patience=0"]
    run_wordfleet("emulate", corpus, "--devices", 2, "--out", tmp_path / "uninterrupted", *settings)

    first_process = start_emulation(corpus, "--devices", 2, "--out", run_path, *settings)
    wait_until(lambda: len(RunDirectory(run_path).read_records()) >= 5)
    devices = first_process.children()
    os.killpg(first_process.pid, signal.SIGINT)
    _, stderr = first_process.communicate()
    assert (first_process.returncode, len(devices)) == (130, 2)
    assert "--resume" in stderr
    assert "Traceback" not in stderr
    assert not any(device.is_running() for device in devices)
    assert not list(temporary_directory.iterdir())
    assert (run_path / "report.html").exists()
    assert len(run_wordfleet("suggest", run_path, "the ", "--json").json["suggestions"]) == 3

    completed_rounds = len(RunDirectory(run_path).read_records())
    second_process = start_emulation("--out", run_path, "--resume")
    wait_until(lambda: len(RunDirectory(run_path).read_records()) > completed_rounds)
    devices = second_process.children()
    second_process.kill()
    second_process.communicate()
    assert wait_for_exit(devices)
    wait_until(lambda: not list(temporary_directory.iterdir()), 20)
    assert len(RunDirectory(run_path).read_records()) < 150

    run_wordfleet("emulate", "--out", run_path, "--resume")
    assert [record["round"] for record in RunDirectory(run_path).read_records()] == list(
        range(1, 151)
    )
    assert np.array_equal(
        Model.load(run_path).weights, Model.load(tmp_path / "uninterrupted").weights
    )


def test_small_corpus_triggers_early_stopping(tmp_path):
    rng = random.Random(0)
    (tmp_path / "diary.txt").write_text("\n".join(generate_sentence(rng) for _ in range(150)))
    run_path = tmp_path / "run"
    options = ["--devices", 2, "--out", run_path, *TINY_ARGUMENTS, "--rounds", 2000, "--json"]
    result = run_wordfleet("emulate", tmp_path / "diary.txt", *options).json
    assert result["stopped"] == "no longer improving"
    assert result["best_round"] < result["rounds"] < 500

    # Raising --rounds resets early stopping. A different device count changes the validation
    # sample, which must not let a worse model replace the best one.
    resumed_process = run_wordfleet(
        "emulate", "--out", run_path, "--resume", "--devices", 1, "--rounds", 3000, "--json"
    )
    assert resumed_process.json["rounds"] > result["rounds"]
    assert resumed_process.json["devices"] == resumed_process.json["devices_tested"] == 1
    min_perplexity = min(
        record.get("perplexity", 99) for record in RunDirectory(run_path).read_records()
    )
    assert Model.load(run_path).validation_scores["perplexity"] == min_perplexity


def test_a_killed_device_rejoins_unless_it_is_killed_each_time(corpus, tmp_path):
    run_path = tmp_path / "run"
    process = start_emulation(
        corpus,
        "--devices",
        2,
        "--out",
        run_path,
        *TINY_ARGUMENTS,
        "--rounds",
        10**6,
        "--set",
        "patience=0",
    )
    read_records = RunDirectory(run_path).read_records
    wait_until(read_records)
    surviving_process, killed_process = process.children()
    killed_process.kill()
    wait_until(lambda: read_records()[-1]["devices"] == 1)
    wait_until(lambda: read_records()[-1]["devices"] == 2)
    seen_processes = {surviving_process, killed_process}
    for _ in range(3):
        (killed_process,) = wait_until(lambda: set(process.children()) - seen_processes)
        killed_process.kill()
        seen_processes.add(killed_process)
    _, stderr = process.communicate(timeout=60)
    assert process.returncode == 1
    assert "stopped: it was killed" in stderr.splitlines()[-1]


def run_expecting_error(*arguments):
    completed_process = run_wordfleet("emulate", *arguments, expected_status=1)
    assert "Traceback" not in completed_process.stderr
    assert not completed_process.stdout
    (line,) = (line for line in completed_process.stderr.splitlines() if line.startswith("Error: "))
    assert completed_process.stderr.endswith(line + "\n")
    return line


@pytest.mark.parametrize(
    ("text", "options", "expected_message"),
    [
        (None, [], "no file or directory"),
        ("\n \n", [], "no text in"),
        ("".join(f"just some words {n}\n" for n in range(30)), [], "too little text"),
        ("hello", ["--set", "hiden=3"], "Did you mean hidden"),
        ("hello", ["--set", "language=elvish"], "no public word list"),
        ("hello", ["--resume"], "omit --resume"),
    ],
)
def test_invalid_input_prints_one_error_line_and_creates_no_directory(
    tmp_path, text, options, expected_message
):
    if text is not None:
        (tmp_path / "in.txt").write_text(text)
    run_path = tmp_path / "run"
    assert expected_message in run_expecting_error(
        tmp_path / "in.txt", "--devices", 1, "--out", run_path, *options
    )
    assert not run_path.exists()


def test_port_in_use_is_reported(corpus, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        error_line = run_expecting_error(corpus, "--out", tmp_path / "run", "--port", port)
    assert f"Port {port} is in use. Choose another with --port" in error_line


def test_nothing_is_overwritten(trained_run, corpus, tmp_path):
    run_path = trained_run[0]
    original_files = {path: path.read_bytes() for path in run_path.iterdir()}
    assert "already holds a run" in run_expecting_error(corpus, "--out", run_path)
    assert "hidden cannot change" in run_expecting_error(
        "--out", run_path, "--resume", "--set", "hidden=9"
    )
    (other_corpus := tmp_path / "other.txt").write_text("one\ntwo\nthree\nfour\n")
    assert "corpus differs" in run_expecting_error(other_corpus, "--out", run_path, "--resume")
    assert "not an empty directory" in run_expecting_error(corpus, "--out", tmp_path)
    assert {path: path.read_bytes() for path in run_path.iterdir()} == original_files


def test_a_usage_error_is_one_line():
    assert (
        run_wordfleet("emulate", expected_status=2).stderr
        == "Error: Missing option '--out'. See --help.\n"
    )
