"""A device's copy of the global model, synchronized with the aggregator's each round."""

from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from wordfleet.array_types import FloatArray
from wordfleet.data.vocabulary import Vocabulary
from wordfleet.model.artifact import Model
from wordfleet.model.litert import LiteRTGraph
from wordfleet.model.weights import count_parameters, split_tensors
from wordfleet.protocol import compression
from wordfleet.protocol.messages import SetupRequest, SyncRequest

# A batch row's probabilities are the largest tensors on a device.
_MAX_SCORING_BATCH_SIZE = 8


class OutOfSyncError(Exception):
    """The request depends on a setup, base round or staged input that this device lacks."""


class ModelReplica:
    def __init__(self, setup: SetupRequest) -> None:
        self.model = Model(
            Vocabulary(setup.spellings),
            setup.layout,
            {"score": setup.score_graph, "predict": setup.predict_graph},
            np.frombuffer(setup.frequencies, "<f4"),
            np.zeros(count_parameters(setup.layout), np.float32),
            frozen_tensors=split_tensors(
                setup.frozen_layout, np.frombuffer(setup.frozen_weights, "<f4")
            ),
        )
        self._round_number: int | None = None

    def apply_sync(self, request: SyncRequest) -> None:
        if request.base_round is None:
            self.model.weights[...] = self._decode_weights(request.encoded_delta)
        elif request.base_round != self._round_number:
            raise OutOfSyncError
        elif request.encoded_delta:
            offsets = [0, *accumulate(request.delta_lengths), len(request.encoded_delta)]
            for start, end in pairwise(offsets):
                self.model.weights[...] += self._decode_weights(request.encoded_delta[start:end])
        self._round_number = request.round_number

    def load_final_weights(self, encoded_weights: bytes, round_number: int) -> Model:
        """Replace the weights with the final model's. A later sync must send the full model."""
        self.model.weights[...], self._round_number = self._decode_weights(encoded_weights), None
        return replace(self.model, round_number=round_number)

    def create_scoring_graph(self, encoded_offset: bytes | None, batch_size: int) -> LiteRTGraph:
        """Add the offset inside the graph's tensors, since memory use peaks during scoring."""
        graph = self.model.create_scoring_graph(min(batch_size, _MAX_SCORING_BATCH_SIZE))
        if encoded_offset is None:
            return graph
        offset = self._decode_weights(encoded_offset)
        for name, tensor in split_tensors(self.model.layout, offset).items():
            graph[f"weight_{name}"][...] += tensor
        return graph

    def _decode_weights(self, payload: bytes) -> FloatArray:
        return compression.decode_vector(payload, len(self.model.weights))
