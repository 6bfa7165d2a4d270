"""The tuned peer: Flower's persistent gRPC transport, FedAdam, and Keras under XLA.

Arguments: `server PEER DIRECTORY PORT DEVICE_COUNT` or `client PEER DIRECTORY PORT DEVICE_INDEX`.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from flwr.client import NumPyClient
from flwr.common import ndarrays_to_parameters
from flwr.compat.client.app import start_client
from flwr.compat.server.app import start_server
from flwr.server import ServerConfig
from flwr.server.strategy import FedAdam

from benchmarks.peers import arrays
from benchmarks.peers.round_log import RoundLog
from benchmarks.peers.settings import PEERS, PeerSettings
from benchmarks.peers.weights import initialize_keras_weights
from benchmarks.support import ports
from wordfleet.array_types import Array


class SinglePrecisionFedAdam(FedAdam):
    """Casts to float32. Flower's FedAdam sends float64, which doubles the traffic."""

    round_log: RoundLog | None = None

    def aggregate_fit(self, server_round: int, results: Any, failures: Any) -> Any:
        super().aggregate_fit(server_round, results, failures)
        self.current_weights = [tensor.astype(np.float32) for tensor in self.current_weights]
        if self.round_log:
            self.round_log.record_round(
                self.current_weights, [result.metrics["seconds"] for _, result in results]
            )
        return ndarrays_to_parameters(self.current_weights), {}


def create_strategy(
    weights: list[Array], settings: PeerSettings, device_count: int
) -> SinglePrecisionFedAdam:
    return SinglePrecisionFedAdam(
        initial_parameters=ndarrays_to_parameters(weights),
        eta=settings.server_rate,
        beta_1=settings.beta1,
        tau=settings.tau,
        fraction_evaluate=0,
        min_fit_clients=device_count,
        min_available_clients=device_count,
        on_fit_config_fn=lambda server_round: {"round_number": server_round - 1},
    )


class KerasClient(NumPyClient):
    def __init__(self, directory: Path, settings: PeerSettings, device_index: int) -> None:
        from benchmarks.peers.keras_trainer import KerasTrainer

        self._tokens = arrays.load_array(directory, f"train{device_index}")
        self._trainer = KerasTrainer(arrays.load_array(directory, "frequencies"), settings)

    def fit(self, parameters: Any, config: Any) -> Any:
        weights, word_count, train_seconds = self._trainer.fit(
            parameters, self._tokens, config["round_number"]
        )
        return weights, word_count, {"seconds": train_seconds}


def main(role: str, peer: str, directory_name: str, port: str, index_or_count: str) -> None:
    directory, settings, address = Path(directory_name), PEERS[peer], f"127.0.0.1:{port}"
    if role == "client":
        client = KerasClient(directory, settings, int(index_or_count)).to_client()
        ports.wait_until_open(int(port))
        start_client(server_address=address, client=client, insecure=True)
        return
    initial_weights = initialize_keras_weights(
        arrays.load_array(directory, "frequencies"), settings
    )
    fedadam = create_strategy(initial_weights, settings, int(index_or_count))
    fedadam.round_log = RoundLog(directory)
    start_server(server_address=address, strategy=fedadam, config=ServerConfig(10**6))


if __name__ == "__main__":
    main(*sys.argv[1:])
