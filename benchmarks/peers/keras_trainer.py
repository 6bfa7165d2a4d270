"""One device's Keras training, with the complete step compiled by XLA."""

import time
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from benchmarks.peers.keras_model import NextWordModel, Tensor
from benchmarks.peers.settings import PeerSettings
from wordfleet.array_types import Array
from wordfleet.data.vocabulary import FIRST_WORD_ID, START_ID
from wordfleet.recipe import Recipe
from wordfleet_client.training.batches import TokenStream, pack_sequences
from wordfleet_client.training.sampled_softmax import CandidateSampler


class KerasTrainer:
    def __init__(self, frequencies: Array, settings: PeerSettings) -> None:
        self._settings = settings
        recipe = Recipe.load()
        self.model = NextWordModel(len(frequencies), recipe.embedding, recipe.hidden)
        optimizer_class = keras.optimizers.Adam if settings.device_adam else keras.optimizers.SGD
        self.optimizer = optimizer_class(float(settings.device_rate), global_clipnorm=1.0)
        self.optimizer.build(self.model.get_ordered_variables())
        self._sampler = CandidateSampler(frequencies, recipe.sampled_words)
        self._sequence_cache: dict[int, Array] = {}
        self._compiled_train_step = tf.function(self._train_step, jit_compile=True, autograph=False)

    def fit(
        self, weights: list[Array], tokens: Array, round_number: int, steps: int = 0
    ) -> tuple[list[Array], int, float]:
        """Train round `round_number` (from 0) on `tokens`.

        Return the new weights, the number of words trained, and the training time in seconds.
        """
        batches = list(self._iter_batches(tokens, round_number, steps or self._settings.steps))
        return self.fit_batches(weights, batches, round_number)

    def fit_batches(
        self, weights: list[Array], batches: list[Array], round_number: int
    ) -> tuple[list[Array], int, float]:
        """Like `fit`, but on `batches`, each of shape [batch, time]."""
        for variable, value in zip(self.model.get_ordered_variables(), weights, strict=True):
            variable.assign(value)
        state = [tf.zeros((len(batches[0]), width)) for width in self.model.cell.state_size]
        rng, word_count, start_time = np.random.default_rng(round_number), 0, time.monotonic()
        for batch in batches:
            word_count += int(np.count_nonzero(batch[:, 1:] >= FIRST_WORD_ID))
            if self._settings.use_wordfleet_recipe:
                candidate_ids, correction = self._sampler.sample_candidates(batch, rng)
                correction[candidate_ids < FIRST_WORD_ID] = -1e4
                target_indices = np.searchsorted(candidate_ids, batch[:, 1:])
                state = self._compiled_train_step(
                    batch.astype(np.int32), state, (candidate_ids, correction, target_indices)
                )
            else:
                self._compiled_train_step(batch.astype(np.int32))
        train_seconds = time.monotonic() - start_time
        return (
            [variable.numpy() for variable in self.model.get_ordered_variables()],
            word_count,
            train_seconds,
        )

    def _iter_batches(self, tokens: Array, round_number: int, steps: int) -> Iterator[Array]:
        batch_size, sequence_length = self._settings.batch_size, self._settings.window
        if self._settings.use_wordfleet_recipe:
            token_count = steps * batch_size * sequence_length
            round_tokens = TokenStream(tokens, [0]).read_tokens(
                round_number * token_count, token_count + 1
            )
            yield from pack_sequences(round_tokens, batch_size, sequence_length).transpose(0, 2, 1)
            return
        if id(tokens) not in self._sequence_cache:
            self._sequence_cache[id(tokens)] = _build_padded_sequences(tokens, sequence_length)
        row_indices = np.arange(steps * batch_size) + round_number * steps * batch_size
        yield from (
            self._sequence_cache[id(tokens)]
            .take(row_indices, 0, mode="wrap")
            .reshape(steps, batch_size, -1)
        )

    def _train_step(self, batch: Tensor, state: Any = None, sample: Any = None) -> Tensor:
        model, targets = self.model, batch[:, 1:]
        target_mask = tf.cast(targets >= FIRST_WORD_ID, tf.float32)
        with tf.GradientTape() as tape:
            features, state = model.compute_features(batch[:, :-1], state)
            vectors, bias = model.vectors, model.bias
            if sample:
                candidate_ids, correction, targets = sample
                vectors = tf.gather(vectors, candidate_ids)
                bias = tf.gather(bias, candidate_ids) + correction
            logits = tf.matmul(tf.reshape(features, [-1, features.shape[-1]]), vectors, False, True)
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
                tf.reshape(targets, [-1]), logits + bias
            )
            loss = tf.reduce_sum(losses * tf.reshape(target_mask, [-1])) / tf.reduce_sum(
                target_mask
            )
        gradients = map(tf.convert_to_tensor, tape.gradient(loss, model.get_ordered_variables()))
        self.optimizer.apply(list(gradients), model.get_ordered_variables())
        return state


def _build_padded_sequences(tokens: Array, sequence_length: int) -> Array:
    """Split each message into sequences, pad its last one, and shuffle all of them."""
    starts = np.flatnonzero(tokens == START_ID)
    ends = np.append(starts[1:], len(tokens))
    sequence_counts = -(-(ends - starts - 1) // sequence_length)
    message_indices = np.repeat(np.arange(len(starts)), sequence_counts)
    offsets = starts[message_indices] + sequence_length * (
        np.arange(len(message_indices))
        - (sequence_counts.cumsum() - sequence_counts)[message_indices]
    )
    rows = np.lib.stride_tricks.sliding_window_view(
        np.pad(tokens, (0, sequence_length)), sequence_length + 1
    )[offsets]
    rows[np.arange(sequence_length + 1) >= (ends[message_indices] - offsets)[:, None]] = START_ID
    return np.random.default_rng(0).permutation(rows)
