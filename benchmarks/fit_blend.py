"""Trains the reranker of personalized suggestions, with the base model, and overwrites its file.

    python -m benchmarks.fit_blend [RUN]

RUN replaces the base model. No author of the household benchmark's two splits is used.
"""

import random
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import DATA_DIRECTORY
from benchmarks.households.authors import (
    DEFAULT_CORPORA,
    TEST_WORDS,
    count_words,
    load_author_groups,
    take_words,
)
from benchmarks.households.fine_tuning import fine_tune_model
from wordfleet.array_types import Array, FloatArray
from wordfleet.base_model import BUILT_IN, resolve_run_path
from wordfleet.evaluation.keystrokes import PredictionStep, SimulatedMessage, iter_prediction_steps
from wordfleet.inference.candidates import CANDIDATE_COUNT, CandidateGenerator
from wordfleet.inference.lexicon import Lexicon
from wordfleet.inference.reranker import FORMAT_VERSION, WEIGHTS_FILE
from wordfleet.model.artifact import Model
from wordfleet.model.language_model import NeuralLanguageModel
from wordfleet.storage.tensors import write_tensors

# The base has seen the public sources, so they stand for a model that fits its owner well.
_PUBLIC_DIRECTORY = DATA_DIRECTORY / "public" / "en"
_AUTHOR_COUNTS = dict.fromkeys(DEFAULT_CORPORA, 48) | {
    _PUBLIC_DIRECTORY / "duraspace-irc.jsonl.xz": 12,
    _PUBLIC_DIRECTORY / "self-dialogue.jsonl.xz": 12,
}
# An author's history has one of these lengths in words, or as many as the author has.
_HISTORY_WORD_COUNTS = (0, 500, 2000, 4000, 5000, 5000, 8000, 100_000)
_PREFIX_LENGTHS, _MID_WORD_FRACTION = (1, 1, 1, 2, 2, 3, 4), 0.5
# An n-gram has no context cache, so this fraction of the examples is made without one.
_NO_CACHE_FRACTION = 0.08
# Without such authors, the reranker counts a history twice if a fleet has trained on it.
_FINE_TUNING_INTERVAL = 3
_HIDDEN_SIZES, _BATCH_SIZE, _EPOCHS, _LEARNING_RATE = (48, 24), 256, 8, 0.005


class Example(NamedTuple):
    """`features` has `CANDIDATE_COUNT` rows. Those after `candidate_count` are padding."""

    features: Array
    candidate_count: int
    target_index: int


def select_authors(corpus: Path, author_count: int) -> Iterator[list[SimulatedMessage]]:
    """Yield each author's history, followed by `TEST_WORDS` to type."""
    for index, messages in enumerate(load_author_groups(corpus).other_messages[:author_count]):
        history_word_count = _HISTORY_WORD_COUNTS[~index % len(_HISTORY_WORD_COUNTS)]
        history = take_words(messages, min(history_word_count, count_words(messages) - TEST_WORDS))
        yield [
            *(SimulatedMessage(text, is_scored=False) for text in history),
            *map(SimulatedMessage, take_words(messages[len(history) :], TEST_WORDS)),
        ]


def iter_author_steps(
    model: Model, authors: Iterator[list[SimulatedMessage]]
) -> Iterator[PredictionStep]:
    """Type each author's messages, some with a model that has been trained on their history."""
    lexicon = Lexicon(NeuralLanguageModel(model))
    for index, messages in enumerate(authors):
        history = [message.text for message in messages if not message.is_scored]
        author_model = model if index % _FINE_TUNING_INTERVAL else fine_tune_model(model, history)
        yield from iter_prediction_steps(
            NeuralLanguageModel(author_model), lexicon, [messages], personalize=True
        )


def generate_examples(steps: Iterator[PredictionStep]) -> Iterator[Example]:
    """Yield the candidate lists that contain the typed word, before it and in its middle."""
    rng = random.Random(0)
    for word, probabilities, history, context_cache, _ in steps:
        assert history
        generator = CandidateGenerator(
            probabilities, history, None if rng.random() < _NO_CACHE_FRACTION else context_cache
        )
        prefixes = ["", word[: min(rng.choice(_PREFIX_LENGTHS), len(word) - 1)]]
        for prefix in dict.fromkeys(prefixes[: 1 + (rng.random() < _MID_WORD_FRACTION)]):
            candidates = generator.select_candidates(prefix, CANDIDATE_COUNT)
            if word in candidates.words:
                features = generator.compute_features(candidates, prefix)
                padded = np.resize(features, (CANDIDATE_COUNT, features.shape[1]))
                yield Example(padded.astype("f2"), len(features), candidates.words.index(word))


