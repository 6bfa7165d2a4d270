"""Checks that the headline benchmark runs. `make acceptance` checks its results."""

import json
import subprocess
import sys

from tests.support import ROOT


def test_wordfleet_and_tuned_peer_reach_the_target_accuracy(corpus, tmp_path):
    command = [sys.executable, "-m", "benchmarks.headline", corpus, "--devices=2", "--target=0.3"]
    command += ["--systems", "wordfleet", "tuned", "--limit=200", "--save", tmp_path / "out.json"]
    completed_process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert completed_process.returncode == 0, completed_process.stderr
    wordfleet_result, tuned_result = json.loads((tmp_path / "out.json").read_text()).values()
    assert wordfleet_result["arrived"]
    assert tuned_result["arrived"]
    assert 50 < wordfleet_result["device_megabytes"] < tuned_result["device_megabytes"]
    assert "seconds to 30% top-1" in completed_process.stdout
