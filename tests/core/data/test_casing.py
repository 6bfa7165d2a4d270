from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wordfleet.data.casing import CasingCounter, fold_case, restore_casing
from wordfleet.data.tokenizer import is_word, tokenize
from wordfleet.recipe import Recipe
from wordfleet_server.vocabulary.public_casing import restore_public_casing


def infer_spellings(text, language="en"):
    casing_counter, counts = CasingCounter(), Counter(filter(is_word, tokenize(text)))
    casing_counter.add_text(text)
    words = list(counts)
    actual = restore_casing(
        words, np.array(list(counts.values())), casing_counter.get_casing_counts(words), language
    )
    return dict(zip(words, actual, strict=True))


def test_only_informative_capitals_are_counted():
    text = (
        "Then i'm in London. Then USB CDs iPhone broke\nThen WHY\nWHY OH WHY\nso why why, London?"
    )
    assert list(infer_spellings(text).values()) == [
        *["then", "I'm", "in", "London", "USB", "CDs", "iPhone", "broke", "why", "oh", "so"]
    ]


def test_removing_a_text_undoes_adding_it():
    casing_counter = CasingCounter()
    for text in ("to London", "in London by USB"):
        casing_counter.add_text(text)
    casing_counter.remove_text("in London by USB")
    assert casing_counter.get_casing_counts(["london", "usb"]).sum(1).tolist() == [1, 0]


def test_german_noun_capitals_and_sharp_s_are_restored():
    actual = infer_spellings("Die Straße ist groß, dass der Maßstab zur Schlossstraße passt.", "de")
    expected = "die Straße ist groß dass der Maßstab zur Schlossstraße passt"
    assert list(actual.values()) == expected.split()


def test_only_english_capitalizes_i_and_greek_keeps_final_sigma():
    assert list(infer_spellings("vedo i λόγος", "it").values()) == ["vedo", "i", "λόγος"]


@given(st.text("aAsSßẞıIİiσςΣǅﬁ'’ .\n"))
def test_spelling_always_folds_to_its_word(text):
    assert all(fold_case(spelling) == word for word, spelling in infer_spellings(text).items())


def test_without_casing_counts_spellings_come_from_public_text(tmp_path):
    words = ["i", "the", "europe", "government", "january", "zzz"]
    actual = restore_public_casing(words, Recipe.load())
    assert actual == ["I", "the", "Europe", "government", "January", "zzz"]
    (word_list_path := tmp_path / "words.txt").write_text("Straße\nessen\nEssen\n")
    recipe = Recipe.load().with_overrides(word_list=str(word_list_path), language="de")
    assert restore_public_casing(["strasse", "essen"], recipe) == ["Straße", "essen"]
