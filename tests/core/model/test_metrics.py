import math
import random

import numpy as np
import pytest

from tests.support import generate_sentence
from wordfleet.data.tokenizer import SPECIAL_TOKENS, START, is_word, tokenize
from wordfleet.evaluation.model_evaluation import score_texts
from wordfleet.model import batching
from wordfleet.model.artifact import Model
from wordfleet.model.metrics import compute_metric_sums, score_tokens
from wordfleet.model.weights import split_tensors


def compute_reference_scores(model, texts):
    """Score one token at a time in double precision, sharing no code with the graphs."""
    weights = split_tensors(model.layout, model.weights.astype(np.float64))
    tokens = [*SPECIAL_TOKENS, *model.vocabulary.words]
    word_count, top1_hits, top3_hits, losses = 0, 0, 0, []
    for text in texts:
        output, cell, previous_token = np.zeros(weights["projection"].shape[0]), 0, START
        for token in tokenize(text):
            vector = weights["word_vectors"][
                tokens.index(previous_token if previous_token in tokens else "<unknown>")
            ]
            gates = weights["input"] @ vector + weights["recurrent"] @ output + weights["gate_bias"]
            forget, candidate, output_gate = np.split(gates, 3)
            forget_gate = 1 / (1 + np.exp(-forget))
            cell = forget_gate * cell + (1 - forget_gate) * np.tanh(candidate)
            output = weights["projection"] @ (np.tanh(cell) / (1 + np.exp(-output_gate)))
            probability_by_token = dict(
                zip(
                    tokens,
                    np.exp(weights["word_vectors"] @ output + weights["word_bias"]),
                    strict=True,
                )
            )
            ranked_words = sorted(
                model.vocabulary.words, key=probability_by_token.get, reverse=True
            )
            if is_word(token):
                word_count += 1
                top1_hits += token == ranked_words[0]
                top3_hits += token in ranked_words[:3]
                if token in probability_by_token:
                    losses.append(
                        -math.log(probability_by_token[token] / sum(probability_by_token.values()))
                    )
            previous_token = token
    return {
        "top1": top1_hits / word_count,
        "top3": top3_hits / word_count,
        "perplexity": math.exp(np.mean(losses)),
        "coverage": len(losses) / word_count,
        "words": word_count,
    }


@pytest.fixture(scope="module")
def model(trained_run):
    return Model.load(trained_run[0])


@pytest.mark.parametrize("text_count", [1, 5, 150])
def test_scores_match_reference_implementation(model, text_count):
    rng = random.Random(text_count)
    endings = ["", " Zebras graze.", "\nThe end", " 42!"]
    texts = [
        generate_sentence(rng) * rng.randint(1, 3) + rng.choice(endings) for _ in range(text_count)
    ]
    assert score_texts(model, texts).compute_scores() == pytest.approx(
        compute_reference_scores(model, texts), rel=1e-4
    )


def test_padding_and_wordless_messages_do_not_affect_scores(model):
    text = model.vocabulary.encode_tokens([START, *tokenize("The farmer ran to the field.")])
    padding = model.vocabulary.encode_tokens([START] * 500 + [START, ".", "<number>"] * 50)
    unpadded = score_tokens(model.create_scoring_graph, text)
    padded = score_tokens(model.create_scoring_graph, np.concatenate([padding, text, padding]))
    assert unpadded.word_count == 6
    assert padded.compute_scores() == pytest.approx(unpadded.compute_scores())


def test_one_long_message_adds_little_batch_padding(model):
    rng = random.Random(0)
    texts = [generate_sentence(rng) * 40, *(generate_sentence(rng) for _ in range(200))]
    encoded = [model.vocabulary.encode_tokens([START, *tokenize(text)]) for text in texts]
    rows = np.concatenate(
        [
            text_indices
            for _, _, text_indices in batching.run_batches(model.create_scoring_graph, encoded)
        ]
    )
    assert np.bincount(rows[rows >= 0]).tolist() == [len(text) - 1 for text in encoded]
    assert len(rows) < 1.2 * sum(map(len, encoded))


def test_ties_and_nan_are_misses_and_special_tokens_are_not_ranked():
    probabilities = np.zeros((3, len(SPECIAL_TOKENS) + 5), np.float32)
    probabilities[1] = np.nan
    probabilities[2, : len(SPECIAL_TOKENS) + 1] = [0.9] * len(SPECIAL_TOKENS) + [0.1]
    metric_sums = compute_metric_sums(probabilities, np.full(3, len(SPECIAL_TOKENS)))
    assert (metric_sums.word_count, metric_sums.top1_hits, metric_sums.top3_hits) == (3, 1, 1)
