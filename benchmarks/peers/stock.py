"""The stock peer: a ServerApp and a ClientApp for the SuperLink and SuperNodes, with FedAvg."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

from benchmarks.peers import arrays
from benchmarks.peers.round_log import RoundLog
from benchmarks.peers.settings import PEERS
from benchmarks.peers.weights import initialize_keras_weights

server, client = ServerApp(), ClientApp()


class LoggingFedAvg(FedAvg):
    round_log: RoundLog

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> Any:
        replies = list(replies)
        weights, metrics = super().aggregate_train(server_round, replies)
        assert weights is not None
        train_seconds: Any = [
            reply.content.metric_records["metrics"]["seconds"] for reply in replies
        ]
        self.round_log.record_round(weights.to_numpy_ndarrays(), train_seconds)
        return weights, metrics


@server.main()
def main(grid: Grid, context: Context) -> None:
    directory = Path(str(context.run_config["directory"]))
    device_count = int(context.run_config["device_count"])
    initial_weights = initialize_keras_weights(
        arrays.load_array(directory, "frequencies"), PEERS["stock"]
    )
    fedavg = LoggingFedAvg(
        fraction_evaluate=0, min_train_nodes=device_count, min_available_nodes=device_count
    )
    fedavg.round_log = RoundLog(directory)
    fedavg.start(grid, ArrayRecord(initial_weights), num_rounds=10**6)


@client.train()
def train_client(message: Message, context: Context) -> Message:
    from benchmarks.peers.keras_trainer import KerasTrainer

    directory = Path(str(context.run_config["directory"]))
    trainer = KerasTrainer(arrays.load_array(directory, "frequencies"), PEERS["stock"])
    round_number: Any = message.content.config_records["config"]["server-round"]
    weights, word_count, train_seconds = trainer.fit(
        message.content.array_records["arrays"].to_numpy_ndarrays(),
        arrays.load_array(directory, f"train{context.node_config['device_index']}"),
        round_number - 1,
    )
    metrics = MetricRecord({"num-examples": word_count, "seconds": train_seconds})
    content = RecordDict({"arrays": ArrayRecord(weights), "metrics": metrics})
    return Message(content, reply_to=message)
