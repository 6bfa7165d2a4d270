"""Alternate spellings of public words, for languages that wordfreq lists in one spelling only."""

import re
from collections.abc import Callable, Iterable

_CYRILLIC = dict(zip("abvgdđežzijklmnoprstćufhcčš", "абвгдђежзијклмнопрстћуфхцчш", strict=True))
_CYRILLIC |= {"lj": "љ", "nj": "њ", "dž": "џ"}
_LETTER = re.compile("lj|nj|dž|.")
_CEDILLAS = str.maketrans("șț", "şţ")

_TRANSLITERATORS: dict[str, Callable[[str], str]] = {
    # The tokenizer folds I to i, although its Turkish lowercase form is dotless.
    "tr": lambda word: re.sub("^ı", "i", word),
    "ro": lambda word: word.translate(_CEDILLAS),
    "sr": lambda word: _LETTER.sub(lambda letter: _CYRILLIC.get(letter[0], letter[0]), word),
}


def get_word_list_code(language: str) -> str:
    """wordfreq has one list, in Latin letters, for Serbian, Croatian and Bosnian."""
    return "sh" if language in ("sr", "hr", "bs") else language


def add_alternate_spellings(language: str, public_words: Iterable[str]) -> list[str]:
    """Insert each word's alternate spelling after it, so that word counts select the one in use."""
    if language not in _TRANSLITERATORS:
        return list(public_words)
    words = dict.fromkeys(public_words)
    transliterate = _TRANSLITERATORS[language]
    pairs = (
        (word, alternate if (alternate := transliterate(word)) not in words else word)
        for word in words
    )
    return list(dict.fromkeys(spelling for pair in pairs for spelling in pair))
