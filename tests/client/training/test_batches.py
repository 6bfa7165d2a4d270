"""Tests of token streams and batching."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wordfleet.data.vocabulary import FIRST_WORD_ID
from wordfleet.protocol.client_config import ClientConfig
from wordfleet.recipe import Recipe
from wordfleet_client.training.batches import (
    TokenStream,
    create_batches,
    pack_sequences,
    pad_sequences,
)

corpora = st.lists(st.lists(st.integers(1, 99), max_size=9), min_size=1, max_size=20)


def join_messages(messages):
    return np.array([token for message in messages for token in (0, *message)], np.uint16)


def split_messages(tokens):
    return [message[1:].tolist() for message in np.split(tokens, np.flatnonzero(tokens == 0)[1:])]


@given(corpora, st.integers(0, 5))
def test_epoch_contains_each_complete_message_once(messages, epoch):
    stream = TokenStream(join_messages(messages), [1])
    assert sorted(split_messages(stream.read_tokens(epoch * len(stream), len(stream)))) == sorted(
        messages
    )


@given(corpora, st.integers(0, 300), st.integers(0, 300))
def test_read_tokens_depends_only_on_position(messages, position, token_count):
    expected = TokenStream(join_messages(messages), [1]).read_tokens(0, position + token_count)
    assert np.array_equal(
        TokenStream(join_messages(messages), [1]).read_tokens(position, token_count),
        expected[position:],
    )


def test_each_epoch_has_a_new_order():
    stream = TokenStream(join_messages([[token_id] for token_id in range(1, 50)]), [1])
    assert not np.array_equal(stream.read_tokens(0, 98), stream.read_tokens(98, 98))


@given(st.integers(2, 200), st.integers(1, 5), st.integers(1, 6))
def test_packing_makes_each_token_a_target_once_with_contiguous_rows(
    token_count, batch_size, sequence_length
):
    batches = pack_sequences(
        np.arange(1, token_count + 1, dtype=np.uint16), batch_size, sequence_length
    )
    inputs, targets = batches[:, :-1], batches[:, 1:]
    assert sorted(targets[targets > 0]) == list(range(2, token_count + 1))
    assert np.array_equal(inputs[targets > 0] + 1, targets[targets > 0])
    assert np.array_equal(batches[:-1, -1], batches[1:, 0])
    assert np.count_nonzero(targets == 0) < batch_size * sequence_length


def test_padded_sequences_restart_per_message_and_align_to_last_word():
    tokens = join_messages([[31, 32, 33, 34, 9], [9], [41, 9]])
    assert pad_sequences(tokens, 3, False).tolist() == [
        [0, 31, 32, 33],
        [33, 34, 9, 0],
        [0, 41, 9, 0],
    ]
    assert pad_sequences(tokens, 3, True).tolist() == [
        [0, 31, 32, 33],
        [0, 0, 33, 34],
        [0, 0, 0, 41],
    ]


@given(corpora, st.sampled_from(["packed", "padded"]), st.integers(1, 9), st.integers(1, 6))
def test_a_pass_makes_each_word_a_target_once(messages, sequences, batch_size, sequence_length):
    recipe = Recipe.load().with_overrides(
        sequences=sequences, batch_size=batch_size, window=sequence_length
    )
    tokens = np.append(join_messages(messages), np.uint16(0))
    batches = create_batches(tokens, ClientConfig.from_recipe(recipe), np.random.default_rng(0))
    targets = [token for batch in batches for token in batch[1:].flat if token >= FIRST_WORD_ID]
    assert sorted(targets) == sorted(tokens[tokens >= FIRST_WORD_ID])
    assert all(
        batch.shape[0] == sequence_length + 1 and batch.shape[1] <= batch_size for batch in batches
    )
