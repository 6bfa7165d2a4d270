"""The model interface for suggestions and scoring, implemented by the network and the n-gram."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from wordfleet.array_types import Array, FloatArray, TokenIds
from wordfleet.cpu import count_usable_cores
from wordfleet.data.vocabulary import START_ID, Vocabulary
from wordfleet.model import batching
from wordfleet.model.artifact import Model
from wordfleet.model.litert import LiteRTGraph
from wordfleet.model.metrics import MetricSums, score_tokens
from wordfleet.model.ngram import NGRAM_FILE, NGramModel
from wordfleet.model.weights import is_token_indexed

# OpenBLAS uses threads for a larger matrix, which adds more latency per keystroke than it saves.
_MAX_SINGLE_THREAD_ELEMENTS = 400_000
_MAX_STEP_BATCH_SIZE = 32


class LanguageModel(Protocol):
    @property
    def vocabulary(self) -> Vocabulary: ...

    def predict_next(self, state: Any, token_id: int) -> tuple[Any, FloatArray]:
        """Return the state after `token_id`, and the probability of each next token.

        The initial state is None. States are never mutated, so a caller can reuse an earlier one.
        """

    def predict_sequences(self, texts: Sequence[TokenIds]) -> Iterator[tuple[int, FloatArray]]:
        """Yield the text index and predicted probabilities for each token but a text's first.

        Texts may be interleaved, but the results of each text are in order.
        """

    def score_tokens(self, tokens: TokenIds) -> MetricSums:
        """Return the metric sums of `tokens`, which are concatenated messages. Thread-safe."""


def load_language_model(run_directory: Path) -> LanguageModel:
    return (
        NGramModel.load(run_directory)
        if (run_directory / NGRAM_FILE).is_file()
        else NeuralLanguageModel(Model.load(run_directory))
    )


def to_language_model(model: Model | LanguageModel) -> LanguageModel:
    return NeuralLanguageModel(model) if isinstance(model, Model) else model


def score_blocks(model: LanguageModel, blocks: Iterable[TokenIds]) -> Iterator[MetricSums]:
    """Score `blocks` in parallel and yield the results in order, with one block per core."""
    pending_futures: deque[Future[MetricSums]] = deque()
    with ThreadPoolExecutor(core_count := count_usable_cores()) as pool:
        for block in blocks:
            if len(pending_futures) == core_count:
                yield pending_futures.popleft().result()
            pending_futures.append(pool.submit(model.score_tokens, block))
        yield from (future.result() for future in pending_futures)


class NeuralLanguageModel:
    def __init__(self, model: Model) -> None:
        self.vocabulary, self.encoded_word_list = model.vocabulary, model.encoded_word_list
        self._model, self._weights = model, model.get_tensors()
        self.output_vectors = self._weights.get("word_outputs", self._weights["word_vectors"])
        self._output_blocks = np.array_split(
            self.output_vectors, self.output_vectors.size // _MAX_SINGLE_THREAD_ELEMENTS + 1
        )

    @cached_property
    def _graph(self) -> LiteRTGraph:
        return self._create_step_graph(1)

    def _create_step_graph(self, batch_size: int) -> LiteRTGraph:
        graph = LiteRTGraph(self._model.graphs["predict"], batch_size, is_step_graph=True)
        graph.load_weights(
            {name: tensor for name, tensor in self._weights.items() if not is_token_indexed(name)}
        )
        graph["tokens"][...] = np.arange(batch_size)
        return graph

    @cached_property
    def _state_names(self) -> list[str]:
        return [name for name in self._graph.input_names if name.startswith("state_")]

    def advance_state(self, state: list[Array] | None, token_id: int) -> list[Array]:
        """Return the state after `token_id`, without the cost of the softmax."""
        graph = self._graph
        for index, name in enumerate(self._state_names):
            graph[name][...] = state[index] if state else 0
        graph["weight_word_vectors"][0] = self._weights["word_vectors"][token_id]
        graph["carry"][0] = token_id != START_ID
        graph.invoke()
        return [graph[name].copy() for name in (*self._state_names, "features")]

    def get_output(self, state: list[Array]) -> FloatArray:
        """Return the vector whose products with `output_vectors` give the logits."""
        output: FloatArray = state[-1][0]
        return output

    def compute_outputs(self, tokens: Array) -> FloatArray:
        """Return the output after each of `tokens`, which are concatenated messages."""
        outputs = np.empty((len(tokens) + 1, self.output_vectors.shape[1]), np.float32)
        indices = batching.pack_message_indices(tokens, _MAX_STEP_BATCH_SIZE)
        batch_size = indices.shape[1]
        graph = self._graph if batch_size == 1 else self._create_step_graph(batch_size)
        graph.reset_state()
        for step_indices, step_tokens in zip(
            indices, np.append(tokens, START_ID)[indices], strict=True
        ):
            graph["weight_word_vectors"][...] = self._weights["word_vectors"][step_tokens]
            graph["carry"][:, 0] = step_tokens != START_ID
            graph.invoke()
            outputs[step_indices] = graph["features"]
        return outputs[:-1]

    def predict_next(
        self, state: list[Array] | None, token_id: int
    ) -> tuple[list[Array], FloatArray]:
        """Compute the softmax in NumPy, because LiteRT would repack the word vectors per call."""
        output = self.get_output(state := self.advance_state(state, token_id))
        logits = np.concatenate([block @ output for block in self._output_blocks])
        return state, self._apply_softmax(logits)

    def compute_probabilities(self, outputs: FloatArray) -> FloatArray:
        """Return a row of next-token probabilities for each row of `outputs`."""
        return self._apply_softmax(outputs @ self.output_vectors.T)

    def _apply_softmax(self, logits: FloatArray) -> FloatArray:
        """Add the bias to `logits`, and convert them to probabilities in place."""
        logits += self._weights["word_bias"]
        logits -= logits.max(-1, keepdims=True)
        np.exp(logits, out=logits)
        logits /= logits.sum(-1, keepdims=True)
        return logits

    def predict_sequences(self, texts: Sequence[TokenIds]) -> Iterator[tuple[int, FloatArray]]:
        for graph, _, text_indices in batching.run_batches(self._model.create_scoring_graph, texts):
            for row, text_index in enumerate(text_indices.tolist()):
                if text_index >= 0:
                    yield text_index, graph["chances"][row].copy()

    def score_tokens(self, tokens: TokenIds) -> MetricSums:
        return score_tokens(self._model.create_scoring_graph, tokens)
