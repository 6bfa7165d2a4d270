"""Tests of personalization from the user history."""

import json
import random
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support import generate_sentence, run_wordfleet
from wordfleet import Predictor
from wordfleet.data.vocabulary import Vocabulary
from wordfleet.inference import user_history
from wordfleet.inference.lexicon import Lexicon
from wordfleet.inference.user_history import UserHistory

USER_MESSAGES = [
    "The farmer ran to the allotment with Priya.",
    "We met Priya at the allotment, innit",
]


@pytest.fixture
def predictor(trained_run):
    predictor = Predictor.load(trained_run[0])
    predictor.learn(USER_MESSAGES * 3)
    return predictor


def test_names_slang_and_phrases_are_learned(predictor):
    assert predictor.suggest("We met ")[0] == "Priya"
    assert predictor.suggest("The doctor ran with pr")[0] == "Priya"
    assert predictor.suggest("The doctor ran, in")[0] == "innit"
    assert "harbor" in predictor.suggest("The sailor walked to the ")
    predictor.forget()
    assert "Priya" not in predictor.suggest("We met Pr")


def test_pending_words_are_suggested_until_deleted(predictor):
    assert predictor.suggest("Ask Zoltan, as z", 1) == ["Zoltan"]
    assert not {"Zoltan", "zoltan"} & set(predictor.suggest("Ask z"))
    assert not {"Zoltan", "zoltan"} & set(predictor.suggest("Ask ", 1000))


def test_ranking_is_independent_of_earlier_input_and_k(trained_run, predictor):
    text = "We met Quentin at the harbor, with Quentin and "
    for length in [*range(len(text)), *range(len(text), 5, -3)]:
        predictor.suggest(text[:length])
    new_predictor = Predictor.load(trained_run[0])
    new_predictor.learn(USER_MESSAGES * 3)
    assert predictor.suggest(text, 30) == new_predictor.suggest(text, 30)
    assert new_predictor.suggest(text, 30)[:3] == new_predictor.suggest(text)


def test_secret_like_tokens_are_never_suggested(predictor):
    secrets = ["hunter2", "4111111111111111", "me@mail.example", "xKqPzVbnRw", "q" * 40, "@bobby"]
    predictor.learn([f"My key is {secret}" for secret in secrets] * 5)
    predictor.learn("My login is key/xKqPzVbnRw")
    suggestions = {word.lower() for word in predictor.suggest("My key is ", 10_000)}
    assert "key" in suggestions
    assert all(word.isalpha() for word in suggestions)
    assert not [
        word for word in suggestions if word[:4] in ("hunt", "mail", "xkqp", "qqqq", "bobb")
    ]


def test_user_spelling_overrides_default_after_two_uses(predictor):
    predictor.learn("We ate Bread")
    assert predictor.suggest("and brea", 1) == ["bread"]
    predictor.learn("We ate Bread again")
    assert predictor.suggest("and brea", 1) == ["Bread"]


def test_occasional_capitals_do_not_change_user_word_spelling(predictor):
    predictor.learn(["Innit though", "yes INNIT"])
    assert predictor.suggest("and inn", 1) == ["innit"]


def test_user_word_is_completed_after_an_apostrophe(predictor):
    predictor.learn("We met O'Brien")
    assert predictor.suggest("Ask O'", 1) == ["O'Brien"]


def test_deleted_words_change_no_suggestion(predictor):
    text = "The sailor met Zoltan and ran to the "
    expected = predictor.suggest(text, 1000)
    predictor.suggest(
        " ".join(
            f"z{first_letter}{second_letter}"
            for first_letter in "abcdefghijklmnop"
            for second_letter in "qxz"
        )
        + " "
    )
    assert predictor.suggest(text, len(expected)) == expected


def test_history_evicts_oldest_tokens_at_its_limits(monkeypatch):
    monkeypatch.setattr(user_history, "MAX_TOKENS", 500)
    monkeypatch.setattr(user_history, "MAX_USER_WORDS", 64)
    history, rng = (
        UserHistory(Lexicon(SimpleNamespace(vocabulary=Vocabulary(["the"])))),
        random.Random(0),
    )
    history.add_message("Firstword")
    for index in range(400):
        history.add_message(f"{'the ' * (index % 90)} {''.join(rng.choices('abcdefgh', k=9))}")
        assert len(history.token_ids) <= 500
    for _ in range(100):
        history.add_message("".join(rng.choices("abcdefgh", k=9)))
    history.add_message("Lastword")
    assert np.array_equal(
        history.token_counts, np.bincount(history.token_ids, minlength=len(history.token_counts))
    )
    assert len(history.user_words.find_by_prefix("")) <= 64
    assert len(history.user_words.find_by_prefix("first")) == 0
    token_ids = history.user_words.find_by_prefix("last")
    assert list(map(history.get_word, token_ids)) == ["lastword"]
    assert history.get_spelling("lastword", "") == "Lastword"


def test_suggest_learns_only_the_owner(trained_run, tmp_path):
    rows = [{"user": "Ann", "text": "We met Priya"}, {"user": "Bob", "text": "We met Prospero"}]
    (path := tmp_path / "chat.jsonl").write_text("\n".join(map(json.dumps, rows)))
    completed_process = run_wordfleet(
        "suggest", trained_run[0], "and pr", "--learn", path, "--owner", "Ann", "--json"
    )
    assert completed_process.json["suggestions"][0] == "Priya"
    assert "Prospero" not in completed_process.json["suggestions"]


def test_learn_accepts_empty_directory_and_rejects_missing_one(trained_run, tmp_path):
    completed_process = run_wordfleet("suggest", trained_run[0], "", "--learn", tmp_path)
    assert (completed_process.stdout.split()[0], completed_process.stderr[:19]) == (
        "The",
        "Nothing was learned",
    )
    assert (
        "no file"
        in run_wordfleet(
            "suggest", trained_run[0], "--learn", tmp_path / "x", expected_status=1
        ).stderr
    )


def test_personalization_increases_top1_and_keystrokes_saved(trained_run, tmp_path):
    rng = random.Random(0)
    rows = [
        {"user": name, "text": f"{generate_sentence(rng)} Love from {name}"}
        for name in ("Priya", "Zoltan", "Quentin")
        for _ in range(10)
    ]
    (path := tmp_path / "letters.jsonl").write_text("\n".join(map(json.dumps, rows)))
    scores = run_wordfleet("evaluate", trained_run[0], path, "--personalise", "--json").json
    assert scores["personalised"]["top1"] > 1.12 * scores["top1"]
    assert scores["personalised"]["keystrokes_saved"] > scores["keystrokes_saved"] + 0.05
