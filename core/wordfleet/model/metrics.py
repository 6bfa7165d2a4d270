"""Model metrics on packed text, computed with the exact softmax."""

import math
import operator
from dataclasses import dataclass
from typing import Self

import numpy as np

from wordfleet.array_types import Array, TokenIds
from wordfleet.data.vocabulary import FIRST_WORD_ID, START_ID, UNKNOWN_ID
from wordfleet.model import batching

SCORE_NAMES = ("top1", "top3", "perplexity", "coverage", "words")
# Text is scored in blocks of this many tokens, to bound memory use.
BLOCK_TOKENS = 1 << 15


@dataclass(frozen=True)
class MetricSums:
    """Sums over typed words. They are additive, so a fleet's scores equal its pooled text's."""

    word_count: int = 0
    in_vocabulary_count: int = 0
    top1_hits: int = 0
    top3_hits: int = 0
    loss_sum: float = 0.0

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(operator.add, vars(self).values(), vars(other).values()))

    def compute_scores(self) -> dict[str, float]:
        """An out-of-vocabulary word counts as a miss, and is excluded from the perplexity."""
        if not self.in_vocabulary_count:
            return {}
        return {
            "top1": self.top1_hits / self.word_count,
            "top3": self.top3_hits / self.word_count,
            "perplexity": math.exp(self.loss_sum / self.in_vocabulary_count),
            "coverage": self.in_vocabulary_count / self.word_count,
            "words": self.word_count,
        }


def score_tokens(create_graph: batching.GraphFactory, tokens: TokenIds) -> MetricSums:
    """Score `tokens`: concatenated messages, each preceded by the start token."""
    return sum(
        (_score_block(create_graph, block) for block in split_into_blocks(tokens)), MetricSums()
    )


def _score_block(create_graph: batching.GraphFactory, block: TokenIds) -> MetricSums:
    batches = batching.run_batches(
        create_graph, np.split(block, np.flatnonzero(block == START_ID)[1:])
    )
    return sum(
        (compute_metric_sums(graph["chances"], targets) for graph, targets, _ in batches),
        MetricSums(),
    )


def split_into_blocks(tokens: TokenIds, block_size: int = BLOCK_TOKENS) -> list[TokenIds]:
    """Split `tokens` at message boundaries into blocks of about `block_size` tokens."""
    starts = np.append(np.flatnonzero(tokens == START_ID), len(tokens))
    return np.split(
        tokens, starts[np.searchsorted(starts, np.arange(block_size, len(tokens), block_size))]
    )


def compute_metric_sums(probabilities: Array, targets: TokenIds) -> MetricSums:
    """Score `probabilities`, of shape (targets, vocabulary). A tie ranks the target last."""
    rows = np.flatnonzero(targets >= FIRST_WORD_ID)
    target_probabilities = probabilities[rows, targets[rows]]
    # Counting with `<` rather than `>=` ranks the target last if the probabilities are NaN.
    word_probabilities = probabilities[:, FIRST_WORD_ID:]
    ranks = np.array(
        [
            word_probabilities.shape[1]
            - np.count_nonzero(word_probabilities[row] < target_probability)
            for row, target_probability in zip(rows, target_probabilities, strict=True)
        ]
    )
    return sum_ranked_targets(targets, target_probabilities, ranks)


def sum_ranked_targets(targets: TokenIds, target_probabilities: Array, ranks: Array) -> MetricSums:
    """Return the metric sums, given the probability and rank of each in-vocabulary target."""
    return MetricSums(
        word_count=len(target_probabilities) + int(np.count_nonzero(targets == UNKNOWN_ID)),
        in_vocabulary_count=len(target_probabilities),
        top1_hits=int(np.count_nonzero(ranks <= 1)),
        top3_hits=int(np.count_nonzero(ranks <= 3)),
        loss_sum=float(-np.log(np.fmax(target_probabilities, 1e-30), dtype=np.float64).sum()),
    )
