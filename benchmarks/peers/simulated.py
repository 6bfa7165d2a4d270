"""Flower's simulation on its Ray backend, with a Keras client that is tuned for it.

Each actor caches one compiled model and has one core. The number of virtual nodes equals the cohort
size, because Flower polls every node. The strategy is the cheapest one, FedAvg.
"""

import json
import sys
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation

from benchmarks.peers import arrays
from benchmarks.peers.settings import PEERS, PeerSettings
from benchmarks.peers.weights import initialize_keras_weights
from wordfleet.array_types import Array
from wordfleet.cpu import count_usable_cores
from wordfleet.protocol.client_config import ClientConfig
from wordfleet.recipe import Recipe
from wordfleet.storage.run_directory import RunDirectory
from wordfleet_client.training.batches import create_batches


class TimedFedAvg(FedAvg):
    """Appends a record per round to `rounds_file`, with the keys of wordfleet's records."""

    rounds_file: Path
    last_round_time: float

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> Any:
        replies = list(replies)
        result = super().aggregate_train(server_round, replies)
        metrics: Any = [reply.content.metric_records["metrics"] for reply in replies]
        record = {"devices": len(replies), "seconds": time.monotonic() - self.last_round_time}
        record["trained_words"] = sum(client_metrics["num-examples"] for client_metrics in metrics)
        with self.rounds_file.open("a") as file:
            file.write(json.dumps(record) + "\n")
        self.last_round_time = time.monotonic()
        return result


def train_client(message: Message, context: Context) -> Message:
    config: Any = message.content.config_records["config"]
    trainer, recipe, arrays_by_name = _get_cached_trainer(config["directory"], config["sampled"])
    tokens = arrays_by_name[
        f"text {config['server-round'] - 1} {context.node_config['partition-id']}"
    ]
    weights = message.content.array_records["arrays"].to_numpy_ndarrays()
    weights, word_count, _ = trainer.fit_batches(weights, _create_keras_batches(tokens, recipe), 0)
    metrics = MetricRecord({"num-examples": word_count})
    content = RecordDict({"arrays": ArrayRecord(weights), "metrics": metrics})
    return Message(content, reply_to=message)


@cache
def _get_cached_trainer(
    directory: str, use_sampled_softmax: bool
) -> tuple[Any, Recipe, dict[str, Array]]:
    """Compile the step for every batch size now, so that no timed round includes compilation."""
    from benchmarks.peers.keras_trainer import KerasTrainer

    recipe = Recipe.load()
    with np.load(Path(directory, "arrays.npz")) as archive:
        arrays_by_name = dict(archive)
    settings = PeerSettings(
        recipe.device_rate, recipe.steps, use_wordfleet_recipe=use_sampled_softmax
    )
    trainer = KerasTrainer(arrays_by_name["frequencies"], settings)
    lengths = ((index + 1) * recipe.window + 1 for index in range(recipe.batch_size))
    token_arrays = (np.resize(arrays_by_name["text 0 0"], length) for length in lengths)
    batch_by_size = {
        len(batch): batch
        for tokens in token_arrays
        for batch in _create_keras_batches(tokens, recipe)
    }
    for batch in batch_by_size.values():
        trainer.fit_batches(
            initialize_keras_weights(arrays_by_name["frequencies"], settings), [batch], 0
        )
    return trainer, recipe, arrays_by_name


def _create_keras_batches(tokens: Array, recipe: Recipe) -> list[Array]:
    """Create the same batches as wordfleet's simulator, so that Keras also avoids padding."""
    return [
        batch.T
        for batch in create_batches(
            tokens, ClientConfig.from_recipe(recipe), np.random.default_rng(0)
        )
    ]


def main(directory: str, cohort: str, round_count: str, softmax: str) -> None:
    server, client = ServerApp(), ClientApp()
    client.train()(train_client)

    @server.main()
    def run_server(grid: Grid, _: Context) -> None:
        initial_weights = initialize_keras_weights(
            arrays.load_array(Path(directory), "frequencies"), PEERS["tuned+recipe"]
        )
        cohort_size = int(cohort)
        config = ConfigRecord({"directory": directory, "sampled": softmax == "sampled"})
        fedavg = TimedFedAvg(
            fraction_evaluate=0, min_train_nodes=cohort_size, min_available_nodes=cohort_size
        )
        fedavg.rounds_file = RunDirectory(Path(directory, softmax)).rounds_file
        fedavg.last_round_time = time.monotonic()
        fedavg.rounds_file.parent.mkdir()
        fedavg.start(grid, ArrayRecord(initial_weights), int(round_count), train_config=config)

    backend_config: Any = {
        "client_resources": {"num_cpus": 1, "num_gpus": 0},
        "init_args": {"num_cpus": count_usable_cores(), "log_to_driver": False},
    }
    run_simulation(server, client, int(cohort), backend_config=backend_config)


if __name__ == "__main__":
    # Import by module name, so that Ray's actors can import it and cache the model between
    # messages.
    from benchmarks.peers import simulated

    simulated.main(*sys.argv[1:])
