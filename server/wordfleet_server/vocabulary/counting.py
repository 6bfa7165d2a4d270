"""Selects the vocabulary: the most frequent public words, by the devices' summed counts."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from wordfleet.array_types import Array, FloatArray
from wordfleet.data.casing import CASING_PATTERNS, restore_casing
from wordfleet.data.splits import SPLITS
from wordfleet.data.tokenizer import SPECIAL_TOKENS, is_word, tokenize
from wordfleet.errors import WordfleetError
from wordfleet.protocol import messages
from wordfleet.readers.message import read_nonempty_lines
from wordfleet.recipe import Recipe
from wordfleet_server import response_validation
from wordfleet_server.vocabulary import transliteration
from wordfleet_server.vocabulary.public_casing import restore_public_casing

MIN_TRAINING_WORDS = 1000
CORPUS_WORD_LIST = "corpus"
# A language's most frequent words cover over half of its text, and under a third of another
# language's. The full list doesn't discriminate: the English list covers 80% of German text.
_COVERAGE_WORD_COUNT, _MIN_COVERAGE = 3000, 0.4
# Special tokens are never targets, so their probability is effectively zero.
_SPECIAL_TOKEN_FREQUENCY = 1e-30


@dataclass(frozen=True)
class WordCounts:
    """Word statistics, summed over devices.

    `counts` (occurrences in the training text), `author_counts` (authors or devices that use the
    word) and `casing_counts` (by `CASING_PATTERNS`) are indexed like `public_words`.
    `words_by_device` counts training words. After a secure sum, `casing_counts` is None and
    `words_by_device` is empty.
    """

    public_words: list[str]
    counts: Array
    author_counts: Array
    casing_counts: Array | None
    words_by_split: dict[str, int]
    words_by_device: dict[str, int]


def load_public_words(recipe: Recipe) -> list[str]:
    """Load the public words, most frequent first. No other word can enter the shared model."""
    if recipe.word_list == CORPUS_WORD_LIST:
        raise WordfleetError(
            "A device sends no words, so only simulations and baselines take word_list=corpus. "
            "Omit it, or give a file."
        )
    if recipe.word_list:
        path = Path(recipe.word_list)
        if not path.is_file():
            raise WordfleetError(f"There is no word list {path}. Check the word_list setting.")
        tokens = (token for _, line in read_nonempty_lines(path) for token in tokenize(line))
        return list(dict.fromkeys(filter(is_word, tokens)))
    import wordfreq

    files_by_language = wordfreq.available_languages("best")
    language = recipe.language.lower()
    if transliteration.get_word_list_code(language) not in files_by_language:
        raise WordfleetError(
            f"There is no public word list for the language {recipe.language!r}. "
            "Set word_list to a file, or language to one of: "
            f"{' '.join(sorted(files_by_language))}."
        )
    frequency_bins = wordfreq.read_cBpack(
        files_by_language[transliteration.get_word_list_code(language)]
    )
    return transliteration.add_alternate_spellings(
        language, (word for frequency_bin in frequency_bins for word in frequency_bin)
    )


def sum_word_counts(
    public_words: list[str], responses: Iterable[tuple[str, messages.WordCountResponse]]
) -> WordCounts:
    """Sum the valid `responses`. Per-word counts of individual devices are not retained."""
    counts, author_counts = np.zeros((2, len(public_words)), np.int64)
    casing_counts = np.zeros((len(public_words), len(CASING_PATTERNS)), np.int64)
    words_by_split: Counter[str] = Counter()
    words_by_device = {}
    for name, response in responses:
        with suppress(ValueError, KeyError):  # Skip a malformed response, so the run can start.
            train_word_count = response.words_by_split["train"]
            device_counts = np.frombuffer(
                messages.decompress_bytes(response.word_counts), "<u4"
            ).reshape(len(public_words))
            device_casing_counts = np.frombuffer(
                messages.decompress_bytes(response.casing_counts), "<u4"
            ).reshape(casing_counts.shape)
            if not response_validation.is_plausible_word_count(
                train_word_count, device_counts, device_casing_counts
            ):
                continue
            casing_counts += device_casing_counts
            counts += device_counts
            author_counts += device_counts > 0
            words_by_split.update(response.words_by_split)
            words_by_device[name] = train_word_count
    return WordCounts(
        public_words,
        counts,
        author_counts,
        casing_counts,
        {split: words_by_split[split] for split in SPLITS},
        words_by_device,
    )


def select_vocabulary(totals: WordCounts, recipe: Recipe) -> list[str]:
    """Return the vocabulary's spellings, most frequent first."""
    public_words, counts, words_by_split = totals.public_words, totals.counts, totals.words_by_split
    validate_text_size(words_by_split)
    observed_indices = np.flatnonzero(counts)
    primary_sort_key = totals.author_counts if recipe.ranking == "authors" else counts
    ranked_indices = [
        index
        for index in observed_indices[
            np.lexsort((-counts[observed_indices], -primary_sort_key[observed_indices]))
        ]
        if is_word(public_words[index])
    ]
    validate_coverage(counts, words_by_split["train"], recipe)
    selected_indices = ranked_indices[: recipe.vocabulary - len(SPECIAL_TOKENS)]
    if totals.casing_counts is None:
        return restore_public_casing([public_words[index] for index in selected_indices], recipe)
    return restore_casing(
        [public_words[index] for index in selected_indices],
        counts[selected_indices],
        totals.casing_counts[selected_indices],
        recipe.language,
    )


