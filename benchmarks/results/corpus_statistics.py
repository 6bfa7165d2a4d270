"""The 2023 paper's statistics of a corpus."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from wordfleet import readers
from wordfleet.array_types import Array
from wordfleet.data.casing import fold_case
from wordfleet.recipe import Recipe
from wordfleet_server.simulation.dataset import FederatedDataset
from wordfleet_server.vocabulary import counting


@dataclass(frozen=True)
class CorpusStatistics:
    """Statistics of the training authors.

    `authors_per_thousand` is the mean number of authors in 1,000 who use a vocabulary word.
    """

    author_token_counts: Array
    authors_per_thousand: float
    vocabulary_overlap: float

    @classmethod
    def from_corpus(cls, corpus: Path) -> Self:
        author_ranking_recipe = Recipe.load().with_overrides(ranking="authors")
        with FederatedDataset(corpus, readers.EVERYONE) as dataset:
            word_counts = dataset.compute_word_counts(author_ranking_recipe)
        words_by_count, words_by_authors = (
            {*map(fold_case, counting.select_vocabulary(word_counts, recipe))}
            for recipe in (Recipe.load(), author_ranking_recipe)
        )
        author_fraction = word_counts.author_counts[
            [word in words_by_count for word in word_counts.public_words]
        ].mean() / len(dataset.author_token_counts)
        return cls(
            np.sort(dataset.author_token_counts),
            1000 * float(author_fraction),
            len(words_by_count & words_by_authors) / len(words_by_count),
        )
