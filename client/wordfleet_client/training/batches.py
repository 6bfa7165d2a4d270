"""Streams a device's training tokens, shuffled by message each epoch, and batches them."""

import math
from typing import Protocol

import numpy as np

from wordfleet.array_types import Array, TokenIds
from wordfleet.data.vocabulary import FIRST_WORD_ID, START_ID
from wordfleet.protocol.client_config import ClientConfig


class TokenSource(Protocol):
    def __len__(self) -> int:
        """The number of tokens in an epoch."""

    def read_tokens(self, position: int, token_count: int) -> TokenIds: ...


class TokenStream:
    """Tokens depend only on `seed` and the position, so a resumed run reads the same ones."""

    def __init__(self, tokens: TokenIds, seed: list[int]) -> None:
        self._tokens = tokens
        self._seed = seed
        self._message_starts = np.flatnonzero(tokens == START_ID)
        self._message_lengths = np.diff(self._message_starts, append=len(tokens))
        self._epoch_order: tuple[int, Array, Array] | None = None

    def __len__(self) -> int:
        return len(self._tokens)

    def read_tokens(self, position: int, token_count: int) -> TokenIds:
        chunks = [self._tokens[:0]]
        while token_count:
            epoch, offset = divmod(position, len(self))
            source_offsets, message_ends = self._get_epoch_order(epoch)
            indices = np.arange(offset, min(offset + token_count, len(self)))
            message_indices = np.searchsorted(message_ends, indices, side="right")
            chunks.append(self._tokens[source_offsets[message_indices] + indices])
            position, token_count = position + len(indices), token_count - len(indices)
        return np.concatenate(chunks)

    def _get_epoch_order(self, epoch: int) -> tuple[Array, Array]:
        """Return each shuffled message's offset to its source position, and its end position."""
        if self._epoch_order is None or self._epoch_order[0] != epoch:
            permutation = np.random.default_rng([*self._seed, epoch]).permutation(
                len(self._message_starts)
            )
            message_ends = np.cumsum(self._message_lengths[permutation])
            self._epoch_order = (
                epoch,
                (self._message_starts + self._message_lengths)[permutation] - message_ends,
                message_ends,
            )
        return self._epoch_order[1:]


def sample_messages(tokens: TokenIds, fraction: float) -> TokenIds:
    """Return `fraction` of `tokens`, shuffled with a fixed seed so that rounds are comparable."""
    return TokenStream(tokens, [0]).read_tokens(0, round(min(1, fraction) * len(tokens)))


def create_batches(
    tokens: TokenIds, config: ClientConfig, rng: np.random.Generator
) -> list[TokenIds]:
    """Return the batches of one pass over `tokens`, each with shape [position, batch row]."""
    batch_size, sequence_length = config.batch_size, config.sequence_length
    if config.sequence_mode == "packed":
        return list(
            pack_sequences(
                tokens,
                _round_up_batch_size(math.ceil((len(tokens) - 1) / sequence_length), batch_size),
                sequence_length,
            )
        )
    sequences = rng.permutation(
        pad_sequences(tokens, sequence_length, config.sequence_mode == "last_word")
    )
    chunks = (
        sequences[offset : offset + batch_size] for offset in range(0, len(sequences), batch_size)
    )
    padding_plan = [
        (chunk, _round_up_batch_size(len(chunk), batch_size) - len(chunk)) for chunk in chunks
    ]
    return [
        np.pad(chunk, ((0, padding_count), (0, 0)), constant_values=START_ID).T
        for chunk, padding_count in padding_plan
    ]


def _round_up_batch_size(row_count: int, batch_size: int) -> int:
    """Round `row_count` up to one of five batch sizes, since each size needs its own graph."""
    sizes = (math.ceil(batch_size * eighths / 8) for eighths in (1, 2, 4, 6))
    return next((size for size in sizes if size >= row_count), batch_size)


def pad_sequences(tokens: TokenIds, sequence_length: int, last_word: bool) -> TokenIds:
    """Split each message into sequences, as [sequence, position]. Omit those with no word.

    Padding is on the right or, with `last_word`, on the left so that each ends with a word.
    """
    message_boundaries = np.union1d(np.flatnonzero(tokens == START_ID), [0, len(tokens)])
    message_indices = np.repeat(np.arange(len(message_boundaries) - 1), np.diff(message_boundaries))
    message_offsets = np.arange(len(tokens)) - message_boundaries[message_indices]
    sequence_starts = np.flatnonzero(message_offsets % sequence_length == 0)[:, None]
    indices = sequence_starts + np.arange(sequence_length + 1)
    is_in_message = indices < message_boundaries[message_indices[sequence_starts] + 1]
    is_word = (is_in_message & (tokens.take(indices, mode="clip") >= FIRST_WORD_ID))[:, 1:]
    if last_word:
        indices -= is_word[:, ::-1].argmax(axis=1)[:, None]
        is_in_message = indices >= sequence_starts
    sequences: TokenIds = np.where(is_in_message, tokens.take(indices, mode="clip"), START_ID)[
        is_word.any(axis=1)
    ]
    return sequences


def pack_sequences(tokens: TokenIds, batch_size: int, sequence_length: int) -> TokenIds:
    """Pack `tokens` into an array of shape [step, position, batch row].

    Each row continues from one step to the next. A sequence has `sequence_length` + 1 positions,
    to include its last target. Only the end of the last rows is padded.
    """
    step_count = math.ceil((len(tokens) - 1) / (batch_size * sequence_length))
    padded = np.full(step_count * batch_size * sequence_length + 1, START_ID, np.uint16)
    padded[: len(tokens)] = tokens
    step, position, row = np.ogrid[:step_count, : sequence_length + 1, :batch_size]
    packed: TokenIds = padded[(row * step_count + step) * sequence_length + position]
    return packed
