"""Training and export with too little memory or disk, an unusable cache, or SIGKILL."""

import os
import subprocess

import psutil
import pytest

from tests.support import COMMAND, TINY_ARGUMENTS, run_wordfleet, skip_or_fail, wait_until


def train_central(corpus, output_directory, *options, expected_status=0, **environment):
    return run_wordfleet(
        *("baseline", "central", corpus, "--out", output_directory, "--rounds", 1),
        *(*TINY_ARGUMENTS, *options),
        expected_status=expected_status,
        env=os.environ | environment,
    )


@pytest.fixture
def mount_tmpfs(tmp_path):
    def mount_with_options(options):
        command = ["mount", "-t", "tmpfs", "-o", options, "tmpfs", mount_point]
        if subprocess.run(command, capture_output=True).returncode:
            skip_or_fail("mounting a tmpfs needs root")
        return str(mount_point)

    (mount_point := tmp_path / "mounted").mkdir()
    yield mount_with_options
    if mount_point.is_mount():
        subprocess.run(["umount", "--lazy", mount_point], check=True)


def test_model_too_large_for_memory_names_the_settings(corpus, tmp_path):
    settings = [f"--set={setting}" for setting in ("cell=lstm", "hidden=4096", "layers=8")]
    command = [*COMMAND, "baseline", "central", corpus, "--out", tmp_path / "run"]
    completed_process = subprocess.run(
        ["sh", "-c", 'ulimit -v 4000000; exec "$@"', "sh", *command, *TINY_ARGUMENTS, *settings],
        capture_output=True,
        text=True,
    )
    assert completed_process.returncode == 1
    assert "Out of memory. Lower hidden" in completed_process.stderr
    assert "Traceback" not in completed_process.stderr


def test_read_only_cache_does_not_stop_training(corpus, tmp_path, mount_tmpfs):
    train_central(corpus, tmp_path / "run", XDG_CACHE_HOME=mount_tmpfs("ro"))
    assert (tmp_path / "run" / "model.safetensors").exists()


def test_full_temporary_directory_is_named(corpus, tmp_path, mount_tmpfs):
    directory = mount_tmpfs("size=16k")
    stderr = train_central(corpus, tmp_path / "run", expected_status=1, TMPDIR=directory).stderr
    assert directory in stderr
    assert "TMPDIR" in stderr


def test_killed_export_leaves_no_process_or_copy(trained_run, tmp_path):
    (temporary_directory := tmp_path / "temporary").mkdir()
    command = [*COMMAND, "export", trained_run[0], "--out", tmp_path / "export"]
    with psutil.Popen(command, env=os.environ | {"TMPDIR": str(temporary_directory)}) as process:
        children = wait_until(
            lambda: [child for child in process.children() if "python" in child.name()]
        )
        assert list(temporary_directory.rglob("model.safetensors"))
        process.kill()
    wait_until(lambda: not list(temporary_directory.iterdir()), 30)
    wait_until(lambda: all(map(has_exited, children)), 30)


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