def fit_reranker(examples: list[Example], epochs: int = _EPOCHS) -> dict[str, Array]:
    """Minimize each list's cross-entropy with Adam. Input scaling is folded into the weights."""
    features, candidate_counts, target_indices = map(np.array, zip(*examples, strict=True))
    is_padding = np.arange(CANDIDATE_COUNT) >= candidate_counts[:, None]
    rng, feature_count = np.random.default_rng(0), features.shape[2]
    sample = features[::10].astype(np.float32)
    mean, std = sample.mean((0, 1), "f8").astype("f4"), sample.std((0, 1), "f8").astype("f4") + 0.01
    first_size, second_size = _HIDDEN_SIZES
    shapes = {
        "first": (feature_count, first_size),
        "second": (first_size, second_size),
        "out": (second_size,),
    }
    weights = {
        name: rng.standard_normal(shape, np.float32) / shape[0] ** 0.5
        for name, shape in shapes.items()
    }
    for name, size in {
        "first_bias": first_size,
        "second_bias": second_size,
        "direct": feature_count,
    }.items():
        weights[name] = np.zeros(size, np.float32)
    moments = {name: np.zeros((2, *tensor.shape), np.float32) for name, tensor in weights.items()}
    step_count = epochs * len(target_indices) // _BATCH_SIZE
    for step in range(1, step_count + 1):
        batch_indices = rng.integers(len(target_indices), size=_BATCH_SIZE)
        rows = ((features[batch_indices] - mean) / std).reshape(-1, feature_count)
        learning_rate = _LEARNING_RATE * min(step / 200, 1 - step / step_count)
        for name, gradient in _compute_gradients(
            weights, rows, target_indices[batch_indices], is_padding[batch_indices]
        ).items():
            first_moment, second_moment = moments[name]
            first_moment += 0.1 * (gradient - first_moment)
            second_moment += 0.01 * (gradient**2 - second_moment)
            weights[name] -= learning_rate * (
                first_moment / (np.sqrt(second_moment) + 1e-6) + 0.03 * weights[name]
            )
    weights["first_bias"] -= mean / std @ weights["first"]
    weights["first"] /= std[:, None]
    weights["direct"] /= std
    return weights


def _compute_gradients(
    weights: dict[str, Array], rows: FloatArray, target_indices: Array, is_padding: Array
) -> dict[str, Array]:
    first_activations = np.maximum(rows @ weights["first"] + weights["first_bias"], 0)
    second_activations = np.maximum(
        first_activations @ weights["second"] + weights["second_bias"], 0
    )
    scores = (second_activations @ weights["out"] + rows @ weights["direct"]).reshape(
        len(target_indices), -1
    )
    scores[is_padding] = -np.inf
    score_gradient = np.exp(scores - scores.max(1, keepdims=True))
    score_gradient /= score_gradient.sum(1, keepdims=True)
    score_gradient[np.arange(len(target_indices)), target_indices] -= 1
    score_gradient = score_gradient.ravel() / len(target_indices)
    second_gradient = score_gradient[:, None] * weights["out"] * (second_activations > 0)
    first_gradient = second_gradient @ weights["second"].T * (first_activations > 0)
    return {
        "out": score_gradient @ second_activations,
        "direct": score_gradient @ rows,
        "second": first_activations.T @ second_gradient,
        "second_bias": second_gradient.sum(0),
        "first": rows.T @ first_gradient,
        "first_bias": first_gradient.sum(0),
    }


def main(run: str = BUILT_IN) -> None:
    model, examples = Model.load(resolve_run_path(run)), list[Example]()
    for corpus, author_count in _AUTHOR_COUNTS.items():
        print(f"Typing {author_count} authors of {corpus.name}", flush=True)
        examples += generate_examples(
            iter_author_steps(model, select_authors(corpus, author_count))
        )
    print(f"Fitting to {len(examples):,} candidate lists", flush=True)
    write_tensors(WEIGHTS_FILE, FORMAT_VERSION, fit_reranker(examples), {})
    print(f"Wrote {WEIGHTS_FILE}")


if __name__ == "__main__":
    main(*sys.argv[1:])
