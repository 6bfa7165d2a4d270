import json
import random
from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import run_wordfleet, write_corpus
from wordfleet import Predictor
from wordfleet.data.tokenizer import START
from wordfleet.data.vocabulary import FIRST_WORD_ID, Vocabulary
from wordfleet.model.metrics import compute_metric_sums
from wordfleet.model.ngram import NGramModel

WORDS = [f"w{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
VOCABULARY = Vocabulary(WORDS)


def generate_messages(count, seed):
    rng, tokens = random.Random(seed), [",", "zebra", *WORDS[:-1]]
    weights = [1 / (rank + 1) ** 1.5 for rank in range(len(tokens))]
    return [[START, *rng.choices(tokens, weights, k=rng.randint(0, 9))] for _ in range(count)]


def encode_messages(texts):
    return VOCABULARY.encode_tokens(token for text in texts for token in text)


def build_reference_model(texts, order=5):
    """Chen and Goodman's equations over dictionaries."""
    counts, predecessors = Counter(), defaultdict(set)
    for text in texts:
        for index, word in enumerate(text):
            if word in WORDS:
                ngram = tuple(text[max(0, index - order + 1) : index + 1])
                counts[ngram] += 1
                for start in range(1, len(ngram)):
                    predecessors[ngram[start:]].add(ngram[start - 1])
    counts.update({ngram: len(tokens) for ngram, tokens in predecessors.items()})
    counts_of_counts = Counter((len(ngram), count) for ngram, count in counts.items())

    def compute_discount(length, count):
        n, k = [counts_of_counts[length, size] for size in range(5)], min(count, 3)
        if not all(n[1:]):
            return k / 2
        discounts = [j - (j + 1) * n[1] / (n[1] + 2 * n[2]) * n[j + 1] / n[j] for j in (1, 2, 3)]
        return [0, *discounts][k] if min(discounts) > 0 else k / 2

    def compute_probabilities(context):
        backoff_probabilities = (
            compute_probabilities(context[1:]) if context else np.full(len(WORDS), 1 / len(WORDS))
        )
        ngram_counts = np.array([counts[(*context, word)] for word in WORDS])
        applied_discounts = np.array(
            [compute_discount(len(context) + 1, count) for count in ngram_counts]
        )
        return (
            (ngram_counts - applied_discounts + applied_discounts.sum() * backoff_probabilities)
            / ngram_counts.sum()
            if ngram_counts.any()
            else backoff_probabilities
        )

    return compute_probabilities


def test_probabilities_match_reference_and_sum_to_one():
    training_messages = generate_messages(1500, 0)
    model, expected = (
        NGramModel.fit(encode_messages(training_messages), VOCABULARY),
        build_reference_model(training_messages),
    )
    for text in generate_messages(30, 1):
        for index, (_, probabilities) in enumerate(
            model.predict_sequences([encode_messages([text])]), 1
        ):
            assert probabilities[FIRST_WORD_ID:] == pytest.approx(
                expected(tuple(text[:index][-4:])), 1e-4
            )
            assert probabilities.sum() == pytest.approx(1, 1e-5)


@given(st.integers(0, 400), st.integers(0, 99))
def test_top_k_scoring_matches_full_distribution_scoring(size, seed):
    model = NGramModel.fit(
        encode_messages([[START, "wa"], *generate_messages(size, seed)]), VOCABULARY
    )
    test_tokens = encode_messages([*generate_messages(30, seed + 1), [START, "wa", "wz"]])
    rows = np.array([probabilities for _, probabilities in model.predict_sequences([test_tokens])])
    assert model.score_tokens(test_tokens) == compute_metric_sums(rows, test_tokens[1:])


def test_save_and_load_preserve_scores(tmp_path):
    model, test_tokens = (
        NGramModel.fit(encode_messages(generate_messages(200, 0)), VOCABULARY),
        encode_messages(generate_messages(50, 1)),
    )
    model.save(tmp_path)
    assert NGramModel.load(tmp_path).score_tokens(test_tokens) == model.score_tokens(test_tokens)
    assert model.score_tokens(encode_messages([[START, "zebra"]])).word_count == 1


@given(st.integers(0, 400), st.integers(0, 99))
def test_pruned_model_is_normalized_and_scored_exactly(message_count, seed):
    training_tokens = encode_messages([[START, "wa"], *generate_messages(message_count, seed)])
    model = NGramModel.fit(training_tokens, VOCABULARY, min_count=2)
    test_tokens = encode_messages([*generate_messages(30, seed), [START, "wa", "wz"]])
    rows = np.array([probabilities for _, probabilities in model.predict_sequences([test_tokens])])
    assert rows.sum(axis=1) == pytest.approx(1, 1e-4)
    assert model.score_tokens(test_tokens) == compute_metric_sums(rows, test_tokens[1:])


def test_pruned_model_retains_exactly_the_repeated_ngrams():
    texts = generate_messages(300, 0)
    occurrences = Counter(
        tuple(encode_messages([text[start:end]]).tolist())
        for text in texts
        for end in range(2, len(text) + 1)
        for start in range(max(0, end - 5), end - 1)
        if text[end - 1] in WORDS
    )
    actual, contexts = set(), [()]
    for level in NGramModel.fit(encode_messages(texts), VOCABULARY, min_count=2).levels:
        contexts = [(key & 0xFFFF, *contexts[key >> 16]) for key in level.context_keys.tolist()]
        for context, start, end in zip(
            contexts, level.row_offsets, level.row_offsets[1:], strict=False
        ):
            actual |= {(*context, token_id) for token_id in level.token_ids[start:end].tolist()}
    assert actual == {ngram for ngram, count in occurrences.items() if count > 1}


def test_stored_run_does_not_memorize_a_sentence_typed_once(tmp_path):
    secret = ["purple", "volcano", "swallowed", "grandma", "yesterday"]
    corpus = write_corpus(tmp_path / "chat.jsonl", author_count=1, messages_per_author=300)
    record = json.dumps({"user": "author 0", "text": " ".join(secret)})
    corpus.write_text(f"{record}\n{corpus.read_text()}")
    run_wordfleet("baseline", "ngram", corpus, "--out", tmp_path / "run")
    predictor = Predictor.load(tmp_path / "run")
    assert predictor.suggest("volc", 1) == ["volcano"]  # The sentence is in the training split.
    for index in range(1, len(secret)):
        assert secret[index] not in predictor.suggest(" ".join(secret[:index]) + " ")
