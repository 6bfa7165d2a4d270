"""The commands of the runs that the results page needs, scaled down for a small machine."""

import os
import subprocess
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from wordfleet.cli.output import print_status
from wordfleet_server.sweep.runner import has_started, is_finished

RUNS_DIRECTORY = Path(
    os.environ.get("WORDFLEET_RESULTS") or Path(__file__).parents[2] / "runs" / "results"
)
CORPORA = ("onstartups", "ubuntu_irc")
CELLS = ("lstm", "gru")
STRATEGIES = ("fedavg", "fedprox", "fedatt")
PROXIMAL_COEFFICIENTS = (0.0, 0.1, 0.3, 1.0)
SCALE = {
    "rounds": 200,
    "sampled_words": 256,
    "central_rounds": 120,
    "local_authors": 2,
    "long_rounds": 8,
    "long_cohort": 4,
    "exact_rounds": 50,
    "thesis_rounds": 6,
    "thesis_words": 15_000,
}


def list_commands(corpus: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each run's name and its arguments, excluding the corpus and `--out`."""
    sampled_options = ["--recipe=sakhnovych2023", f"--set=sampled_words={SCALE['sampled_words']}"]
    federated_command = [
        "simulate",
        *sampled_options,
        f"--rounds={SCALE['rounds']}",
        "--set=validation_words=8000",
    ]
    for cell, strategy in product(CELLS, STRATEGIES):
        yield (
            f"{cell}-{strategy}",
            [*federated_command, f"--set=cell={cell}", f"--set=strategy={strategy}"],
        )
    yield "lstm-fedatt_fedavg", [*federated_command, "--set=strategy=fedatt_fedavg"]
    for cell in CELLS:
        baseline_options = [
            *sampled_options,
            f"--set=cell={cell}",
            f"--rounds={SCALE['central_rounds']}",
        ]
        baseline_options += ["--set=batch_size=16", "--set=sampled_words=512"]
        yield (
            f"{cell}-central",
            ["baseline", "central", *baseline_options, "--set=server_rate=0.03"],
        )
        yield (
            f"{cell}-local",
            ["baseline", "local", *baseline_options, f"--authors={SCALE['local_authors']}"],
        )
    yield "ngram", ["baseline", "ngram"]
    if corpus == "ubuntu_irc":
        exact_options = ["--recipe=sakhnovych2023", f"--rounds={SCALE['exact_rounds']}"]
        yield "exact", ["simulate", *exact_options, "--set=validation_words=8000"]
        long_command = [
            "simulate",
            *sampled_options,
            "--set=strategy=fedprox",
            "--set=local_epochs=50",
        ]
        long_command += ["--set=step_size=1", "--set=server_momentum=0"]
        long_command += [
            "--set=device_rate=0.001",
            "--set=validate_every=2",
            "--set=validation_words=8000",
        ]
        long_command += [f"--rounds={SCALE['long_rounds']}", f"--set=cohort={SCALE['long_cohort']}"]
        for proximal in PROXIMAL_COEFFICIENTS:
            yield f"long-{proximal}", [*long_command, f"--set=proximal={proximal}"]
    random_start = "--set=warm_start_words=0"  # As the papers' recipes and the n-gram have.
    yield "central", ["baseline", "central", random_start]
    yield "simulated", ["simulate", random_start]
    yield "fleet", ["emulate", "--devices=4", random_start]


def train_run(command: list[str], corpus: Path, output_directory: Path) -> None:
    """Train the run unless it has finished, resuming it if it was interrupted."""
    if not is_finished(output_directory):
        print_status(f"wordfleet {' '.join(command)} {corpus.name}")
        options = [
            str(corpus),
            f"--out={output_directory}",
            *["--resume"] * has_started(output_directory),
        ]
        subprocess.run([sys.executable, "-m", "wordfleet", *command, *options], check=True)
