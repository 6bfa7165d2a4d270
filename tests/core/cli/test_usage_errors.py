"""Tests of the error messages for invalid command lines."""

import json
import os
import shutil
import signal
import subprocess
from importlib.metadata import version
from subprocess import PIPE

import pytest

from tests.support import COMMAND, ROOT, run_wordfleet

STORED_DIRECTORY = ROOT / "tests" / "stored" / "0.1"


@pytest.mark.parametrize(
    ("arguments", "status", "expected_message"),
    [
        (["suggest", "see you ", "run"], 1, "Put run first."),
        (["evaluate", "text.jsonl", "ngram"], 1, "Put ngram first."),
        (["suggest", "text.jsonl", "see"], 1, "no model in text.jsonl."),
        (["suggest", "run/checkpoint.safetensors", "see"], 1, "no model in run/checkpoint"),
        (["suggest", "~nobody-here", "see"], 1, "no model in ~nobody-here."),
        (["suggest", "run", "see", "you"], 2, "(you). Quote a text"),
        (["inspect", "run/"], 1, "run is a run's output"),
        (["baseline"], 2, "central, local, ngram. See --help."),
    ],
)
def test_usage_error_is_reported(arguments, status, expected_message):
    assert (
        expected_message
        in run_wordfleet(*arguments, "--json", expected_status=status, cwd=STORED_DIRECTORY).json[
            "error"
        ]
    )


def test_tilde_is_expanded_and_unsupported_files_are_reported(tmp_path):
    (essays := tmp_path / "home" / "my essays").mkdir(parents=True)
    shutil.copy(STORED_DIRECTORY / "text.jsonl", essays)
    for name in ("a.rtf", "b.rtf", "c.pdf"):
        (essays / name).touch()
    process_options = {"cwd": tmp_path, "env": os.environ | {"HOME": str(essays.parent)}}
    completed_process = run_wordfleet(
        "baseline", "ngram", "~/my essays", "--out=~/run", **process_options
    )
    assert "other formats (.rtf: 2, .pdf: 1)" in completed_process.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
    stderr = run_wordfleet("inspect", "~/run", expected_status=1, **process_options).stderr
    assert f"{essays.parent / 'run'} is a run's output" in stderr


def test_interrupted_command_prints_one_json_object():
    command = [*COMMAND, "suggest", STORED_DIRECTORY / "run", "--json"]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE) as process:
        # This exceeds the pipe buffer, so it blocks until the process reads.
        process.stdin.write(b" " * (1 << 21))
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        stdout, _ = process.communicate()
    assert (process.returncode, list(json.loads(stdout))) == (130, ["error"])


@pytest.mark.parametrize("options", [[], ["--messages"]])
def test_broken_pipe_exits_silently(options):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    command = [*COMMAND, "inspect", STORED_DIRECTORY / "text.jsonl", *options]
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    completed_process = subprocess.run(
        command, stdout=write_descriptor, stderr=PIPE, env=environment, check=False
    )
    os.close(write_descriptor)
    assert (completed_process.returncode, completed_process.stderr) == (1, b"")


def test_version_option_prints_version():
    assert run_wordfleet("--version").stdout == f"wordfleet {version('wordfleet')}\n"
