"""Tests of the demotion of suggestions that the user types past."""

import pytest

from wordfleet import Predictor
from wordfleet.model.artifact import Model

NAMES = ["Zoltan", "Zoe", "Zoltan", "Zola", "Zoltan", "Zoe", "Zoltan"] * 3


def create_predictor(run_directory, **options):
    predictor = Predictor(Model.load(run_directory), **options)
    predictor.learn(f"We met {name}" for name in NAMES)
    return predictor


def type_prefixes(predictor, prefixes, k=1):
    return [predictor.suggest(f"We met {prefix}", k)[0] for prefix in prefixes]


def test_skipped_suggestion_is_not_repeated_within_the_word(trained_run):
    predictor = create_predictor(trained_run[0])
    suggestions = type_prefixes(predictor, ["", "Z", "Zo"])
    assert set(suggestions) == set(NAMES)
    assert type_prefixes(predictor, ["Zo", "Z", ""]) == suggestions[::-1]


def test_skipped_suggestion_returns_when_no_other_word_is_probable(trained_run):
    suggestions = type_prefixes(create_predictor(trained_run[0]), ["Zol", "Zolt", "Zolta"])
    assert suggestions[0] == suggestions[2] == "Zoltan"


@pytest.mark.parametrize(
    ("prefixes", "options"), [(["", "Zo"], {}), (["", "Z"], {"demotes_skipped_words": False})]
)
def test_nothing_is_demoted_after_a_paste_or_when_disabled(trained_run, prefixes, options):
    first, second = type_prefixes(create_predictor(trained_run[0], **options), prefixes)
    assert first == second


def test_nothing_is_demoted_without_a_history(trained_run):
    predictor = Predictor.load(trained_run[0])
    for text in ("The sailor ran to the ", "The sailor ran to the h"):
        assert predictor.suggest(text, 1) == ["harbor"]
