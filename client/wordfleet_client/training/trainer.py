"""Computes gradients with the aggregator's LiteRT graph, and applies optimizer steps."""

import itertools
import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np

from wordfleet.array_types import Array, FloatArray, TokenIds
from wordfleet.data.vocabulary import FIRST_WORD_ID, START_ID
from wordfleet.model.litert import LiteRTGraph
from wordfleet.model.weights import is_token_indexed
from wordfleet.protocol.client_config import ClientConfig
from wordfleet_client.training.optimizers import create_optimizer
from wordfleet_client.training.sampled_softmax import CandidateSampler

# With fewer batch rows per core, packing the weights costs more than the computation.
_MIN_ROWS_PER_SHARD = 4
_MASKED_LOGIT = -1e4
_NO_TENSORS: Mapping[str, Array] = MappingProxyType({})


@dataclass(frozen=True)
class Gradient:
    """The gradient of a batch's mean loss. Token-indexed tensors have only `token_ids`' rows."""

    token_ids: Array
    tensors: dict[str, FloatArray]
    loss_sum: float
    word_count: int


class Trainer:
    """Shards each batch's rows across threads. `core_count` affects only float rounding."""

    def __init__(
        self, graph: bytes, config: ClientConfig, frequencies: FloatArray, core_count: int = 1
    ) -> None:
        self._graph, self._config, self._core_count = graph, config, core_count
        self._shards_by_batch_size: dict[int, list[tuple[LiteRTGraph, slice]]] = {}
        self._pool = ThreadPoolExecutor(core_count)
        first_graph = self._get_shards(config.batch_size)[0][0]
        self._sampler = CandidateSampler(frequencies, first_graph["targets"].shape[1])
        # The number of trailing positions with a target, and each dropout mask's shape per row.
        self._target_length = len(first_graph["targets"]) // first_graph.batch_size
        self._dropout_shapes = {
            name: (len(first_graph[name]) // first_graph.batch_size, first_graph[name].shape[1])
            for name in first_graph.input_names
            if name.startswith("dropout_")
        }
        # Masks are slices of one random buffer: generating each would take 10% of a step's time.
        max_mask_size = config.batch_size * max(map(math.prod, self._dropout_shapes.values()))
        keep_flags = (
            np.random.default_rng(0).random(max_mask_size + (1 << 16), np.float32) >= config.dropout
        )
        self._dropout_buffer = keep_flags / np.float32(1 - config.dropout)
        self.optimizer = create_optimizer(config)

    def release_graphs(self) -> None:
        """Free the graphs' memory. The next step loads them again, with a cleared state."""
        self._shards_by_batch_size.clear()

    def reset_state(self) -> None:
        """Clear the recurrent state."""
        for graph, _ in itertools.chain(*self._shards_by_batch_size.values()):
            graph.reset_state()

    def train_step(
        self,
        weights: dict[str, Array],
        batch: TokenIds,
        rng: np.random.Generator,
        global_weights: dict[str, Array] | None = None,
        frozen_tensors: Mapping[str, Array] = _NO_TENSORS,
    ) -> Gradient:
        """Update `weights` in place. The proximal term pulls them toward `global_weights`."""
        gradient = self.compute_gradient(weights, batch, rng, frozen_tensors)
        clip_norm = self._config.gradient_clip_norm
        tensor_gradients = gradient.tensors
        if global_weights:
            for name, tensor_gradient in tensor_gradients.items():
                rows = _select_rows(name, weights, gradient.token_ids)
                tensor_gradient += self._config.strategy.proximal_coefficient * (
                    weights[name][rows] - global_weights[name][rows]
                )
        norm = (
            math.sqrt(
                sum(
                    np.vdot(tensor_gradient, tensor_gradient)
                    for tensor_gradient in tensor_gradients.values()
                )
            )
            if clip_norm
            else 0
        )
        for name, tensor_gradient in tensor_gradients.items():
            if norm > clip_norm:
                tensor_gradient *= clip_norm / norm
            self.optimizer.apply_gradient(
                name,
                weights[name],
                _select_rows(name, weights, gradient.token_ids),
                tensor_gradient,
            )
        return gradient

    def compute_gradient(
        self,
        weights: dict[str, Array],
        batch: TokenIds,
        rng: np.random.Generator,
        frozen_tensors: Mapping[str, Array] = _NO_TENSORS,
    ) -> Gradient:
        """`batch` has shape [`sequence_length` + 1, batch size]. Only `weights` get gradients."""
        token_ids, correction = self._sampler.sample_candidates(batch, rng)
        tensors = {**weights, **frozen_tensors}
        sampled_weights = {
            name: tensor[_select_rows(name, tensors, token_ids)] for name, tensor in tensors.items()
        }
        correction[:FIRST_WORD_ID][token_ids[:FIRST_WORD_ID] < FIRST_WORD_ID] = _MASKED_LOGIT
        sampled_weights["word_bias"] = sampled_weights["word_bias"] + correction
        candidate_indices, batch_size = np.searchsorted(token_ids, batch), batch.shape[1]
        target_mask = batch[-self._target_length :] >= FIRST_WORD_ID
        word_count = int(np.count_nonzero(target_mask))
        inputs = {
            "tokens": candidate_indices[:-1],
            "carry": batch[:-1] != START_ID,
            "shares": target_mask / max(word_count, 1),
        }
        for name, (position_count, feature_count) in self._dropout_shapes.items():
            mask = self._dropout_buffer[rng.integers(1 << 16) :][
                : position_count * batch_size * feature_count
            ]
            inputs[name] = mask.reshape(position_count, batch_size, feature_count)

        def run_shard(graph: LiteRTGraph, row_slice: slice) -> float:
            graph.load_weights(sampled_weights)
            for name, value in inputs.items():
                graph[name][...] = value[:, row_slice].reshape(graph[name].shape)
            target_indices = (
                np.arange(target_mask[:, row_slice].size),
                candidate_indices[-self._target_length :, row_slice].ravel(),
            )
            graph["targets"].fill(0)
            graph["targets"][target_indices] = 1
            graph.invoke()
            probabilities = graph["chances"][target_indices][target_mask[:, row_slice].ravel()]
            return float(-np.log(np.fmax(probabilities, 1e-30)).sum())

        (first_graph, row_slice), *other_shards = self._get_shards(batch_size)
        futures = [self._pool.submit(run_shard, *shard) for shard in other_shards]
        loss_sum = run_shard(first_graph, row_slice) + sum(future.result() for future in futures)
        gradient_sums = {name: first_graph[f"gradient_{name}"].copy() for name in weights}
        for graph, _ in other_shards:
            for name in gradient_sums:
                gradient_sums[name] += graph[f"gradient_{name}"]
        return Gradient(token_ids, gradient_sums, loss_sum, word_count)

    def _get_shards(self, batch_size: int) -> list[tuple[LiteRTGraph, slice]]:
        if batch_size not in self._shards_by_batch_size:
            shard_count = max(1, min(self._core_count, batch_size // _MIN_ROWS_PER_SHARD))
            boundaries = [batch_size * index // shard_count for index in range(shard_count + 1)]
            self._shards_by_batch_size[batch_size] = [
                (LiteRTGraph(self._graph, end - start), slice(start, end))
                for start, end in itertools.pairwise(boundaries)
            ]
        return self._shards_by_batch_size[batch_size]


def _select_rows(name: str, weights: dict[str, Array], token_ids: Array) -> Array | slice:
    return (
        token_ids if is_token_indexed(name) and len(token_ids) < len(weights[name]) else slice(None)
    )
