"""Stacks a cohort's updates in chunks, so that they are never all dense in memory."""

from collections.abc import Iterator, Sequence

import numpy as np

from wordfleet.array_types import Array, FloatArray
from wordfleet.model.weights import WeightLayout, is_token_indexed
from wordfleet_server.aggregation import WeightedUpdate

_CHUNK_SIZE = 1 << 14


def iter_stacked_updates(
    updates: Sequence[WeightedUpdate], layout: WeightLayout, min_update_count: int
) -> Iterator[tuple[str, Array, FloatArray]]:
    """Yield (tensor name, row indices, deltas of those rows with one update per index of axis 0).

    A token's row is omitted unless at least `min_update_count` updates contain it.
    """
    tensors_by_update = [
        {name: tensor for name, _, tensor in update.delta.iter_tensors()} for update in updates
    ]
    row_masks = np.array([update.delta.row_mask for update in updates])
    sparse_indices, common_rows = (
        row_masks.cumsum(1) - 1,
        np.flatnonzero(row_masks.sum(0) >= min_update_count),
    )
    for name, (row_count, *row_shape) in layout.items():
        selected_rows = common_rows if is_token_indexed(name) else np.arange(row_count)
        rows_per_chunk = max(1, _CHUNK_SIZE // int(np.prod(row_shape)))
        for rows in np.split(
            selected_rows, range(rows_per_chunk, len(selected_rows), rows_per_chunk)
        ):
            stack = np.zeros((len(tensors_by_update), len(rows), *row_shape), np.float32)
            for dense_rows, tensors, row_mask, sparse_index in zip(
                stack, tensors_by_update, row_masks, sparse_indices, strict=True
            ):
                if is_token_indexed(name):
                    dense_rows[row_mask[rows]] = tensors[name][sparse_index[rows[row_mask[rows]]]]
                else:
                    dense_rows[...] = tensors[name][rows]
            yield name, rows, stack
