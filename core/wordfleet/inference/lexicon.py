"""The words that can be suggested without a history: the model's, and the public word list's."""

from functools import lru_cache

from wordfleet.array_types import FloatArray
from wordfleet.data.casing import restore_final_sigma
from wordfleet.data.vocabulary import FIRST_WORD_ID, UNKNOWN_ID
from wordfleet.data.word_list import WordList
from wordfleet.inference.prefix_index import PrefixIndex
from wordfleet.model.language_model import LanguageModel, NeuralLanguageModel

_FIRST_RARE_ID = FIRST_WORD_ID + 1000
# The rank of a word that is not on the public list.
_UNLISTED_RANK = 400_000
# A short prefix matches thousands of public words, so its best matches are cached.
_MAX_CACHED_PREFIX_LENGTH, _CACHED_COMPLETION_COUNT = 2, 8


class Lexicon:
    """A public word is on the model's word list and not in its vocabulary."""

    def __init__(self, model: LanguageModel) -> None:
        self.vocabulary = vocabulary = model.vocabulary
        self.prefix_index = PrefixIndex(vocabulary.words)
        self.encoded_word_list = (
            model.encoded_word_list if isinstance(model, NeuralLanguageModel) else b""
        )
        self._word_list = WordList(self.encoded_word_list, vocabulary.words)
        self._find_cached_completions = lru_cache(512)(self._word_list.find_completions)

    def get_top_k(self, probabilities: FloatArray, prefix: str, k: int) -> list[str]:
        """Return the `k` most probable words that start with `prefix`, best first."""
        scored_words = [
            (float(probabilities[token_id]), self.vocabulary.words[token_id - FIRST_WORD_ID])
            for token_id in self.prefix_index.get_top_k(probabilities, prefix, k)
        ]
        if public_words := self.find_public_words(prefix, k):
            rare_probability = compute_rare_probability(probabilities)
            scored_words += [
                (rare_probability * estimate_rare_share(rank), word) for word, rank in public_words
            ]
            scored_words.sort(key=lambda scored_word: -scored_word[0])
        return [word for _, word in scored_words[:k]]

    def find_public_words(self, prefix: str, count: int) -> list[tuple[str, float]]:
        """Return the `count` most frequent public words with `prefix`, and none if it is empty."""
        if len(prefix) <= _MAX_CACHED_PREFIX_LENGTH and count <= _CACHED_COMPLETION_COUNT:
            return self._find_cached_completions(prefix, _CACHED_COMPLETION_COUNT)[:count]
        return self._word_list.find_completions(prefix, count)

    def find_public_rank(self, word: str) -> float:
        return self._word_list.find_rank(word) or _UNLISTED_RANK

    def has_word_with_prefix(self, prefix: str) -> bool:
        return bool(
            len(self.prefix_index.find_by_prefix(prefix)) or self.find_public_words(prefix, 1)
        )

    def get_spelling(self, word: str) -> str:
        """Return the usual spelling. A public word is in lower case, with any final sigma."""
        if (token_id := self.vocabulary.get_token_id(word)) != UNKNOWN_ID:
            return self.vocabulary.spellings[token_id - FIRST_WORD_ID]
        return restore_final_sigma(word)


def compute_rare_probability(probabilities: FloatArray) -> float:
    """A word outside the vocabulary is probable where the model predicts a rare word."""
    return float(probabilities[_FIRST_RARE_ID:].sum()) + 1e-3


def estimate_rare_share(rank: float) -> float:
    """Estimate by Zipf's law the probability of the word at `rank`, given that a word is rare."""
    return 0.3 / ((rank + 1000) * (1 + rank / 10_000))
