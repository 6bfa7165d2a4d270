"""The n-gram baseline: an interpolated modified Kneser-Ney 5-gram (Chen and Goodman 1998).

Like the network, it uses special tokens as context, never uses context from before the start of a
message, and distributes all probability over the vocabulary's words.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from wordfleet.array_types import Array, FloatArray, TokenIds
from wordfleet.data.vocabulary import FIRST_WORD_ID, START_ID, Vocabulary
from wordfleet.model.metrics import MetricSums, sum_ranked_targets
from wordfleet.storage.run_directory import RunDirectory
from wordfleet.storage.tensors import read_tensors, write_tensors

NGRAM_FILE = "ngram.safetensors"
_FORMAT_VERSION = 1
_TOKEN_BITS = 16  # A key is `row << _TOKEN_BITS | token_id`.
_TOP_K = 4  # Ties rank the target last, so top-3 also needs the fourth highest probability.
_BLOCK_TOKENS = 1 << 18
# The tensor names in `NGRAM_FILE` for the fields of `NGramLevel`, in the same order.
_STORED_FIELD_NAMES = ("keys", "backoffs", "starts", "words", "chances")


class NGramLevel(NamedTuple):
    """The contexts of one length and their successor words, in compressed sparse row form.

    A context's key packs the row of its suffix in the previous level with its oldest token. Its
    successors are `token_ids[row_offsets[row] : row_offsets[row + 1]]`. Any other word has
    `backoff_weights[row]` times its probability in the previous level.
    """

    context_keys: Array
    backoff_weights: FloatArray
    row_offsets: Array
    token_ids: TokenIds
    probabilities: FloatArray


@dataclass(frozen=True)
class NGramModel:
    vocabulary: Vocabulary
    unigram: FloatArray
    levels: list[NGramLevel]
    run_id: str | None = None

    @classmethod
    def fit(
        cls, tokens: TokenIds, vocabulary: Vocabulary, order: int = 5, min_count: int = 1
    ) -> Self:
        """Estimate from `tokens`: concatenated messages, each preceded by the start token.

        N-grams of two or more tokens with under `min_count` occurrences are pruned, and their
        probability goes to the backoff weight. Contexts left with no n-gram are pruned too.
        """
        levels: list[NGramLevel] = []
        word_count = len(vocabulary) - FIRST_WORD_ID
        probabilities: Array = np.full(1, 1 / word_count, np.float32)
        pruned_rows = np.zeros(1, np.int64)  # The previous level's row indices after pruning.
        for keys, ngrams, counts, occurrences, suffix_indices in _count_ngrams(tokens, order):
            is_retained = occurrences >= (min_count if levels else 1)
            if not is_retained.any():
                break
            rows = ngrams >> _TOKEN_BITS
            discounts = np.where(is_retained, _compute_discounts(counts), counts)
            totals = np.bincount(rows, counts)
            backoff_weights = (np.bincount(rows, discounts) / totals).astype(np.float32)
            discounted_probabilities = ((counts - discounts) / totals[rows]).astype(np.float32)
            probabilities = (
                discounted_probabilities + backoff_weights[rows] * probabilities[suffix_indices]
            )

            sizes = np.bincount(rows[is_retained], minlength=len(keys))
            keys = keys[has_ngrams := sizes > 0]
            keys = pruned_rows[keys >> _TOKEN_BITS] << _TOKEN_BITS | keys.astype(np.uint16)
            pruned_rows = np.cumsum(has_ngrams) - 1
            row_offsets = np.append(0, np.cumsum(sizes[has_ngrams])).astype(np.uint32)
            token_ids = ngrams[is_retained].astype(np.uint16)
            levels.append(
                NGramLevel(
                    keys,
                    backoff_weights[has_ngrams],
                    row_offsets,
                    token_ids,
                    probabilities[is_retained],
                )
            )
        unigram = np.zeros(len(vocabulary), np.float32)
        unigram[FIRST_WORD_ID:] = levels[0].backoff_weights[0] * np.float32(1 / word_count)
        unigram[levels[0].token_ids] = levels[0].probabilities
        return cls(vocabulary, unigram, levels[1:])

    def save(self, directory: Path) -> None:
        arrays = {
            f"{length}.{name}": array
            for length, level in enumerate(self.levels)
            for name, array in zip(_STORED_FIELD_NAMES, level, strict=True)
        }
        attributes = {
            "words": self.vocabulary.spellings,
            "levels": len(self.levels),
            "run_id": self.run_id,
        }
        write_tensors(
            directory / NGRAM_FILE, _FORMAT_VERSION, arrays | {"unigram": self.unigram}, attributes
        )

    @classmethod
    def load(cls, directory: Path) -> Self:
        arrays, attributes = read_tensors(directory / NGRAM_FILE, _FORMAT_VERSION)
        RunDirectory(directory).verify_membership(directory / NGRAM_FILE, attributes)
        levels = [
            NGramLevel(*(arrays[f"{length}.{name}"] for name in _STORED_FIELD_NAMES))
            for length in range(attributes["levels"])
        ]
        return cls(
            Vocabulary(attributes["words"]), arrays["unigram"], levels, attributes.get("run_id")
        )

    def predict_next(
        self, state: tuple[int, ...] | None, token_id: int
    ) -> tuple[tuple[int, ...], FloatArray]:
        """The state is a tuple of the most recent token IDs, newest first."""
        state = (token_id, *(state or ()))[: len(self.levels)]
        probabilities, row = self.unigram.copy(), 0
        for level, context_token in zip(self.levels, state, strict=False):
            key = row << _TOKEN_BITS | context_token
            row = int(level.context_keys.searchsorted(key))
            if row == len(level.context_keys) or level.context_keys[row] != key:
                break
            entries = slice(level.row_offsets[row], level.row_offsets[row + 1])
            probabilities *= level.backoff_weights[row]
            probabilities[level.token_ids[entries]] = level.probabilities[entries]
        return state, probabilities

    def predict_sequences(self, texts: Sequence[TokenIds]) -> Iterator[tuple[int, FloatArray]]:
        for text_index, text in enumerate(texts):
            state = None
            for token in text[:-1].tolist():
                state, probabilities = self.predict_next(state, token)
                yield text_index, probabilities

    def score_tokens(self, tokens: TokenIds) -> MetricSums:
        """Score concatenated messages exactly, without computing any full distribution."""
        word_positions = np.flatnonzero(tokens >= FIRST_WORD_ID)
        blocks = np.array_split(word_positions, len(word_positions) // _BLOCK_TOKENS + 1)
        target_probabilities, ranks = zip(
            *(self._rank_targets(tokens, positions) for positions in blocks), strict=True
        )
        return sum_ranked_targets(
            tokens, np.concatenate(target_probabilities), np.concatenate(ranks)
        )

    def _rank_targets(self, tokens: TokenIds, positions: Array) -> tuple[FloatArray, Array]:
        """Return the probability and rank (at most `_TOP_K`) of the tokens at `positions`.

        The top-k words of a context are among its successors and the top-k words of its suffix, so
        only `_TOP_K` candidates are carried from one level to the next.
        """
        target_probabilities = self.unigram[tokens[positions]]
        top_ids = np.tile(np.argsort(-self.unigram)[:_TOP_K], (len(positions), 1))
        top_probabilities = self.unigram[top_ids]
        active_indices, rows = np.arange(len(positions)), np.zeros(len(positions), np.int64)
        for distance, level in enumerate(self.levels, 1):
            rows, is_found = _search_keys(
                level.context_keys,
                rows << _TOKEN_BITS | tokens[positions[active_indices] - distance],
            )
            active_indices, rows = active_indices[is_found], rows[is_found]
            if not len(active_indices):
                break
            matched_probabilities, token_ids, probabilities = _look_up_successors(
                level, rows, tokens[positions[active_indices]]
            )
            backoff_weights = level.backoff_weights[rows]
            target_probabilities[active_indices] = np.maximum(
                matched_probabilities, target_probabilities[active_indices] * backoff_weights
            )
            is_distinct = (top_ids[active_indices][:, :, None] != token_ids[:, None, :]).all(2)
            token_ids = np.hstack([token_ids, top_ids[active_indices]])
            probabilities = np.hstack(
                [
                    probabilities,
                    top_probabilities[active_indices] * backoff_weights[:, None] * is_distinct,
                ]
            )
            top_indices = np.argsort(-probabilities)[:, :_TOP_K]
            top_ids[active_indices] = np.take_along_axis(token_ids, top_indices, 1)
            top_probabilities[active_indices] = np.take_along_axis(probabilities, top_indices, 1)
        return target_probabilities, np.count_nonzero(
            top_probabilities >= target_probabilities[:, None], axis=1
        )


def _count_ngrams(
    tokens: TokenIds, order: int
) -> Iterator[tuple[Array, Array, Array, Array, Array]]:
    """For each context length: keys, n-grams, Kneser-Ney counts, occurrences and suffix indices.

    Below the highest order, an n-gram's count is the number of distinct tokens that precede it,
    unless it starts a message.
    """
    positions = np.flatnonzero(tokens >= FIRST_WORD_ID)
    keys, rows = np.zeros(1, np.int64), np.zeros(len(positions), np.int64)
    ngrams, ngram_indices = np.unique(tokens[positions].astype(np.int64), return_inverse=True)
    suffix_indices = np.zeros(len(ngrams), np.int64)
    for distance in range(1, order + 1):
        is_extendable = (tokens[positions - distance + 1] != START_ID) & (distance < order)
        occurrences = np.bincount(ngram_indices, minlength=len(ngrams))
        counts = np.bincount(ngram_indices[~is_extendable], minlength=len(ngrams))
        positions, rows, ngram_indices = (
            positions[is_extendable],
            rows[is_extendable],
            ngram_indices[is_extendable],
        )
        longer_keys, rows = np.unique(
            rows << _TOKEN_BITS | tokens[positions - distance], return_inverse=True
        )
        longer_ngrams, longer_indices = np.unique(
            rows << _TOKEN_BITS | tokens[positions], return_inverse=True
        )
        longer_suffix_indices = np.empty(len(longer_ngrams), np.int64)
        longer_suffix_indices[longer_indices] = ngram_indices
        counts += np.bincount(longer_suffix_indices, minlength=len(ngrams))
        yield keys, ngrams, counts, occurrences, suffix_indices
        if not len(positions):
            return
        keys, ngrams, ngram_indices, suffix_indices = (
            longer_keys,
            longer_ngrams,
            longer_indices,
            longer_suffix_indices,
        )


def _compute_discounts(counts: Array) -> Array:
    """Return the discount for each count, with one estimate each for counts of 1, 2 and 3+.

    If there is too little text to estimate them, the discounts are 0.5, 1 and 1.5.
    """
    count_values = np.arange(1, 4)
    counts_of_counts = np.bincount(counts.clip(max=5), minlength=5)[1:5]
    discounts = count_values / 2
    if counts_of_counts.all():
        estimated = (
            count_values
            - (count_values + 1)
            * counts_of_counts[0]
            / (counts_of_counts[0] + 2 * counts_of_counts[1])
            * counts_of_counts[1:]
            / counts_of_counts[:3]
        )
        discounts = estimated if (estimated > 0).all() else discounts
    return np.asarray(discounts[counts.clip(max=3) - 1])


def _search_keys(keys: Array, query_keys: Array) -> tuple[Array, Array]:
    rows = np.searchsorted(keys, query_keys).clip(max=len(keys) - 1)
    return rows, keys[rows] == query_keys


def _look_up_successors(
    level: NGramLevel, rows: Array, targets: TokenIds
) -> tuple[FloatArray, TokenIds, FloatArray]:
    """Return each target's probability (0 if unseen), and its context's top-k successors."""
    rows, row_indices = np.unique(rows, return_inverse=True)
    sizes = (level.row_offsets[rows + 1] - level.row_offsets[rows]).astype(np.int64)
    start_offsets, entry_rows = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(rows)), sizes)
    entries = np.arange(len(entry_rows)) + (level.row_offsets[rows] - start_offsets)[entry_rows]
    token_ids, probabilities = level.token_ids[entries], level.probabilities[entries]
    target_entries, is_found = _search_keys(
        entry_rows << _TOKEN_BITS | token_ids, row_indices << _TOKEN_BITS | targets
    )
    # Positive floats have the same order as their bit patterns.
    sorted_entries = np.argsort((entry_rows << 32) - probabilities.view(np.int32))
    ranks = np.arange(_TOP_K)
    top_entries = sorted_entries[(start_offsets[:, None] + ranks).clip(max=len(sorted_entries) - 1)]
    is_valid = ranks < sizes[:, None]
    return (
        probabilities[target_entries] * is_found,
        (token_ids[top_entries] * is_valid)[row_indices],
        (probabilities[top_entries] * is_valid)[row_indices],
    )
