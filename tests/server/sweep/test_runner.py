import signal
import subprocess

import pytest

from tests.support import COMMAND, TINY_SETTINGS, run_wordfleet, wait_until, write_corpus
from wordfleet.model.artifact import Model
from wordfleet.storage.run_directory import RunDirectory

SETTING_ARGUMENTS = [
    f"--set={setting}" for setting in TINY_SETTINGS if not setting.startswith("rounds")
]


def test_sweep_resumes_mid_run_and_matches_a_standalone_run(corpus, tmp_path):
    output_directory, settings = (
        tmp_path / "sweep",
        [*SETTING_ARGUMENTS, "--set=patience=0", "--rounds=24"],
    )
    command = [
        "sweep",
        corpus,
        "--out",
        output_directory,
        *settings,
        "--set",
        "device_rate=0.001,3",
    ]
    with subprocess.Popen([*COMMAND, *command], stderr=subprocess.DEVNULL) as process:
        rounds_file = wait_until(
            lambda: next(output_directory.glob("device_rate=3.*/rounds.jsonl"), None)
        )
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    finished_run, interrupted_run = (
        RunDirectory(next(output_directory.glob(f"device_rate={rate}.*")))
        for rate in ("0.001", "3")
    )
    previous_records, metadata_mtime = (
        interrupted_run.read_records(),
        finished_run.metadata_file.stat().st_mtime_ns,
    )
    assert (rounds_file, 0 < len(previous_records) < 24) == (interrupted_run.rounds_file, True)

    result = run_wordfleet("sweep", "--out", output_directory, "--resume", "--json").json
    assert (result["cells"], result["finished"], result["failed"]) == (2, 2, {})
    assert [row["label"] for row in result["ranking"]] == ["device_rate=3", "device_rate=0.001"]
    assert finished_run.metadata_file.stat().st_mtime_ns == metadata_mtime
    # Equal timings show that the round wasn't repeated.
    assert interrupted_run.read_records()[0] == previous_records[0]
    assert "device_rate=0.001" in (output_directory / "report.html").read_text()

    run_wordfleet("simulate", corpus, "--out", tmp_path / "alone", *settings, "--set=device_rate=3")
    assert (
        Model.load(tmp_path / "alone").weights == Model.load(interrupted_run.path).weights
    ).all()


def test_sweep_continues_after_a_failed_run_and_rejects_a_changed_corpus(tmp_path):
    corpus = write_corpus(tmp_path / "chat.jsonl")
    command = [
        "sweep",
        corpus,
        "--out",
        tmp_path / "sweep",
        *SETTING_ARGUMENTS,
        "--rounds=1",
        "--json",
    ]
    result = run_wordfleet(*command, "--set", "min_devices=999,1", expected_status=1).json
    assert (list(result["failed"]), result["finished"]) == (["min_devices=999"], 1)

    write_corpus(corpus, seed=1)
    assert "The corpus differs" in run_wordfleet(*command, expected_status=1).json["error"]


def test_a_baseline_is_swept_and_ranked_without_rounds(corpus, tmp_path):
    options = ["--with=ngram", "--set=vocabulary=50,100", "--json"]
    ranking = run_wordfleet("sweep", corpus, "--out", tmp_path, *options).json["ranking"]
    assert [row["label"] for row in ranking] == ["vocabulary=100", "vocabulary=50"]
    assert ranking[0]["validation_top1"] > ranking[1]["validation_top1"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "hidden=8,16,0"], "hidden=0"),
        (["--recipe", "default,nothing"], "no recipe 'nothing'"),
        (["--devices", "2"], "only for --with emulate"),
        (["--init", "nowhere"], "no model in"),
        (["--set", "language=en,xx"], "language=xx"),
        (["--resume"], "no sweep in"),
    ],
)
def test_invalid_grid_is_rejected_before_any_run_starts(corpus, tmp_path, options, message):
    completed_process = run_wordfleet(
        "sweep", corpus, "--out", tmp_path / "sweep", *options, expected_status=1
    )
    assert message in completed_process.stderr
    assert not (tmp_path / "sweep").exists()


def test_unrelated_output_directory_is_rejected_and_unchanged(corpus, tmp_path):
    (tmp_path / "thesis.tex").touch()
    assert (
        "is not a sweep"
        in run_wordfleet("sweep", corpus, "--out", tmp_path, expected_status=1).stderr
    )
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]
