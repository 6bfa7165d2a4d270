"""Runs the benchmarks and full-length training that acceptance tests check."""

import json
import subprocess
import sys

from benchmarks.results import plan
from tests.support import ROOT, require_real_corpus


def run_benchmark(benchmark, *arguments):
    """Run a benchmark, print its output, and return the parsed results."""
    command = [sys.executable, "-m", f"benchmarks.{benchmark}", *arguments]
    print(output := subprocess.check_output(command, cwd=ROOT, text=True))
    return json.loads(output)


def train_full_run(corpus, name):
    """Train one run of `make results`. A finished run is reused: delete it to retrain."""
    run_directory = plan.RUNS_DIRECTORY / corpus / name
    plan.train_run(
        dict(plan.list_commands(corpus))[name], require_real_corpus(corpus), run_directory
    )
    return run_directory
