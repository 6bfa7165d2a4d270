import pytest
from hypothesis import given
from hypothesis import strategies as st

from wordfleet.data.tokenizer import SPECIAL_TOKENS, count_words, is_word, tokenize


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hello, World!", "hello , world !"),
        ("Don’t say “it's”", "don't say \" it's \""),
        ("'quoted' dogs'", "' quoted ' dogs '"),
        ("Cafe\u0301 CAFÉ ﬁne", "café café fine"),
        ("Straße İstanbul ΛΌΓΟΣ", "strasse istanbul λόγοσ"),
        ("Привет, мир", "привет , мир"),
        ("नमस्ते दुनिया।", "नमस्ते दुनिया ."),
        ("l'eau qu’il", "l ' eau qu ' il"),
        ("well-known e.g. U.S.", "well - known e.g . u.s ."),
        ("wait... what?!! so…", "wait … what ? ! so …"),
        ("$1,200.50 at 10:30 on 2024-01-31", "$ <number> at <number> on <number>"),
        ("u01234: x86_64 3rd 90's ½", "<number> : <number> <number> <number> <number>"),
        ("see https://a.example/b?c=1, www.x.org.", "see <link> , <link> ."),
        ("(example.com/page) sources.list", "( <link> ) sources . list"),
        ("write to ann.lee+x@mail.example.org.", "write to <address> ."),
        ("@ann u/bob /r/cats #ubuntu and/or", "<handle> <handle> <handle> <handle> and / or"),
        ("nice 👍🏽👍 =*=", "nice <symbol> <symbol>"),
        ("one\r\n\r\ntwo\u00a0three", "one <line> two three"),
        ("\ufeffsoft\u00adware", "software"),
        ("<start> <number>", "<symbol> start <symbol> <symbol> number <symbol>"),
        ("don`t un'altra example.ai/ann كَتَبَ", "don't un ' altra <link> كتب"),
        ("  ", ""),
    ],
)
def test_tokenize_returns_expected_tokens(text, expected):
    assert tokenize(text) == expected.split()


@given(st.text())
def test_every_token_is_special_or_a_word_without_digits(text):
    for token in tokenize(text):
        assert (token in SPECIAL_TOKENS) != is_word(token)
        assert not any(character.isdigit() or character.isspace() for character in token)


@given(st.text(), st.text())
def test_space_separated_texts_tokenize_independently(first, second):
    def extract_words(text):
        return list(filter(is_word, tokenize(text)))

    assert extract_words(f"{first} {second}") == extract_words(first) + extract_words(second)


@pytest.mark.parametrize("unit", ["a.", "a-", "a@", "1,"])
def test_oversized_chunk_is_one_special_token(unit):
    assert tokenize(unit * 1_000_000) == ["<symbol>"]


@given(st.text())
def test_count_words_matches_tokenize(text):
    assert count_words(text.split()) == sum(map(is_word, tokenize(text)))
