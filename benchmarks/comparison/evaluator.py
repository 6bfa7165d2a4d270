"""Scores every system's weights with the same graph and the same validation tokens."""

from pathlib import Path

from benchmarks.peers import arrays
from wordfleet.array_types import FloatArray
from wordfleet.model.litert import LiteRTGraph
from wordfleet.model.metrics import score_tokens
from wordfleet.model.weights import split_tensors
from wordfleet.recipe import Recipe
from wordfleet_client.training.batches import TokenStream
from wordfleet_server.models.graph_cache import GraphCache
from wordfleet_server.models.rnn.architecture import Architecture


class Evaluator:
    def __init__(self, directory: Path, max_tokens: int = 60_000) -> None:
        architecture = Architecture.from_recipe(
            Recipe.load(), len(arrays.load_array(directory, "frequencies"))
        )
        with GraphCache() as graph_cache:
            self._graph = graph_cache.get_graphs(architecture)["score"]
        self._layout = architecture.layout
        token_stream = TokenStream(arrays.load_pooled_split(directory, "validation"), [1])
        self._tokens = token_stream.read_tokens(0, min(max_tokens, len(token_stream)))

    def compute_scores(self, weights: FloatArray) -> dict[str, float]:
        def create_graph(batch_size: int) -> LiteRTGraph:
            (graph := LiteRTGraph(self._graph, batch_size)).load_weights(
                split_tensors(self._layout, weights)
            )
            return graph

        return score_tokens(create_graph, self._tokens).compute_scores()
