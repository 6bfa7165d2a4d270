"""A language's whole public word list, which a model carries to complete words that it lacks.

The encoding is one line of JSON, with the format version and each block's byte range, and then a
Zstandard block per first letter. A block has its words in sorted order, a line each, and then a
byte per word: the quantized logarithm of the word's frequency rank.
"""

import json
import math
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from operator import not_

import numpy as np
import zstandard

from wordfleet.data.tokenizer import is_word, tokenize
from wordfleet.errors import WordfleetError

_FORMAT_VERSION = 1
_LEVELS_PER_OCTAVE = 6
_RANK_BY_LEVEL = [2 ** (level / _LEVELS_PER_OCTAVE) for level in range(256)]
_SECTION_SEPARATOR = b"\n\n"


def encode_word_list(words: Sequence[str]) -> bytes:
    """Encode case-folded `words`, which are in descending order of frequency.

    An entry that the tokenizer would not return as one word, such as "00s", is omitted.
    """
    levels_by_initial: dict[str, dict[str, int]] = defaultdict(dict)
    for rank, word in enumerate(words, 1):
        is_plain_word = word.isascii() and word.isalpha()
        if is_plain_word or (word and is_word(word) and tokenize(word) == [word]):
            level = round(math.log2(rank) * _LEVELS_PER_OCTAVE)
            levels_by_initial[word[0]].setdefault(word, level)
    byte_ranges, blocks = {}, bytearray()
    for initial, levels in sorted(levels_by_initial.items()):
        sorted_words, start = sorted(levels), len(blocks)
        sections = "\n".join(sorted_words).encode(), bytes(map(levels.__getitem__, sorted_words))
        blocks += zstandard.compress(_SECTION_SEPARATOR.join(sections), 7)
        byte_ranges[initial] = start, len(blocks)
    header = json.dumps({"format": _FORMAT_VERSION, "blocks": byte_ranges}, separators=(",", ":"))
    return header.encode() + b"\n" + blocks


class _Block:
    """The sorted words with one first letter, as UTF-8 in a single buffer."""

    def __init__(self, words: list[str], levels: bytes) -> None:
        self._text = "\n".join([*words, ""]).encode()
        line_ends = np.flatnonzero(np.frombuffer(self._text, np.uint8) == ord("\n"))
        self._offsets = array("I", np.append(0, line_ends + 1).astype(np.uintc).tobytes())
        self.levels = np.frombuffer(levels, np.uint8)

    def __len__(self) -> int:
        return len(self.levels)

    def __getitem__(self, index: int) -> bytes:
        return self._text[self._offsets[index] : self._offsets[index + 1] - 1]


class WordList:
    """Prefix search in an encoded list, without `excluded_words`.

    A block is decompressed when it is first searched. `encoded` may be empty.
    """

    def __init__(self, encoded: bytes, excluded_words: Sequence[str] = ()) -> None:
        self._encoded, self._excluded_words = encoded, excluded_words
        self._blocks: dict[str, _Block] = {}

    def find_completions(self, prefix: str, count: int) -> list[tuple[str, float]]:
        """Return the `count` most frequent words that start with `prefix`, each with its rank."""
        if (block := self._get_block(prefix)) is None:
            return []
        start = bisect_left(block, key := prefix.encode(errors="replace"))
        levels = block.levels[start : bisect_left(block, key + b"\xff", start)]
        return [
            (block[start + index].decode(), _RANK_BY_LEVEL[levels[index]])
            for index in levels.argsort(kind="stable")[:count].tolist()
        ]

    def find_rank(self, word: str) -> float | None:
        """Return the approximate frequency rank of `word`, from 1, or None if it is not listed."""
        if (block := self._get_block(word)) is None:
            return None
        index = bisect_left(block, key := word.encode(errors="replace"))
        is_listed = index < len(block) and block[index] == key
        return _RANK_BY_LEVEL[block.levels[index]] if is_listed else None

    @cached_property
    def _compressed_blocks(self) -> dict[str, memoryview]:
        if not self._encoded:
            return {}
        body_offset = self._encoded.find(b"\n") + 1
        try:
            header = json.loads(self._encoded[:body_offset])
        except ValueError:
            header = {}
        if header.get("format") != _FORMAT_VERSION:
            raise WordfleetError(
                f"The model's word list is not in format {_FORMAT_VERSION}. Upgrade wordfleet."
            )
        body = memoryview(self._encoded)[body_offset:]
        return {initial: body[start:end] for initial, (start, end) in header["blocks"].items()}

    def _get_block(self, prefix: str) -> _Block | None:
        if (initial := prefix[:1]) not in self._blocks and initial in self._compressed_blocks:
            content = zstandard.decompress(self._compressed_blocks[initial])
            text, _, levels = content.partition(_SECTION_SEPARATOR)
            words = text.decode().split("\n")
            keep_flags = list(map(not_, map(set(self._excluded_words).__contains__, words)))
            self._blocks[initial] = _Block(
                list(compress(words, keep_flags)), bytes(compress(levels, keep_flags))
            )
        return self._blocks.get(initial)
