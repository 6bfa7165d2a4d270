"""Tests of the keystroke simulator."""

import random
import re
from dataclasses import replace

import pytest

from tests.support import generate_sentence, run_wordfleet
from wordfleet import Predictor
from wordfleet.data.tokenizer import START, tokenize
from wordfleet.data.word_list import encode_word_list
from wordfleet.evaluation.keystrokes import KeystrokeMetrics, KeystrokeSimulator, SimulatedMessage
from wordfleet.evaluation.model_evaluation import score_texts
from wordfleet.model import language_model
from wordfleet.model.artifact import Model
from wordfleet.model.ngram import NGramModel

RNG = random.Random(0)
MESSAGES_BY_AUTHOR = [
    [
        f"{generate_sentence(RNG)}{RNG.choice(['', ' Zebras graze', ' Ask Priya, ok?'])}"
        for _ in range(message_count)
    ]
    for message_count in [6, 1, 3, *[1] * 34]
]


@pytest.fixture(scope="module")
def ngram_run(trained_run, tmp_path_factory):
    vocabulary = language_model.load_language_model(trained_run[0]).vocabulary
    rng = random.Random(1)
    tokens = [token for _ in range(300) for token in (START, *tokenize(generate_sentence(rng)))]
    NGramModel.fit(vocabulary.encode_tokens(tokens), vocabulary).save(
        run_directory := tmp_path_factory.mktemp("ngram")
    )
    return run_directory


def measure_with_predictor(model, personalize):
    """Compute keystroke metrics by calling `Predictor.suggest` at every character."""
    metrics, predictor = KeystrokeMetrics(), Predictor(model)
    for messages in MESSAGES_BY_AUTHOR:
        predictor.forget()
        if personalize:
            predictor.learn([])
        for text in messages:
            for match in re.finditer("[A-Za-z]+", text):
                word = match[0].lower()
                suggestions_by_length = [
                    [suggestion.lower() for suggestion in predictor.suggest(text[:end])]
                    for end in range(match.start(), match.end())
                ]
                metrics.word_count += 1
                metrics.top1_hits += suggestions_by_length[0][0] == word
                metrics.top3_hits += word in suggestions_by_length[0]
                metrics.keystrokes += 1 + next(
                    (
                        prefix_length
                        for prefix_length, suggestions in enumerate(suggestions_by_length)
                        if word in suggestions
                    ),
                    len(word),
                )
                metrics.baseline_keystrokes += len(word) + 1
            if personalize:
                predictor.learn(text)
    return metrics


@pytest.mark.parametrize("kind", ["network", "ngram"])
def test_simulator_matches_typing_through_predictor(trained_run, ngram_run, kind):
    public_words = ["zebra", "grace", "grade", "grand", "zebras", "graze", "asked"]
    network = replace(Model.load(trained_run[0]), encoded_word_list=encode_word_list(public_words))
    model = (
        language_model.load_language_model(ngram_run)
        if kind == "ngram"
        else language_model.to_language_model(network)
    )
    simulator = KeystrokeSimulator(model)
    simulator.simulate_typing(
        [[SimulatedMessage(text) for text in messages] for messages in MESSAGES_BY_AUTHOR],
        personalize=True,
    )
    assert simulator.base_metrics == measure_with_predictor(model, personalize=False)
    assert simulator.personalized_metrics == measure_with_predictor(model, personalize=True)
    metric_sums = score_texts(model, [text for messages in MESSAGES_BY_AUTHOR for text in messages])
    assert metric_sums.word_count == simulator.base_metrics.word_count
    # `MetricSums` counts a tie as a miss, and only an n-gram model has ties.
    assert (
        metric_sums.top1_hits
        <= simulator.base_metrics.top1_hits
        <= metric_sums.top1_hits * (1.05 if kind == "ngram" else 1)
    )


def test_evaluate_and_suggest_accept_an_ngram_run(ngram_run, corpus):
    scores = run_wordfleet("evaluate", ngram_run, corpus, "--json").json
    assert 0.4 < scores["top1"] < scores["keystrokes_saved"] < 0.85
    assert Predictor.load(ngram_run).suggest("The sailor walked to the ")[0] == "harbor"
    assert "n-gram" in run_wordfleet("export", ngram_run, expected_status=1).stderr
