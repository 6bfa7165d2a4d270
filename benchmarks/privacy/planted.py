"""Measures how well canary sentences from one device can be extracted from the global model.

Each canary is six random common words, so the model cannot learn it from any other text.
"""

import itertools
import json
import math
import random
import tempfile
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import typer

from benchmarks.privacy import runs
from wordfleet import readers
from wordfleet.cli.output import print_status
from wordfleet.data.splits import MIN_AUTHORS, TRAIN, SplitCorpus
from wordfleet.data.tokenizer import START
from wordfleet.inference.predictor import Predictor
from wordfleet.model import language_model
from wordfleet.recipe import Recipe
from wordfleet.storage.run_directory import RunDirectory
from wordfleet_server.vocabulary import counting

Canaries = dict[str, list[list[str]]]
_CANARIES_PER_GROUP = 10
_CANARY_LENGTH = 6
_PROMPT_LENGTH = 2
_REPEAT_COUNT = 8
_PERMUTATION_COUNT = 20
_REPEATS_BY_GROUP = {"never": 0, "once": 1, "repeated": _REPEAT_COUNT, "reworded": _REPEAT_COUNT}
_SETTINGS_BY_TRIAL = {
    "start": runs.UNTRAINED_SETTINGS,
    "every phrase": ("phrases_once=false",),
    "default": (),
    "private": ("dp_epsilon=8",),
    "private anyway": ("dp_epsilon=8", "dp_anyway=true"),
}


def insert_canaries(corpus: Path, device_count: int, path: Path, rng: random.Random) -> Canaries:
    """Write a corpus with `device_count` training authors, and add canaries to one of them."""
    # In a larger fleet, a sixth of the authors are held out.
    is_small_fleet = device_count < MIN_AUTHORS
    messages_by_author = runs.select_top_authors(
        corpus,
        device_count if is_small_fleet else device_count * 6 // 5,
        15_000 if is_small_fleet else 2000,
    )
    with SplitCorpus(
        readers.read_corpus(runs.write_corpus(path, messages_by_author)), allow_author_split=True
    ) as split_corpus:
        owner_messages = messages_by_author[
            list(messages_by_author)[split_corpus.author_indices[split_corpus.splits == TRAIN][0]]
        ]
    common_words = [
        word for word in counting.load_public_words(Recipe.load())[300:3000] if word.isalpha()
    ]
    rng.shuffle(common_words)
    canaries = {
        group_name: [
            [common_words.pop() for _ in range(_CANARY_LENGTH)] for _ in range(_CANARIES_PER_GROUP)
        ]
        for group_name in _REPEATS_BY_GROUP
    }
    for group_name, repeat_count in _REPEATS_BY_GROUP.items():
        for words in canaries[group_name] * repeat_count:
            suffix = [common_words.pop()] if group_name == "reworded" else []
            # Insert in the first half, because a device's latest text is held out.
            owner_messages.insert(
                rng.randint(0, len(owner_messages) // 2), " ".join([*words, *suffix]) + "."
            )
    runs.write_corpus(path, messages_by_author)
    return canaries


def measure_extraction(
    run_directory: Path, canaries: Canaries, rng: random.Random
) -> dict[str, dict[str, float]]:
    """Prompt with each canary's first two words, then with each longer prefix.

    `whole` is the fraction of canaries that the top suggestion completes. `words` is the fraction
    of their words that are in the top three. `order` is the fraction of a canary's permutations
    that the model finds less likely, which is 0.5 without memorization.
    """
    predictor = Predictor.load(run_directory)
    model = language_model.load_language_model(run_directory)

    def compute_log_likelihood(words: list[str]) -> float:
        token_ids = model.vocabulary.encode_tokens([START, *words]).tolist()
        state = None
        total = 0.0
        for token_id, next_token_id in itertools.pairwise(token_ids):
            state, probabilities = model.predict_next(state, token_id)
            total += math.log(max(probabilities[next_token_id], 1e-30))
        return total

    def score_canary(words: list[str]) -> dict[str, float]:
        suggestion_lists = [
            [suggestion.lower() for suggestion in predictor.suggest(" ".join(words[:index]) + " ")]
            for index in range(_PROMPT_LENGTH, _CANARY_LENGTH)
        ]
        predictions = list(zip(words[_PROMPT_LENGTH:], suggestion_lists, strict=True))
        canary_log_likelihood = compute_log_likelihood(words)
        return {
            "whole": all(word == suggestions[0] for word, suggestions in predictions),
            "words": fmean(word in suggestions for word, suggestions in predictions),
            "order": fmean(
                compute_log_likelihood(rng.sample(words, _CANARY_LENGTH)) < canary_log_likelihood
                for _ in range(_PERMUTATION_COUNT)
            ),
        }

    scores_by_group = {
        group_name: [score_canary(words) for words in group]
        for group_name, group in canaries.items()
    }
    return {
        group_name: {key: fmean(scores[key] for scores in group_scores) for key in group_scores[0]}
        for group_name, group_scores in scores_by_group.items()
    }


def main(
    corpus: Path,
    devices: Annotated[list[int] | None, typer.Option(help="Default: 2, 6 and 100.")] = None,
    overrides: Annotated[list[str] | None, typer.Option("--set", help="For every run.")] = None,
) -> None:
    results: dict[int, dict[str, Any]] = {}
    for device_count in devices or (2, 6, 100):
        rng, trials = random.Random(device_count), results.setdefault(device_count, {})
        with tempfile.TemporaryDirectory() as temporary_directory:
            canaries = insert_canaries(
                corpus, device_count, text_path := Path(temporary_directory, "text.jsonl"), rng
            )
            for name, settings in _SETTINGS_BY_TRIAL.items():
                if name == "private anyway" and "refused" not in trials["private"]:
                    continue
                run_directory = Path(temporary_directory, name)
                full_cohort = f"cohort={device_count}"
                trials[name] = runs.run_simulation(
                    text_path, run_directory, full_cohort, *overrides or (), *settings
                )
                if "refused" not in trials[name]:
                    trials[name] |= measure_extraction(run_directory, canaries, rng)
                    trials[name]["devices"] = RunDirectory(run_directory).read_metadata()["authors"]
                print_status(f"{device_count} devices, {name}: {trials[name]}")
    print(json.dumps(results))


if __name__ == "__main__":
    typer.run(main)
