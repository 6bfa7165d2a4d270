"""Measures the words per second that one device trains, in a process pinned to some cores."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.comparison.systems import build_peer_environment
from benchmarks.peers import arrays
from benchmarks.peers.settings import PEERS
from benchmarks.peers.weights import initialize_keras_weights
from wordfleet.model.weights import split_tensors
from wordfleet.protocol.client_config import ClientConfig
from wordfleet.recipe import Recipe
from wordfleet_client.training.batches import TokenStream, pack_sequences
from wordfleet_client.training.trainer import Trainer
from wordfleet_server.models.graph_cache import GraphCache
from wordfleet_server.models.rnn.architecture import Architecture

_STEP_COUNT = 300


def measure_throughput(system: str, directory: Path, core_count: int) -> float:
    core_ids = sorted(os.sched_getaffinity(0))[:core_count]
    completed_process = subprocess.run(
        [
            sys.executable,
            "-m",
            "benchmarks.comparison.throughput",
            system,
            directory,
            str(core_count),
        ],
        env=os.environ | build_peer_environment(core_count) | {"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: os.sched_setaffinity(0, core_ids),
        capture_output=True,
        check=True,
    )
    return float(completed_process.stdout)


def _measure_wordfleet_throughput(directory: Path, core_count: int) -> float:
    recipe, frequencies = Recipe.load(), arrays.load_array(directory, "frequencies")
    architecture, rng = Architecture.from_recipe(recipe, len(frequencies)), np.random.default_rng(0)
    with GraphCache() as graph_cache:
        trainer = Trainer(
            graph_cache.get_graphs(architecture)["train"],
            ClientConfig.from_recipe(recipe),
            frequencies,
            core_count,
        )
    weights = split_tensors(architecture.layout, architecture.initialize_weights(frequencies, rng))
    token_count = 3 * _STEP_COUNT * recipe.batch_size * recipe.window + 1
    tokens = TokenStream(arrays.load_array(directory, "train0"), [0]).read_tokens(0, token_count)
    batches = pack_sequences(tokens, recipe.batch_size, recipe.window)
    start_time = time.monotonic()
    word_count = sum(trainer.train_step(weights, batch, rng).word_count for batch in batches)
    return word_count / (time.monotonic() - start_time)


def _measure_peer_throughput(system: str, directory: Path) -> float:
    from benchmarks.peers.keras_trainer import KerasTrainer

    frequencies = arrays.load_array(directory, "frequencies")
    tokens = arrays.load_array(directory, "train0")
    trainer = KerasTrainer(frequencies, PEERS[system])
    weights, _, _ = trainer.fit(
        initialize_keras_weights(frequencies, PEERS[system]), tokens, 0, steps=5
    )
    _, word_count, train_seconds = trainer.fit(weights, tokens, 1, _STEP_COUNT)
    return word_count / train_seconds


if __name__ == "__main__":
    system_name, data_directory = sys.argv[1], Path(sys.argv[2])
    print(
        _measure_wordfleet_throughput(data_directory, int(sys.argv[3]))
        if system_name == "wordfleet"
        else _measure_peer_throughput(system_name, data_directory)
    )
