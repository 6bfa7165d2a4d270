"""Tests of the encoded public word list."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wordfleet import WordfleetError
from wordfleet.data.word_list import WordList, encode_word_list
from wordfleet.recipe import Recipe
from wordfleet_server.vocabulary.counting import load_public_words


def open_word_list(words, excluded_words=()):
    return WordList(encode_word_list(words), excluded_words)


def list_completions(word_list, prefix, count=100):
    return [word for word, _ in word_list.find_completions(prefix, count)]


def test_completions_are_in_frequency_order_without_excluded_words():
    word_list = open_word_list(["the", "they", "to", "thé", "then", "a", "theme"], ["they", "a"])
    assert list_completions(word_list, "th") == ["the", "thé", "then", "theme"]
    assert list_completions(word_list, "the", 2) == ["the", "then"]
    assert [list_completions(word_list, prefix) for prefix in ("a", "z", "tz", "")] == [[]] * 4


def test_entries_that_are_not_one_word_are_omitted():
    word_list = open_word_list(["", "00s", "a1", "a b", "a\nb", "😀", "ain't", "ain't"])
    assert list_completions(word_list, "a") == ["ain't"]


@given(st.lists(st.text("abéя", min_size=1, max_size=4), unique=True), st.text("abéя", min_size=1))
def test_search_matches_a_linear_scan(words, prefix):
    word_list = open_word_list(words)
    expected = {word for word in words if word.startswith(prefix)}
    assert set(list_completions(word_list, prefix, len(words))) == expected
    for rank, word in enumerate(words, 1):
        assert word_list.find_rank(word) == pytest.approx(rank, rel=0.06)
    assert (word_list.find_rank(prefix) is None) == (prefix not in words)


def test_empty_encoding_has_no_words_and_unknown_format_is_an_error():
    assert WordList(b"").find_completions("a", 3) == []
    with pytest.raises(WordfleetError, match="Upgrade wordfleet"):
        WordList(b'{"format": 2}\n').find_completions("a", 3)


def test_english_list_meets_its_size_limit():
    encoded = encode_word_list(load_public_words(Recipe.load()))
    assert len(encoded) <= 1_300_000
    assert list_completions(WordList(encoded), "tehuant", 1) == ["tehuantepec"]
