"""Converts a corpus to arrays for the peers, with wordfleet's split, tokenizer and vocabulary."""

import sys
from pathlib import Path

import numpy as np

from wordfleet.array_types import Array
from wordfleet.data import partitioning
from wordfleet.data.casing import CasingCounter
from wordfleet.data.splits import SPLITS
from wordfleet.data.vocabulary import Vocabulary
from wordfleet.recipe import Recipe
from wordfleet_client.data.dataset import LocalDataset
from wordfleet_server.vocabulary import counting


def prepare_dataset(corpus: Path, device_count: int, directory: Path) -> None:
    """Write `arrays.npz`: `frequencies`, and `train0`, `validation0`, `test0` and so on."""
    recipe = Recipe.load()
    partition_directories = [
        directory / f"text{device_index}" for device_index in range(device_count)
    ]
    partitioning.partition_corpus(corpus, partition_directories)
    datasets = [LocalDataset(path, path / ".cache") for path in partition_directories]
    public_words = counting.load_public_words(recipe)
    counts = np.array(
        [dataset.get_word_counts(public_words) for dataset in datasets], np.int64
    ).sum(axis=0)
    words_by_split: dict[str, int] = {
        split: sum(dataset.words_by_split[split] for dataset in datasets) for split in SPLITS
    }
    casing_counts = CasingCounter().get_casing_counts(public_words)
    vocabulary = Vocabulary(
        counting.select_vocabulary(
            counting.WordCounts(public_words, counts, counts, casing_counts, words_by_split, {}),
            recipe,
        )
    )
    arrays: dict[str, Array] = {"frequencies": counting.estimate_frequencies(len(vocabulary.words))}
    for device_index, dataset in enumerate(datasets):
        arrays |= {
            f"{split}{device_index}": dataset.encode_split(split, vocabulary) for split in SPLITS
        }
    np.savez(directory / "arrays.tmp.npz", allow_pickle=False, **arrays)
    (directory / "arrays.tmp.npz").replace(directory / "arrays.npz")


if __name__ == "__main__":
    prepare_dataset(Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
