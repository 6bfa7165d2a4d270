"""Packs texts into batch rows, so that a graph processes many at once, each from its start."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from wordfleet.array_types import Array, TokenIds
from wordfleet.data.load_balancing import assign_to_bins
from wordfleet.data.vocabulary import START_ID
from wordfleet.model.litert import LiteRTGraph

GraphFactory = Callable[[int], LiteRTGraph]
"""Given a maximum batch size, returns the `score` graph loaded with a model's weights."""


def run_batches(
    create_graph: GraphFactory, texts: Sequence[TokenIds]
) -> Iterator[tuple[LiteRTGraph, TokenIds, Array]]:
    """Run each batch, and yield the graph and the target and text index of each output row.

    An output row with no target has `START_ID` and index -1. A text is never split across batch
    rows, so the batch size is limited to the total length divided by the maximum length.
    """
    lengths = np.array([len(text) for text in texts])
    if not lengths.any():
        return
    graph = create_graph(round(lengths.sum() / lengths.max()))
    row_indices, sequence_length = assign_to_bins(lengths, graph.batch_size), graph.sequence_length
    max_row_length = int(np.bincount(row_indices, lengths).max())
    tokens = np.full((max_row_length + sequence_length, graph.batch_size), START_ID, np.uint16)
    text_indices, row_lengths = np.full(tokens.shape, -1, np.int32), [0] * graph.batch_size
    for text_index, (text, row) in enumerate(zip(texts, row_indices.tolist(), strict=True)):
        start, row_lengths[row] = row_lengths[row], row_lengths[row] + len(text)
        tokens[start : row_lengths[row], row] = text
        text_indices[start + 1 : row_lengths[row], row] = text_index
    for offset in range(0, max_row_length - 1, sequence_length):
        inputs, target_slice = (
            tokens[offset : offset + sequence_length].ravel(),
            slice(offset + 1, offset + sequence_length + 1),
        )
        graph["tokens"][...], graph["carry"][:, 0] = inputs, inputs != START_ID
        graph.invoke()
        yield graph, tokens[target_slice].ravel(), text_indices[target_slice].ravel()


def pack_message_indices(tokens: Array, max_batch_size: int) -> Array:
    """Return indices into `tokens`, as [step, batch row], with each message in a single row.

    `tokens` are one or more concatenated messages. Padding has the index -1.
    """
    starts = np.union1d(np.flatnonzero(tokens == START_ID), [0])
    lengths = np.diff(starts, append=len(tokens))
    batch_size = min(max_batch_size, len(tokens) // int(lengths.max()))
    token_rows = np.repeat(assign_to_bins(lengths, batch_size), lengths)
    indices = np.full((np.bincount(token_rows).max(), batch_size), -1)
    for row in range(batch_size):
        row_indices = np.flatnonzero(token_rows == row)
        indices[: len(row_indices), row] = row_indices
    return indices
