"""How steady a device's choice between two models is, on a few hundred words of one author.

For each score it reports the share of samples that choose the model with the higher top-3 accuracy
on all of that author's text, and the mean and spread of the difference between the models.
"""

import json
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import typer

from benchmarks.households.authors import read_messages_by_author, take_words
from wordfleet.array_types import Array
from wordfleet.base_model import resolve_run_path
from wordfleet.data.tokenizer import START, tokenize
from wordfleet.data.vocabulary import FIRST_WORD_ID, UNKNOWN_ID
from wordfleet.model.artifact import Model
from wordfleet.model.language_model import NeuralLanguageModel
from wordfleet_client.models import held_out_score

_AUTHOR_WORDS = 3000
_UNRANKED = 10**6


class WordResults(NamedTuple):
    """One entry for each typed word. An out-of-vocabulary word has a probability of 0."""

    probabilities: Array
    ranks: Array


_SCORES: dict[str, Callable[[WordResults], float]] = {
    "device's score": lambda results: held_out_score.compute_score(results.probabilities),
    "floor 1e-3": lambda results: held_out_score.compute_score(results.probabilities, 1e-3),
    "in-vocabulary log-probability": lambda results: float(
        np.log(results.probabilities[results.probabilities > 0]).mean()
    ),
    "top-1": lambda results: float(np.mean(results.ranks <= 1)),
    "top-3": lambda results: float(np.mean(results.ranks <= 3)),
}


def score_words(model: Model, messages: list[str]) -> WordResults:
    texts = [model.vocabulary.encode_tokens([START, *tokenize(text)]) for text in messages]
    ranks: list[list[int]] = [[] for _ in texts]
    positions = [0] * len(texts)
    for index, probabilities in NeuralLanguageModel(model).predict_sequences(texts):
        positions[index] += 1
        if (target_id := texts[index][positions[index]]) >= FIRST_WORD_ID:
            ranks[index].append(
                int((probabilities[FIRST_WORD_ID:] >= probabilities[target_id]).sum())
            )
        elif target_id == UNKNOWN_ID:
            ranks[index].append(_UNRANKED)
    probabilities = held_out_score.compute_word_probabilities(model, np.concatenate(texts))
    return WordResults(probabilities, np.concatenate(ranks))


def measure_steadiness(
    models: list[Model], authors: list[list[str]], sample_words: int
) -> dict[str, Any]:
    agreements, differences, top3_differences = defaultdict(list), defaultdict(list), []
    for messages in authors:
        first, second = (score_words(model, messages) for model in models)
        top3_differences.append(_SCORES["top-3"](first) - _SCORES["top-3"](second))
        for start in range(0, len(first.ranks) - sample_words + 1, sample_words):
            samples = [
                WordResults(*(values[start : start + sample_words] for values in results))
                for results in (first, second)
            ]
            for name, compute_score in _SCORES.items():
                differences[name].append(compute_score(samples[0]) - compute_score(samples[1]))
                agreements[name].append((differences[name][-1] >= 0) == (top3_differences[-1] >= 0))
    return {
        "top3_difference": round(float(np.mean(top3_differences)), 4),
        "samples": len(agreements["top-1"]),
        "scores": {
            name: {
                "agreement": round(float(np.mean(agreements[name])), 3),
                "mean_difference": round(float(np.mean(differences[name])), 4),
                "standard_deviation": round(float(np.std(differences[name])), 4),
            }
            for name in _SCORES
        },
    }


def main(corpus: Path, run: str, other_run: str, authors: int = 8, sample_words: int = 300) -> None:
    """Neither run may have trained on `corpus`'s most prolific authors."""
    models = [Model.load(resolve_run_path(name)) for name in (run, other_run)]
    texts = [
        take_words(messages, _AUTHOR_WORDS)
        for messages in read_messages_by_author(corpus)[:authors]
    ]
    print(json.dumps(measure_steadiness(models, texts, sample_words)))


if __name__ == "__main__":
    typer.run(main)