def validate_text_size(words_by_split: dict[str, int]) -> None:
    train_count, validation_count, test_count = (words_by_split[split] for split in SPLITS)
    if train_count < MIN_TRAINING_WORDS or not validation_count or not test_count:
        raise WordfleetError(
            f"There is too little text: {train_count:,} words to train on and "
            f"{validation_count + test_count:,} held out. "
            f"Give at least {MIN_TRAINING_WORDS * 5 // 4:,} words, "
            "in ten or more different messages."
        )


def validate_coverage(counts: Array, training_words: int, recipe: Recipe) -> None:
    """Raise if the text is in another language. `counts` follow the order of the public list."""
    coverage_counts = counts if recipe.word_list else counts[:_COVERAGE_WORD_COUNT]
    if (coverage := coverage_counts.sum() / training_words) < _MIN_COVERAGE:
        raise WordfleetError(
            f"The main words of the public list ({recipe.word_list or recipe.language}) cover only "
            f"{coverage:.0%} of the text. Name the text's language, as in --set language=de, "
            "or give a list with --set word_list=FILE."
        )


def select_public_vocabulary(recipe: Recipe) -> list[str]:
    """Return the first words of the public list, which are independent of the training text."""
    token_count = min(recipe.shared_vocabulary or recipe.vocabulary, recipe.vocabulary)
    words = islice(filter(is_word, load_public_words(recipe)), token_count - len(SPECIAL_TOKENS))
    return restore_public_casing(list(words), recipe)


def estimate_frequencies(word_count: int, by_rank: bool = True) -> FloatArray:
    """Estimate the frequencies of the special tokens, followed by those of `word_count` words."""
    frequencies = (
        compute_zipf_frequencies(word_count) if by_rank else np.full(word_count, 1 / word_count)
    )
    return np.append([_SPECIAL_TOKEN_FREQUENCY] * len(SPECIAL_TOKENS), frequencies).astype(
        np.float32
    )


def compute_zipf_frequencies(word_count: int) -> FloatArray:
    """Compute frequencies by Zipf's law, with the steeper tail of real text.

    They are sent to every device and stored in the model. Given the true frequencies, a device
    could subtract its own counts to recover the other devices' counts.
    """
    ranks = np.arange(word_count)
    frequencies = 1 / ((ranks + 3) * (1 + ranks / 2000))
    return np.asarray(frequencies / frequencies.sum())
