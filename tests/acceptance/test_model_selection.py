"""A device under the `fleet` recipe: its peak memory, and forgetting a deleted sentence."""

import gzip
import random
from itertools import islice

import numpy as np
import pytest

from tests.support import require_real_corpus, wait_until
from tests.support.acceptance_runs import run_benchmark
from tests.support.process_fleet import create_process_fleet
from wordfleet import base_model, readers
from wordfleet.data.tokenizer import START, tokenize
from wordfleet.model.artifact import Model
from wordfleet.protocol.training_job import TrainingJob
from wordfleet.recipe import Recipe
from wordfleet_client.models.held_out_score import compute_word_probabilities

pytestmark = [pytest.mark.acceptance, pytest.mark.timeout(3600)]


def test_training_device_that_serves_suggestions_stays_under_170_mb(tmp_path):
    with gzip.open(require_real_corpus("ubuntu_irc")) as file:
        (corpus := tmp_path / "corpus.jsonl").write_bytes(b"".join(islice(file, 40_000)))
    results = run_benchmark("device_memory", corpus)
    assert results["suggestion_responses"]
    assert results["peak_megabytes"] < 170


def test_planted_sentence_scores_like_unplanted_ones_after_its_file_is_deleted(tmp_path):
    base, rng = Model.load(base_model.DIRECTORY), random.Random(0)
    planted, *unplanted = (
        " ".join(rng.sample(base.vocabulary.words[100:1000], 6)) for _ in range(21)
    )
    corpus = readers.read_corpus(require_real_corpus("ubuntu_irc"))
    # Only the words are kept, since a line that starts with "name:" is read as a chat.
    messages = (filter(str.isalpha, message.text.split()) for message in islice(corpus, 1000))
    lines = [" ".join(words) + "\n" for words in messages]

    def measure_gain(model, sentence):
        tokens = base.vocabulary.encode_tokens([START, *tokenize(sentence)])
        ratios = compute_word_probabilities(model, tokens) / compute_word_probabilities(
            base, tokens
        )
        return np.log(ratios).mean()

    def measure_z_score(run_name):
        model = Model.load(fleet.get_run(run_name).path)
        gains = [measure_gain(model, sentence) for sentence in unplanted]
        return (measure_gain(model, planted) - np.mean(gains)) / np.std(gains)

    with create_process_fleet(tmp_path) as fleet:
        path = fleet.write_text("a", "".join(f"{planted} {line}" for line in lines[:60]), "p.txt")
        fleet.start_device("a", "".join(lines[60:500]))
        fleet.start_device("b", "".join(lines[500:]))
        recipe = Recipe.load("fleet").with_overrides(rounds=20, patience=0, phrases_once=False)
        TrainingJob("deployed", recipe).save(fleet.job_file)
        fleet.start_aggregator()
        wait_until(fleet.get_run("001").report_file.exists, 900)
        fleet.wait_until_idle("001")
        planted_z_score = measure_z_score("001")
        path.unlink()
        wait_until(fleet.get_run("002").report_file.exists, 900)
        fleet.wait_until_idle("002")
        fleet.wait_for_models(a="002", b="002")
        deleted_z_score = measure_z_score("002")
    print(f"\nz-score when planted: {planted_z_score:.1f}; after deletion: {deleted_z_score:.1f}")
    assert planted_z_score > 4
    assert abs(deleted_z_score) < 3
    assert not (fleet.get_run("001").path / "model.safetensors").exists()
