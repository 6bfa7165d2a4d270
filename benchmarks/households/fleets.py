"""Trains a fleet on its authors' histories, under the `fleet` recipe."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wordfleet.data.splits import HELD_OUT_FRACTIONS, MIN_AUTHORS, TEST, TRAIN, split_by_time
from wordfleet.data.spool import compute_digest
from wordfleet.model.artifact import Model
from wordfleet.storage.run_directory import RunDirectory


def train_fleet(histories: list[list[str]], directory: Path, options: Sequence[str]) -> Model:
    """Train with a device per history: real processes, or simulated from `MIN_AUTHORS` devices.

    `options` are added to the command. The corpus and the run are written in `directory`.
    """
    directory.mkdir(parents=True)
    corpus, run_directory = directory / "histories.jsonl", directory / "run"
    is_simulated = len(histories) >= MIN_AUTHORS
    write_fleet_corpus(corpus, histories, holds_out_by_author=is_simulated)
    command = [sys.executable, "-m", "wordfleet"]
    command += (
        ["simulate"] if is_simulated else ["emulate", "--prolific", f"--devices={len(histories)}"]
    )
    command += [str(corpus), "--recipe=fleet", f"--out={run_directory}", "--json", *options]
    completed_process = subprocess.run(command, capture_output=True, text=True, check=False)
    if completed_process.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{completed_process.stderr}")
    metadata = RunDirectory(run_directory).read_metadata()
    if is_simulated and metadata["authors"] != len(histories):
        raise RuntimeError(f"{metadata['authors']} authors trained, not {len(histories)}")
    return Model.load(run_directory)


def write_fleet_corpus(path: Path, histories: list[list[str]], holds_out_by_author: bool) -> None:
    """Write `histories` so that each author trains on all but their newest words, as on a Pi.

    `simulate` holds out whole authors, in the order of their names' digests. So with
    `holds_out_by_author`, the newest words go to two extra authors whose names are first.
    """
    names = [f"author {index}" for index in range(len(histories) + 2)]
    test_name, validation_name, *names = sorted(
        names, key=lambda name: compute_digest(name.encode())
    )
    author_indices = np.repeat(np.arange(len(histories)), list(map(len, histories)))
    texts = [text for history in histories for text in history]
    word_counts = np.array([len(text.split()) for text in texts])
    splits = split_by_time(author_indices, word_counts, HELD_OUT_FRACTIONS)
    with path.open("w") as file:
        for index, text in enumerate(texts):
            name = names[author_indices[index]]
            if holds_out_by_author and splits[index] != TRAIN:
                name = test_name if splits[index] == TEST else validation_name
            print(json.dumps({"user": name, "text": text, "time": index}), file=file)
