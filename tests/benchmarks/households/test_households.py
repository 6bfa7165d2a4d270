"""Tests of the household benchmark, on generated text."""

import json
import random

import numpy as np
import pytest

from benchmarks.households import onboard
from benchmarks.households.__main__ import format_table, parse_arguments, run_benchmark
from benchmarks.households.authors import Author, count_words, load_author_groups
from benchmarks.households.fine_tuning import fine_tune_model
from benchmarks.households.fleets import write_fleet_corpus
from benchmarks.households.typing_simulation import find_words, type_test_messages
from tests.support import generate_sentence
from wordfleet import Predictor, readers
from wordfleet.data.splits import TRAIN, SplitCorpus
from wordfleet.model.artifact import Model


def write_authors(path, message_counts):
    """Each message has 18 words, and names its author and its time. The newest is written first."""
    rng = random.Random(0)
    rows = [
        {"user": f"u{author}", "text": f"{author} {time} {generate_sentence(rng)} Zoltan"}
        | {"time": time}
        for author, message_count in enumerate(message_counts)
        for time in reversed(range(message_count))
    ]
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def get_author_ids(message_lists):
    return [int(messages[0].split()[0]) for messages in message_lists]


class FixedKeyboard:
    def __init__(self, words):
        self.words, self.learned_messages = words, []

    def learn_messages(self, messages):
        self.learned_messages += messages

    def suggest_words(self, text):
        prefix = text.rpartition(" ")[2].lower()
        return [word for word in self.words if word.lower().startswith(prefix)][:3], 0.001


def test_groups_are_disjoint_and_test_text_follows_the_history(tmp_path):
    message_counts = [400] * 5 + [200] * 4 + [60] * 9 + [5]
    groups = load_author_groups(write_authors(tmp_path / "chat.jsonl", message_counts))
    (test_household,), (validation_household,) = groups.households.values()
    author_ids = [
        get_author_ids(author.test_messages for author in authors)
        for authors in (test_household, validation_household, *groups.new_authors.values())
    ]
    assert author_ids == [[0, 1, 2, 3], [4, 5, 6, 7], [14, 15, 16, 17], [10, 11, 12, 13]]
    assert get_author_ids(groups.other_messages) == [8, 9, 18]
    history, test_messages = test_household[0].history, test_household[0].test_messages
    assert 5000 <= count_words(history) < 5020
    assert 1000 <= count_words(test_messages) < 1020
    times = [int(message.split()[1]) for message in history + test_messages]
    assert times == list(range(len(times)))


def test_keystrokes_are_counted_until_the_word_is_suggested():
    keyboard = FixedKeyboard(["The", "a", "to", "cat", "car", "can", "cab", "cattle"])
    totals = type_test_messages(keyboard, Author(["old"], ["the cattle, 12 to", "dog cat"]))
    assert (totals.word_count, totals.top1_hits) == (5, 1)
    assert totals.keystrokes == 1 + 4 + 1 + 4 + 2
    assert totals.baseline_keystrokes == 4 + 7 + 3 + 4 + 4
    assert keyboard.learned_messages == ["old", "the cattle, 12 to", "dog cat"]


def test_word_offsets_skip_punctuation_and_placeholders():
    message = "(Don’t) a1 see http://a.example/b, re-read Straße/at a"
    assert [message[start:end] for _, start, end in find_words(message)] == [
        *["Don’t", "see", "re", "read", "Straße", "at", "a"]
    ]


def test_simulated_fleet_trains_every_author_on_their_oldest_words(tmp_path):
    histories = [[f"{author} {time} words" for time in range(10)] for author in range(20)]
    write_fleet_corpus(path := tmp_path / "fleet.jsonl", histories, holds_out_by_author=True)
    with SplitCorpus(readers.read_corpus(path), allow_author_split=True) as corpus:
        training_texts = [text for split, text in corpus.iter_messages() if split == "train"]
        assert len(set(corpus.author_indices[corpus.splits == TRAIN])) == 20
    assert training_texts == [text for history in histories for text in history[:8]]


def test_benchmark_scores_the_base_and_reports_skipped_cells(trained_run, tmp_path):
    corpus = write_authors(tmp_path / "chat.jsonl", [340] * 4)
    command_line = [str(corpus), f"--base={trained_run[0]}", "--rows=base"]
    results = run_benchmark(parse_arguments(command_line), tmp_path)
    scores = results["scores"]["base"]
    assert scores["history"]["keystrokes_saved"] > scores["alone"]["keystrokes_saved"] + 0.03
    assert results["skipped"] == ["chat, base, new: no author is left to be a new Pi"]
    assert f"| the base | {100 * scores['alone']['top1']:.2f}, " in format_table(results["scores"])


def test_fine_tuning_moves_only_dense_weights_toward_the_history(trained_run):
    model, history = Model.load(trained_run[0]), ["The sailor walked to the school."] * 300
    tuned_model = fine_tune_model(model, history)
    assert Predictor(model).suggest("The sailor walked to the ", 1) == ["harbor"]
    assert Predictor(tuned_model).suggest("The sailor walked to the ", 1) == ["school"]
    assert np.array_equal(*(each.get_tensors()["word_vectors"] for each in (model, tuned_model)))


def test_onboard_learns_the_history():
    if reason := onboard.get_unavailable_reason():
        pytest.skip(reason)
    with onboard.start_onboard() as keyboard:
        assert "zoltan" not in keyboard.suggest_words("We met z")[0]
        keyboard.learn_messages(["We met Zoltan"])
        assert keyboard.suggest_words("We met z")[0][0] == "zoltan"
