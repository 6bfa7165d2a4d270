"""Classification of the text that opens an entry: a speaker's name, or a label in notes."""

import re
from functools import lru_cache
from pathlib import Path

_LABEL_WORDS = frozenset(
    word
    for line in Path(__file__).with_name("label_words.txt").read_text("utf-8").splitlines()
    if not line.startswith("#")
    for word in line.split()
)
_WORD = re.compile(r"[^\W\d_]+")
_ROMAN_NUMERAL = re.compile(r"[ivxl]+")
_PHONE_NUMBER = re.compile(r"\+?\d[\d ().-]{6,20}")
_HANDLE = re.compile(r"@\w\S*|\w[\w.+-]*[_@#\d][\w.@#-]*")
_NAME_PARTICLES = frozenset(("de", "da", "di", "van", "von", "der", "al", "el", "bin", "la"))
_MAX_NAME_WORDS = 4


@lru_cache(maxsize=4096)
def is_label(name: str) -> bool:
    """Return whether `name` is a label such as "Note", "Day 3" or "For the sauce"."""
    words = _WORD.findall(name.casefold())
    if not words:
        return not _PHONE_NUMBER.fullmatch(name) and any(map(str.isascii, name))
    if "@" in name or not _is_label_word(words[0]):
        return False
    # "Rose Day" and "Summer Lee" are names, although they contain label words.
    return not is_proper_name(name) or all(
        _is_label_word(word) or _ROMAN_NUMERAL.fullmatch(word) for word in words
    )


@lru_cache(maxsize=4096)
def is_proper_name(name: str) -> bool:
    """Return whether `name` is a phone number, a handle, or a few words with no lowercase start."""
    if _PHONE_NUMBER.fullmatch(name) or _HANDLE.fullmatch(name):
        return True
    words = name.split()
    return len(words) <= _MAX_NAME_WORDS and not any(
        word[0].islower() and word not in _NAME_PARTICLES for word in words
    )


def is_account(name: str) -> bool:
    """Return whether `name` is a phone number or an address, which no label is."""
    return bool(_PHONE_NUMBER.fullmatch(name) and name[0] == "+") or "@" in name[1:]


def _is_label_word(word: str) -> bool:
    return word in _LABEL_WORDS or (len(word) > 3 and word.removesuffix("s") in _LABEL_WORDS)
