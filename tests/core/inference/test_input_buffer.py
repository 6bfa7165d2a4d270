"""Tests of incremental tokenization and casing."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wordfleet.data.tokenizer import START, tokenize
from wordfleet.inference.input_buffer import MAX_CONTEXT_CHARACTERS, InputBuffer

EDITS = st.lists(st.tuples(st.integers(0, 6), st.text("abß.,'1@ \n\r\u2028\u200b", max_size=8)))


def create_buffer(text):
    input_buffer = InputBuffer("don't".startswith)
    input_buffer.update_text(text)
    return input_buffer


@given(EDITS)
def test_incremental_tokens_match_tokenizer_after_any_edits(edits):
    input_buffer, text = InputBuffer(lambda _: False), ""
    for deleted_count, added_text in edits:
        text, previous_tokens = (
            text[: max(0, len(text) - deleted_count)] + added_text,
            list(input_buffer.tokens),
        )
        unchanged_count = input_buffer.update_text(text)
        assert [*input_buffer.tokens, *filter(None, [input_buffer.prefix])] == [
            START,
            *tokenize(text),
        ]
        assert input_buffer.tokens[:unchanged_count] == previous_tokens[:unchanged_count]


def test_long_text_is_truncated_to_a_bounded_suffix():
    input_buffer, text = (
        create_buffer(""),
        "".join(f"word {chr(97 + index % 26)}x, " for index in range(4000)),
    )
    for length in [*range(MAX_CONTEXT_CHARACTERS, len(text), 9), *range(len(text), 0, -450)]:
        input_buffer.update_text(text[:length] + " ")
        assert len(input_buffer.tokens) < 3500
        assert input_buffer.tokens[-100:] == tokenize(text[max(0, length - 900) : length])[-100:]


@pytest.mark.parametrize(
    ("text", "spelling", "expected"),
    [
        ("", "the", "The"),
        ("Yes. ", "the", "The"),
        ('He said "no!" ', "the", "The"),
        ("one\n", "the", "The"),
        ("Yes. ", "iPhone", "iPhone"),
        ("Yes, ", "the", "the"),
        ("fruit, e.g. ", "the", "the"),
        ("cats vs. ", "the", "the"),
        ("Ask Mr. ", "smith", "Smith"),
        ("Great! 😀 😀 ", "the", "The"),
        ("Yes. :-) ", "the", "The"),
        ("so 😀 ", "the", "the"),
        ("Note: ", "the", "the"),
        ("To do:\n- ", "the", "The"),
        ("¿", "qué", "Qué"),
        ("I don’", "don't", "don’t"),
        ("my CD", "CDs", "CDs"),
        ("İs", "istanbul", "İstanbul"),
        ("Yes. th", "the", "the"),
        ("in lon", "London", "London"),
        ("at Th", "the", "The"),
        ("at (TH", "the", "THE"),
        ("and I'", "I'm", "I'm"),
        ("a U", "USB", "USB"),
        ("a McD", "mcdonald", "McDonald"),
        ("die Stras", "Straße", "Straße"),
        ("die Straß", "strasse", "Straße"),
        ("die straß", "Straße", "Straße"),
    ],
)
def test_casing_follows_context_and_prefix(text, spelling, expected):
    input_buffer = InputBuffer(lambda prefix: prefix in ("i'", "don'"))
    input_buffer.update_text(text)
    assert input_buffer.apply_casing([spelling]) == [expected]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a (He", "He"),
        ("I don’", "don’"),
        ("x-Maß", "Maß"),
        ("cafe\u0301", "cafe\u0301"),
        ("a.", ""),
    ],
)
def test_raw_prefix_is_the_unnormalized_partial_word(text, expected):
    assert create_buffer(text).get_raw_prefix() == expected
