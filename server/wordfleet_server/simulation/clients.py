"""Simulates one device per author, and distributes each cohort among the workers."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace

import msgpack

from wordfleet.errors import WordfleetError
from wordfleet.model.artifact import Model
from wordfleet.model.metrics import MetricSums
from wordfleet.protocol.messages import SetupRequest, SyncRequest, TrainResponse
from wordfleet.protocol.model_delta import ModelDelta
from wordfleet.recipe import Recipe
from wordfleet_server.failures import Failure, FailureReason
from wordfleet_server.privacy.policy import PrivacyPolicy
from wordfleet_server.simulation.dataset import FederatedDataset
from wordfleet_server.simulation.evaluation import CentralEvaluator, CentrallyEvaluatedClients
from wordfleet_server.simulation.sampling import CohortSampler
from wordfleet_server.simulation.workers.worker import Worker, WorkerLostError
from wordfleet_server.strategies import build_client_config
from wordfleet_server.training.clients import ModelSync, RoundResults
from wordfleet_server.training.clipping import clip_updates
from wordfleet_server.training.server_step import ServerState

# Several requests per worker balance the load when authors' texts differ in length.
_REQUESTS_PER_WORKER = 4


@dataclass(eq=False)
class _WorkerState:
    """A worker, and the round of the model that it has, or None before its first request."""

    worker: Worker
    synced_round: int | None = None


class SimulatedClients(CentrallyEvaluatedClients):
    """Counts traffic as in a fleet: a client that missed the last round gets the full model."""

    def __init__(
        self,
        dataset: FederatedDataset,
        evaluator: CentralEvaluator,
        model: Model,
        recipe: Recipe,
        workers: Sequence[Worker],
    ) -> None:
        super().__init__(evaluator, model)
        self._dataset, self._recipe = dataset, recipe
        self._setup_record = SetupRequest.from_model(model, build_client_config(recipe)).to_record()
        self._worker_states = [_WorkerState(worker) for worker in workers]
        self._executor = ThreadPoolExecutor(len(workers))
        self._sampler = CohortSampler(dataset.author_token_counts, recipe)
        self._last_cohort: set[int] = set()

    def train_round(self, state: ServerState, encoded_delta: bytes) -> RoundResults:
        cohort = self._sampler.sample_cohort(state.round_number)
        synced_count = len(self._last_cohort.intersection(cohort)) if encoded_delta else 0
        self._traffic.bytes_down += (
            synced_count * len(encoded_delta) + (len(cohort) - synced_count) * state.shared.nbytes
        )
        self._last_cohort = set(cohort)
        cohort.sort(key=lambda author: -self._dataset.author_token_counts[author])
        request_count = min(len(cohort), _REQUESTS_PER_WORKER * len(self._worker_states))
        pending_batches, model_sync = (
            deque(cohort[offset::request_count] for offset in range(request_count)),
            ModelSync(state, encoded_delta),
        )
        updates: dict[str, tuple[ModelDelta, TrainResponse]] = {}

        def process_batches(worker_state: _WorkerState) -> None:
            while authors := _pop_batch(pending_batches):
                try:
                    updates.update(self._train_authors(worker_state, authors, model_sync))
                except WorkerLostError:
                    self._worker_states.remove(worker_state)
                    return pending_batches.append(authors)
            return None

        while pending_batches:
            if not self._worker_states:
                raise WordfleetError(
                    "Every worker exited, perhaps for lack of memory. Continue with --resume."
                )
            list(self._executor.map(process_batches, list(self._worker_states)))
        self._traffic.bytes_up += sum(len(update.encoded_delta) for _, update in updates.values())
        results = RoundResults.from_responses(updates, self._recipe, include_telemetry=False)
        return replace(results, updates=clip_updates(results.updates, self._recipe))

    def test_model(self, model: Model) -> dict[str, MetricSums]:
        if PrivacyPolicy.from_recipe(self._recipe).uses_differential_privacy:
            return {}
        return super().test_model(model)

    def _train_authors(
        self, worker_state: _WorkerState, authors: list[int], model_sync: ModelSync
    ) -> dict[str, tuple[ModelDelta, TrainResponse]]:
        recipe, sync_request = (
            self._recipe,
            SyncRequest(**model_sync.get_sync_fields(worker_state.synced_round)),
        )
        token_arrays = [
            self._dataset.read_author_tokens(
                author, recipe.max_round_tokens, [recipe.seed, author, sync_request.round_number]
            )
            for author in authors
        ]
        request = {
            "setup": self._setup_record if worker_state.synced_round is None else None,
            "synced": sync_request.to_record(),
            "again": self._sampler.is_retry,
            "authors": [
                (author, tokens.tobytes())
                for author, tokens in zip(authors, token_arrays, strict=True)
            ],
        }
        records = msgpack.unpackb(worker_state.worker.handle_request(msgpack.packb(request)))
        worker_state.synced_round, updates = sync_request.round_number, {}
        for author, record in zip(authors, records, strict=True):
            try:
                if (update := TrainResponse.from_record(record)).word_count:
                    updates[str(author)] = (
                        ModelDelta.decode(update.encoded_delta, self._model.layout),
                        update,
                    )
            except ValueError:
                self._traffic.failures.record_failure(
                    "an author", Failure(FailureReason.NOT_FINITE)
                )
        return updates


def _pop_batch(pending_batches: deque[list[int]]) -> list[int]:
    with suppress(IndexError):
        return pending_batches.popleft()
    return []
