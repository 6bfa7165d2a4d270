import pytest

from wordfleet.data.tokenizer import tokenize
from wordfleet_server.vocabulary.transliteration import add_alternate_spellings


@pytest.mark.parametrize(
    ("language", "public_words", "text"),
    [
        ("tr", ["ışık", "için"], "Işık ışık İçin"),
        ("ro", ["și", "țară"], "Şi ţară și țară"),
        ("sr", ["ljubav", "džep", "čaj"], "Љубав џеп чај ljubav"),
    ],
)
def test_alternate_spellings_are_added_without_duplicates(language, public_words, text):
    words = add_alternate_spellings(language, public_words)
    assert set(tokenize(text)) <= set(words)
    assert len(set(words)) == len(words)


def test_other_languages_are_unchanged():
    assert add_alternate_spellings("en", ["ışık", "și"]) == ["ışık", "și"]
