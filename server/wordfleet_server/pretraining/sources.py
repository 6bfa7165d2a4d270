"""A directory of text as tokenized sources: one for each file or subdirectory in it."""

import hashlib
import re
from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatch
from itertools import count, repeat
from pathlib import Path

import numpy as np

from wordfleet import readers
from wordfleet.array_types import Array, TokenIds
from wordfleet.data.casing import CasingCounter, restore_casing
from wordfleet.data.splits import SPLITS, Split
from wordfleet.data.tokenizer import SPECIAL_TOKENS, START, is_word, tokenize
from wordfleet.data.vocabulary import Vocabulary
from wordfleet.errors import WordfleetError
from wordfleet.readers.message import split_long_message
from wordfleet.recipe import Recipe
from wordfleet_server.callbacks import Callback
from wordfleet_server.vocabulary import counting

# Of every 200 messages, one is validation text and one is test text.
_SPLIT_CYCLE: tuple[Split, ...] = ("train",) * 4 + ("validation", "test") + ("train",) * 194
# A source's share of the training tokens grows as this power of its size.
_SIZE_EXPONENT = 0.75


@dataclass(frozen=True)
class Source:
    """`token_indices` index the corpus's distinct tokens. `weight` is a relative share."""

    name: str
    token_indices: dict[Split, Array]
    weight: float


def parse_weight_factors(assignments: Iterable[str]) -> dict[str, float]:
    factors_by_pattern = {}
    for assignment in assignments:
        if not (match := re.fullmatch(r"(.+?) *= *(\d*\.?\d+)", assignment.strip())):
            raise WordfleetError(
                f"--weight {assignment} is not PATTERN=FACTOR. Write it as in --weight 'chat*=1.5'."
            )
        factors_by_pattern[match[1]] = float(match[2])
    return factors_by_pattern


class SourceCorpus:
    def __init__(
        self,
        directory: Path,
        selection: readers.Selection,
        factors_by_pattern: dict[str, float],
        callback: Callback,
    ) -> None:
        """A source's weight is multiplied by the factor of each pattern that matches its name."""
        self._index_by_token: dict[str, int] = defaultdict(count().__next__)
        self._casing_counter, self._token_id_by_index = CasingCounter(), np.zeros(0, np.uint16)
        names = sorted(
            {
                (*path.relative_to(directory).parts, "")[0]
                for path in readers.list_corpus_files(directory)
            }
        )
        for pattern in factors_by_pattern:
            if not any(fnmatch(name, pattern) for name in names):
                raise WordfleetError(
                    f"--weight {pattern} matches no source in {directory}. "
                    f"Use a pattern such as 'chat*' for some of: {', '.join(names[:30])}."
                )
        self.sources: list[Source] = []
        for number, name in enumerate(names, 1):
            callback.on_status(f"Reading source {number} of {len(names)}: {name or directory}")
            token_indices = self._tokenize_source(directory / name, selection)
            factors = [
                factor for pattern, factor in factors_by_pattern.items() if fnmatch(name, pattern)
            ]
            if weight := len(token_indices["train"]) ** _SIZE_EXPONENT * float(np.prod(factors)):
                self.sources.append(Source(name, token_indices, weight))
        if not self.sources:
            raise readers.create_empty_corpus_error(directory)

    def compute_fingerprint(self) -> str:
        digest = hashlib.sha256("\n".join(self._index_by_token).encode(errors="replace"))
        for source in self.sources:
            digest.update(f"{source.weight:.6g}".encode() + source.token_indices["train"].data)
        return digest.hexdigest()

    def count_words_by_split(self) -> dict[str, int]:
        word_flags = np.array([*map(is_word, self._index_by_token)])
        return {
            split: sum(
                int(word_flags[source.token_indices[split]].sum()) for source in self.sources
            )
            for split in SPLITS
        }

    def select_vocabulary(self, public_words: list[str], recipe: Recipe) -> list[str]:
        """Rank words by the product of their frequencies in the mixture and on the public list.

        The list's frequency lowers the rank of a word that is common only in these sources.
        """
        indices = np.fromiter(map(self._index_by_token.get, public_words, repeat(-1)), np.int32)
        counts, frequencies = np.zeros((2, len(public_words)))
        for source in self.sources:
            tokens = source.token_indices["train"]
            source_counts = np.bincount(tokens, minlength=len(self._index_by_token) + 1)[indices]
            counts += source_counts
            frequencies += source_counts * source.weight / len(tokens)
        counting.validate_text_size(words_by_split := self.count_words_by_split())
        counting.validate_coverage(counts, words_by_split["train"], recipe)
        scores = frequencies * counting.compute_zipf_frequencies(len(public_words))
        ranked_indices = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)].tolist()
        selected = [index for index in ranked_indices if is_word(public_words[index])]
        del selected[recipe.vocabulary - len(SPECIAL_TOKENS) :]
        words = [public_words[index] for index in selected]
        casing_counts = self._casing_counter.get_casing_counts(words)
        return restore_casing(words, counts[selected], casing_counts, recipe.language)

    def set_vocabulary(self, vocabulary: Vocabulary) -> None:
        self._token_id_by_index = vocabulary.encode_tokens(self._index_by_token)

    def read_tokens(self, source: Source, split: Split) -> TokenIds:
        return self._token_id_by_index[source.token_indices[split]]

    def read_held_out_tokens(self, split: Split) -> TokenIds:
        return np.concatenate([self.read_tokens(source, split) for source in self.sources])

    def _tokenize_source(self, path: Path, selection: readers.Selection) -> dict[Split, Array]:
        get_index, indices = self._index_by_token.__getitem__, {key: array("I") for key in SPLITS}
        texts = (
            text
            for message in readers.read_corpus(path, selection)
            for text, _ in split_long_message(message.text)
        )
        for number, text in enumerate(texts):
            split = _SPLIT_CYCLE[number % len(_SPLIT_CYCLE)]
            indices[split].extend(map(get_index, (START, *tokenize(text))))
            if split == "train":
                self._casing_counter.add_text(text)
        return {split: np.asarray(values) for split, values in indices.items()}
