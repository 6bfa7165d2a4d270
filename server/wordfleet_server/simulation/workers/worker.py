"""Trains simulated authors. Requests and responses are bytes, so a worker can be remote."""

from typing import Any, Protocol

import msgpack
import numpy as np

from wordfleet.protocol.messages import SetupRequest, SyncRequest
from wordfleet_client.model_replica import ModelReplica
from wordfleet_client.training.batches import TokenStream
from wordfleet_client.training.local_training import LocalTraining, TrainingCursor
from wordfleet_client.training.optimizers import create_optimizer
from wordfleet_client.training.trainer import Trainer


class WorkerLostError(Exception):
    """The worker has terminated, so its request must be sent to another worker."""


class Worker(Protocol):
    def handle_request(self, request: bytes) -> bytes:
        """Blocks until there is a response, or raises `WorkerLostError`."""


class InProcessWorker:
    """A `Worker` in this process. An author's update is independent of earlier requests.

    A request has `setup` (first request only), `synced` (a `SyncRequest` record), `again` (whether
    the round is a retry) and `authors` (pairs of author index and tokens).
    """

    def handle_request(self, request: bytes) -> bytes:
        fields: dict[str, Any] = msgpack.unpackb(request)
        if fields["setup"]:
            self._apply_setup(SetupRequest.from_record(fields["setup"]))
        sync_request = SyncRequest.from_record(fields["synced"])
        self._replica.apply_sync(sync_request)
        updates = []
        for author, tokens in fields["authors"]:
            seed = [self._config.seed, author]
            cursor = TrainingCursor(TokenStream(np.frombuffer(tokens, "<u2"), seed), seed)
            cursor.last_round_number = sync_request.round_number if fields["again"] else None
            self._trainer.optimizer = create_optimizer(self._config)
            update = self._local_training.train_round(
                self._replica.model, cursor, sync_request.round_number
            )
            updates.append(update.to_record())
        return bytes(msgpack.packb(updates))

    def _apply_setup(self, setup: SetupRequest) -> None:
        self._config, self._replica = setup.config, ModelReplica(setup)
        self._trainer = Trainer(setup.train_graph, setup.config, self._replica.model.frequencies)
        self._local_training = LocalTraining(self._trainer, setup.config)
