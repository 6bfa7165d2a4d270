"""Tests of the command table and of the errors that `main` reports."""

import json
import subprocess
import sys
from importlib.metadata import PathDistribution

import pytest

from wordfleet import cli
from wordfleet.errors import create_missing_extra_error

HEAVY_MODULES = {"tensorflow", "flwr", "numpy", "ai_edge_litert", "matplotlib", "fabric", "docker"}


@pytest.mark.parametrize("command", [None, *cli.COMMANDS])
def test_help_imports_no_heavy_module_and_no_other_command(command):
    arguments = [sys.executable, "-v", "-m", "wordfleet", *filter(None, [command]), "--help"]
    completed_process = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported_modules = {
        line.split("'")[1]
        for line in completed_process.stderr.splitlines()
        if line[:8] == "import '"
    }
    assert not imported_modules & HEAVY_MODULES
    if command:
        assert cli.COMMANDS[command].module in imported_modules
    else:
        assert not imported_modules & {spec.module for spec in cli.COMMANDS.values()}
        assert all(name in completed_process.stdout for name in cli.COMMANDS)


@pytest.mark.parametrize(
    ("installer", "origin", "expected_suffix"),
    [
        ("pip", {"url": "file:///a.whl"}, "-m pip install 'wordfleet[ray] @ file:///a.whl'"),
        (
            "pip",
            {"url": "file:///repo", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "install 'wordfleet[ray] @ git+file:///repo@abc'",
        ),
        (
            "uv",
            {"url": "file:///repo", "dir_info": {"editable": True}},
            f"uv pip install --python {sys.executable} -e 'wordfleet[ray] @ file:///repo'",
        ),
    ],
)
def test_missing_extra_error_uses_original_install_source(
    installer, origin, expected_suffix, tmp_path, monkeypatch
):
    (tmp_path / "INSTALLER").write_text(f"{installer}\n")
    (tmp_path / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.setattr("importlib.metadata.distribution", lambda _: PathDistribution(tmp_path))
    assert str(create_missing_extra_error("It", "ray")).endswith(expected_suffix)


@pytest.mark.parametrize(
    ("error", "expected"),
    [("MemoryError()", "Out of memory"), ("OSError(28, None)", "Free some disk space")],
)
def test_exhausted_resources_give_a_one_line_error(error, expected):
    program = f"from wordfleet import cli\ndef run(*_): raise {error}\n"
    program += "cli.run_command = run\ncli.main()"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, check=False)
    (line,) = result.stderr.decode().splitlines()
    assert result.returncode == 1
    assert expected in line


def test_log_records_and_their_tracebacks_are_escaped():
    program = (
        "import logging, wordfleet.log_escaping as escaping; escaping.install_log_escaping();"
        r"logging.error('%s', 'a\n\x1b', exc_info=ValueError('b\x07\nc'))"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    expected = [r"ERROR:root:a\n\x1b", r"  ValueError: b\x07", "  c"]
    assert result.stderr.decode().splitlines() == expected
