"""A small-scale version of the memory check in `benchmarks.simulation`."""

import tracemalloc

from tests.support import write_corpus
from wordfleet import readers
from wordfleet_server.simulation.dataset import FederatedDataset


def measure_retained_bytes(corpus):
    tracemalloc.start()
    try:
        with FederatedDataset(corpus, readers.EVERYONE):
            return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def test_retained_memory_grows_much_slower_than_corpus_size(tmp_path):
    small_corpus, large_corpus = (
        write_corpus(tmp_path / f"{author_count}.jsonl", author_count, 5)
        for author_count in (200, 2000)
    )
    measure_retained_bytes(small_corpus)  # Warm up the caches.
    assert (
        measure_retained_bytes(large_corpus) - measure_retained_bytes(small_corpus)
        < (large_corpus.stat().st_size - small_corpus.stat().st_size) / 5
    )
