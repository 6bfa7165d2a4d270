"""Restores the casing of words that the tokenizer has case-folded: "London", "USB", "Straße".

A device sends no strings, so spellings are derived from counts of casing patterns per public word.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, repeat
from operator import not_

import numpy as np
import regex

from wordfleet.array_types import Array

# UNINFORMATIVE counts capitals that any word would have, such as at the start of a sentence.
CASING_PATTERNS = UNINFORMATIVE, CAPITAL, UPPER, UPPER_PLURAL, SECOND_CAPITAL, SHARP_S = range(6)

_WORD_PATTERN = regex.compile(
    r"(?<!\w)(?:(?i:[cdjlmnst]|qu)['’](?=\p{Lu}))?(\p{L}(?:['’]?[\p{L}\p{M}])*+)(?!\w)"
)
_ENGLISH_I = frozenset({"i", "i'm", "i've", "i'll", "i'd"})


def fold_case(spelling: str) -> str:
    """Return the case-folded token for `spelling`."""
    return unicodedata.normalize("NFC", spelling.replace("İ", "i").replace("’", "'").casefold())


def restore_final_sigma(word: str) -> str:
    """Undo the case folding of a Greek word's final sigma."""
    return word[:-1] + "ς" if word.endswith("σ") and len(word) > 1 else word


def capitalize_word(word: str) -> str:
    """Capitalize `word`, unless it already contains a capital, as "iPhone" does."""
    return word[0].title() + word[1:] if word.islower() else word


def find_cased_spellings(text: str) -> Iterator[tuple[str, bool]]:
    """Yield each word that contains a capital or an ß, and whether its casing is informative."""
    for line in text.splitlines():
        is_mixed_case, chunks = not line.isupper(), line.split()
        lowercase_flags = map(
            str.islower, line.replace("ß", "S").split() if "ß" in line else chunks
        )
        for index in compress(range(len(chunks)), map(not_, lowercase_flags)):
            if "/" not in (chunk := chunks[index]) and "@" not in chunk:
                previous_character = chunks[index - 1][-1] if index else "."
                is_mid_sentence = previous_character.isalnum() or previous_character in ",;"
                for word in (chunk,) if chunk.isalpha() else _WORD_PATTERN.findall(chunk):
                    if word != word.casefold():
                        yield (
                            word,
                            is_mixed_case
                            and (is_mid_sentence or not word[1:].islower())
                            and word != "A",
                        )


class CasingCounter:
    """Counts the casing patterns in one device's text."""

    def __init__(self) -> None:
        self._spelling_counts: Counter[tuple[str, bool]] = Counter()

    def add_text(self, text: str) -> None:
        self._spelling_counts.update(find_cased_spellings(text))

    def remove_text(self, text: str) -> None:
        """Undo an `add_text` call with the same `text`."""
        for key in find_cased_spellings(text):
            self._spelling_counts[key] -= 1
            if not self._spelling_counts[key]:
                del self._spelling_counts[key]

    def get_casing_counts(self, public_words: Iterable[str]) -> Array:
        """Return a row of counts per public word, with a column per `CASING_PATTERNS` entry."""
        row_indices: dict[str, int] = {}
        table = np.zeros((len(self._spelling_counts) + 1, len(CASING_PATTERNS)), "<u4")
        for (spelling, is_informative), count in self._spelling_counts.items():
            row = table[row_indices.setdefault(fold_case(spelling), len(row_indices))]
            if "ß" in spelling:
                row[SHARP_S] += count
            if not spelling.islower():
                row[_classify_casing(spelling) if is_informative else UNINFORMATIVE] += count
        return table[np.fromiter(map(row_indices.get, public_words, repeat(-1)), np.int32)]


def restore_casing(
    words: Sequence[str], counts: Array, casing_counts: Array, language: str
) -> list[str]:
    """Return the most frequent spelling of each word, from its count and its `casing_counts`."""
    is_english = language.lower() == "en"
    return [
        capitalize_word(word)
        if is_english and word in _ENGLISH_I
        else _choose_spelling(word, count, row)
        for word, count, row in zip(words, counts.tolist(), casing_counts.tolist(), strict=True)
    ]


def _classify_casing(spelling: str) -> int:
    if len(spelling) > 1 and spelling.isupper():
        return UPPER
    if spelling.endswith("s") and spelling[1:-1].isupper():
        return UPPER_PLURAL
    return CAPITAL if spelling[0].isupper() else SECOND_CAPITAL


def _choose_spelling(word: str, count: int, pattern_counts: list[int]) -> str:
    spelling = restore_final_sigma(word)
    if 2 * pattern_counts[SHARP_S] > count:
        # Replace the last "ss" ("Schlossstraße"), or the first two letters of "sss" ("Maßstab").
        spelling = regex.sub(r"(?r)(?<!s)ss", "ß", spelling, count=1)
    spelling_by_pattern = {
        CAPITAL: capitalize_word(spelling),
        UPPER: spelling.upper(),
        UPPER_PLURAL: spelling[:-1].upper() + spelling[-1],
        SECOND_CAPITAL: spelling[0] + spelling[1:2].upper() + spelling[2:],
    }
    # People drop the capital of a name far more often than they add one to a plain word.
    if 2.5 * sum(pattern_counts[pattern] for pattern in spelling_by_pattern) > max(
        count - pattern_counts[UNINFORMATIVE], 1
    ):
        spelling = spelling_by_pattern[max(spelling_by_pattern, key=pattern_counts.__getitem__)]
    return spelling if fold_case(spelling) == word else word
