"""Compares `wordfleet simulate` with Flower's simulation, and scales the authors tenfold."""

import argparse
import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks import DATA_DIRECTORY
from benchmarks.comparison.systems import build_peer_environment
from benchmarks.support import network_isolation
from benchmarks.support.resource_usage import measure_command
from wordfleet import readers
from wordfleet.array_types import Array
from wordfleet.data.vocabulary import Vocabulary
from wordfleet.recipe import Recipe
from wordfleet.storage.run_directory import RunDirectory
from wordfleet_client.training.batches import TokenStream
from wordfleet_client.training.phrase_deduplication import mask_repeated_phrases
from wordfleet_server.simulation.dataset import FederatedDataset
from wordfleet_server.simulation.sampling import CohortSampler
from wordfleet_server.vocabulary import counting

SOFTMAX_BY_PEER = {"Flower with Keras": "exact", "the same with our sampled softmax": "sampled"}
# Timing excludes these first rounds (setup) and the last round (wordfleet's validation).
_SETUP_ROUND_COUNT = 2
_MESSAGES_PER_AUTHOR, _WORDS_PER_MESSAGE = 10, 10  # Typical of a chat room.
Results = dict[str, float]
_SPEED_COLUMNS = {
    "updates": "updates a second",
    "cpu_update": "CPU ms an update",
    "megabytes": "peak MB",
}
_SCALE_COLUMNS = {
    "megabytes": "peak MB",
    "largest_megabytes": "the driver's",
    "round": "seconds a round",
}
_SCALE_COLUMNS |= {"cpu_round": "CPU seconds a round", "seconds": "seconds in all"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    corpus = DATA_DIRECTORY / "corpora/onstartups.jsonl.gz"
    parser.add_argument("corpus", nargs="?", type=Path, default=corpus)
    parser.add_argument("--cohorts", nargs="*", type=int, default=[10, 100])
    parser.add_argument("--updates", type=int, default=400, help="the minimum number to time")
    parser.add_argument(
        "--peers", nargs="*", choices=SOFTMAX_BY_PEER.values(), default=SOFTMAX_BY_PEER.values()
    )
    parser.add_argument("--authors", nargs="*", type=int, default=[10_000, 100_000])
    parser.add_argument("--save", type=Path, help="a JSON file for the results")
    options = parser.parse_args()
    if options.cohorts and not options.corpus.exists():
        parser.error(f"{options.corpus} does not exist; pass a corpus")
    if options.cohorts and options.peers and not network_isolation.is_isolation_available():
        parser.error("Flower's Ray runs in a network namespace, which needs `unshare` and `ip`")

    speed_results = {
        cohort_size: _measure_speed(options.corpus, cohort_size, options.updates, options.peers)
        for cohort_size in options.cohorts
    }
    for cohort_size, systems in speed_results.items():
        _print_table(f"cohort of {cohort_size}", systems, _SPEED_COLUMNS)
    scale_results = {
        f"{author_count:,}": _measure_scaling(author_count, options.updates)
        for author_count in options.authors
    }
    if scale_results:
        _print_table("authors", scale_results, _SCALE_COLUMNS)
    if options.save:
        options.save.write_text(
            json.dumps({"speed": speed_results, "scale": scale_results}, indent=1)
        )


def _print_table(title: str, rows: dict[str, Results], columns: dict[str, str]) -> None:
    """Print a Markdown table. Parentheses show each value's ratio to the first row's."""
    baseline = next(iter(rows.values()))
    print(f"\n| {title} | {' | '.join(columns.values())} |\n{'| --- ' * (len(columns) + 1)}|")
    for name, results in rows.items():
        cells = [f"{results[key]:{',.0f' if results[key] >= 100 else '.3g'}}" for key in columns]
        ratios = [
            f" ({results[key] / baseline[key]:.3g}×)" * (results is not baseline) for key in columns
        ]
        print(f"| {name} | {' | '.join(map(str.__add__, cells, ratios))} |")


def _measure_speed(
    corpus: Path, cohort_size: int, update_count: int, peers: Sequence[str]
) -> dict[str, Results]:
    round_count = -(-update_count // cohort_size) + 3
    with tempfile.TemporaryDirectory(prefix="wf-") as temporary_directory:
        directory = Path(temporary_directory)
        # A warm-up run fills the graph cache.
        measure_command(_build_simulate_command(corpus, directory / "warmup", 1, 1))
        results = {
            "wordfleet": _measure_run(
                _build_simulate_command(corpus, directory / "run", cohort_size, round_count),
                directory / "run",
            )
        }
        _write_cohort_arrays(corpus, directory, cohort_size, round_count)
        environment = network_isolation.build_isolated_environment(directory)
        environment |= build_peer_environment(1)
        for name in (name for name, softmax in SOFTMAX_BY_PEER.items() if softmax in peers):
            module = (sys.executable, "-m", "benchmarks.peers.simulated")
            command = network_isolation.build_isolated_command(
                *module, directory, cohort_size, round_count, SOFTMAX_BY_PEER[name]
            )
            results[name] = _measure_run(command, directory / SOFTMAX_BY_PEER[name], environment)
    return results


def _measure_scaling(author_count: int, update_count: int) -> Results:
    with tempfile.TemporaryDirectory(prefix="wf-") as temporary_directory:
        corpus, warmup_directory, run_directory = (
            Path(temporary_directory, name) for name in ("text.jsonl", "warmup", "run")
        )
        # A warm-up run, so that TensorFlow's compilation isn't counted as the simulator's memory.
        _generate_corpus(corpus, min(author_count, 2000))
        measure_command(_build_simulate_command(corpus, warmup_directory, 1, 1))
        _generate_corpus(corpus, author_count)
        return _measure_run(
            _build_simulate_command(corpus, run_directory, 50, update_count // 4 + 3), run_directory
        )


def _measure_run(
    command: Sequence[object], output_directory: Path, environment: dict[str, str] | None = None
) -> Results:
    print(f"Running {' '.join(map(str, command))}", file=sys.stderr)
    usage = measure_command(command, environment, RunDirectory(output_directory).rounds_file)
    records = RunDirectory(output_directory).read_records()[_SETUP_ROUND_COUNT:-1]
    elapsed_seconds, update_count, word_count = (
        sum(dict[str, Any](record)[key] for record in records)
        for key in ("seconds", "devices", "trained_words")
    )
    cpu_seconds_per_round = usage.compute_cpu_seconds_per_round(
        _SETUP_ROUND_COUNT, _SETUP_ROUND_COUNT + len(records)
    )
    return {
        "updates": update_count / elapsed_seconds,
        "all_words": word_count,
        "round": median(record["seconds"] for record in records),
        "cpu_round": cpu_seconds_per_round,
        "cpu_update": 1000 * cpu_seconds_per_round * len(records) / update_count,
        "megabytes": usage.total_peak_megabytes,
        "largest_megabytes": usage.max_process_megabytes,
        "seconds": usage.elapsed_seconds,
    }


def _build_simulate_command(
    corpus: Path, output_directory: Path, cohort_size: int, round_count: int
) -> list[object]:
    settings = {
        "cohort": cohort_size,
        "rounds": round_count,
        "validate_every": round_count,
        "warm_start_words": 0,
    }
    command = [sys.executable, "-m", "wordfleet", "simulate", corpus, "--out", output_directory]
    return [*command, *(f"--set={key}={value}" for key, value in settings.items())]


def _write_cohort_arrays(corpus: Path, directory: Path, cohort_size: int, round_count: int) -> None:
    """Write the token IDs that `simulate` trains on in each round, for the peer to train on."""
    recipe = Recipe.load().with_overrides(cohort=cohort_size)
    with FederatedDataset(corpus, readers.EVERYONE) as dataset:
        vocabulary = Vocabulary(
            counting.select_vocabulary(dataset.compute_word_counts(recipe), recipe)
        )
        dataset.set_vocabulary(vocabulary)
        frequencies = counting.estimate_frequencies(len(vocabulary.words))
        arrays: dict[str, Array] = {"frequencies": frequencies}
        sampler = CohortSampler(dataset.author_token_counts, recipe)
        for round_number in range(round_count):
            for cohort_index, author in enumerate(sampler.sample_cohort(round_number)):
                seed, max_tokens = [recipe.seed, author], recipe.max_round_tokens
                stream = TokenStream(
                    dataset.read_author_tokens(author, max_tokens, [*seed, round_number]), seed
                )
                token_count = min(len(stream), max_tokens)
                tokens = stream.read_tokens(round_number * token_count, token_count + 1)
                arrays[f"text {round_number} {cohort_index}"] = mask_repeated_phrases(
                    tokens, frequencies
                )
    np.savez(directory / "arrays.npz", allow_pickle=False, **arrays)


def _generate_corpus(path: Path, author_count: int) -> None:
    """Write messages of common words, sampled by Zipf's law."""
    words = np.array(counting.load_public_words(Recipe.load())[:30_000], object)
    rng, cumulative_weights = np.random.default_rng(0), np.cumsum(1 / np.arange(1, len(words) + 1))
    with path.open("w") as file:
        for author in range(author_count):
            for message in words[
                np.searchsorted(
                    cumulative_weights,
                    cumulative_weights[-1] * rng.random((_MESSAGES_PER_AUTHOR, _WORDS_PER_MESSAGE)),
                )
            ]:
                file.write(json.dumps({"user": f"author {author}", "text": " ".join(message)}))
                file.write("\n")


if __name__ == "__main__":
    main()
