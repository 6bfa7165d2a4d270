"""Search a peer's settings in one process, by its validation scores after a fixed amount of work.

python -m benchmarks.search CORPUS tuned 4000 server_rate=0.01,0.03 device_rate=1,3
"""

import itertools
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from flwr.common import ndarrays_to_parameters

from benchmarks.comparison.evaluator import Evaluator
from benchmarks.comparison.prepare_dataset import prepare_dataset
from benchmarks.peers import arrays
from benchmarks.peers.keras_trainer import KerasTrainer
from benchmarks.peers.settings import PEERS, PeerSettings
from benchmarks.peers.tuned import create_strategy
from benchmarks.peers.weights import flatten_weights, initialize_keras_weights
from wordfleet.array_types import FloatArray

_DEVICE_COUNT = 4


def run_trial(directory: Path, settings: PeerSettings, steps: int) -> FloatArray:
    frequencies = arrays.load_array(directory, "frequencies")
    device_tokens = [
        arrays.load_array(directory, f"train{index}") for index in range(_DEVICE_COUNT)
    ]
    trainer = KerasTrainer(frequencies, settings)
    weights = initialize_keras_weights(frequencies, settings)
    initial_optimizer_state = [variable.numpy() for variable in trainer.optimizer.variables]
    fedadam = create_strategy(weights, settings, _DEVICE_COUNT)
    for round_number in range(steps // (_DEVICE_COUNT * settings.steps)):
        client_weights = []
        for tokens in device_tokens:
            trainer.optimizer.set_weights(initial_optimizer_state)
            client_weights.append(trainer.fit(weights, tokens, round_number)[0])
        weights = [np.mean(tensors, axis=0) for tensors in zip(*client_weights, strict=True)]
        if settings.server_rate:
            mean_result = SimpleNamespace(
                parameters=ndarrays_to_parameters(weights), num_examples=1
            )
            fedadam.aggregate_fit(round_number + 1, [(None, mean_result)], [])
            weights = fedadam.current_weights
    return flatten_weights(weights)


def main(corpus: str, peer: str, steps: str, *grid: str) -> None:
    axes = {key: values.split(",") for key, values in (axis.split("=") for axis in grid)}
    with tempfile.TemporaryDirectory() as temporary_directory:
        prepare_dataset(Path(corpus), _DEVICE_COUNT, Path(temporary_directory))
        evaluator = Evaluator(Path(temporary_directory))
        for values in itertools.product(*axes.values()):
            overrides: dict[str, Any] = {
                key: int(value) if value.isdigit() else float(value)
                for key, value in zip(axes, values, strict=True)
            }
            start_time = time.process_time()
            weights = run_trial(
                Path(temporary_directory), replace(PEERS[peer], **overrides), int(steps)
            )
            cpu_seconds = time.process_time() - start_time
            scores = evaluator.compute_scores(weights)
            print(
                f"{peer} {overrides}: top-1 {scores['top1']:.2%}, "
                f"perplexity {scores['perplexity']:.0f}, {cpu_seconds:.0f} CPU seconds",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
