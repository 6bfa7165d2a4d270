import numpy as np
import pytest
import wordfreq

from wordfleet import WordfleetError
from wordfleet.data.casing import CASING_PATTERNS
from wordfleet.data.tokenizer import SPECIAL_TOKENS, tokenize
from wordfleet.protocol import messages
from wordfleet.recipe import Recipe
from wordfleet_server.vocabulary import counting

RECIPE = Recipe.load()


def build_response(counts, train_word_count):
    word_counts = messages.compress_bytes(np.array(counts, "<u4").tobytes())
    casing_counts = messages.compress_bytes(bytes(4 * len(counts) * len(CASING_PATTERNS)))
    words_by_split = {"train": train_word_count, "validation": 9, "test": 9}
    return messages.WordCountResponse(
        word_counts=word_counts, casing_counts=casing_counts, words_by_split=words_by_split
    )


def select_from_responses(public_words, responses, recipe=RECIPE):
    return counting.select_vocabulary(
        counting.sum_word_counts(public_words, responses.items()), recipe
    )


def test_vocabulary_is_the_observed_public_words_by_total_count():
    responses = {
        "a": build_response([100, 0, 300, 9], 500),
        "b": build_response([500, 0, 100, 9], 700),
    }
    responses["faulty"] = build_response([10**6], 10**6)
    public_words = ["tea", "jam", "bun", "00"]
    assert select_from_responses(public_words, responses) == ["tea", "bun"]
    assert counting.sum_word_counts(public_words, responses.items()).words_by_device == {
        "a": 500,
        "b": 700,
    }


@pytest.mark.parametrize(
    "invalid_response",
    [
        build_response([0, 2**32 - 1], 500),
        build_response([1, 1], 10**15),
        build_response([1, 1], 500).model_copy(
            update={"casing_counts": messages.compress_bytes(b"\0\0\1\0" * 12)}
        ),
    ],
)
def test_implausible_counts_are_excluded(invalid_response):
    word_counts = counting.sum_word_counts(
        ["tea", "jam"], [("a", build_response([900, 0], 1000)), ("b", invalid_response)]
    )
    assert (counting.select_vocabulary(word_counts, RECIPE), word_counts.words_by_device) == (
        ["tea"],
        {"a": 1000},
    )


def test_words_can_be_ranked_by_how_many_devices_use_them():
    responses = {"a": build_response([900, 2, 3], 1000), "b": build_response([0, 2, 3], 5)}
    vocabulary = select_from_responses(
        ["tea", "jam", "bun"], responses, RECIPE.with_overrides(ranking="authors")
    )
    assert vocabulary == ["bun", "jam", "tea"]


def test_text_with_low_word_list_coverage_is_rejected():
    with pytest.raises(WordfleetError, match=r"cover only 20%.*language="):
        select_from_responses(["tea"], {"a": build_response([400], 2000)})


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en", "I don’t know, e.g. the U.S."),
        ("DE", "Die große Straße ist schön"),
        ("fr", "L'été, c’est déjà aujourd'hui"),
        ("el", "Ο λόγος της"),
    ],
)
def test_public_word_lists_match_the_tokenizers_spelling(language, text):
    public_words = counting.load_public_words(RECIPE.with_overrides(language=language))
    assert set(tokenize(text)) - set(SPECIAL_TOKENS) <= set(public_words)


def test_a_word_list_can_be_a_file_with_counts_and_capitals(tmp_path):
    (file := tmp_path / "words.txt").write_text("Tea 120\r\n\r\njam,7\ntea\n")
    assert counting.load_public_words(RECIPE.with_overrides(word_list=str(file))) == ["tea", "jam"]


def test_estimated_frequencies_depend_only_on_rank():
    frequencies = counting.estimate_frequencies(3)
    assert frequencies.sum() == pytest.approx(1)
    assert frequencies[-3:] * [3, 4, 5] == pytest.approx([1.277] * 3, rel=0.002)


@pytest.mark.parametrize("language", ["de", "fr", "es", "it", "nl", "fi", "tr"])
def test_non_english_text_requires_the_language_setting(language):
    frequencies = wordfreq.get_frequency_dict(language)

    def select_with_recipe(recipe):
        public_words = counting.load_public_words(recipe)
        counts = [round(frequencies.get(word, 0) * 1e6) for word in public_words]
        return select_from_responses(public_words, {"a": build_response(counts, 10**6)}, recipe)

    with pytest.raises(WordfleetError, match="--set language="):
        select_with_recipe(RECIPE)
    assert (
        len(select_with_recipe(RECIPE.with_overrides(language=language))) + len(SPECIAL_TOKENS)
        == RECIPE.vocabulary
    )
