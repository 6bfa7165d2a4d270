"""Tests of the cache of the network's outputs over the user history."""

import random
from dataclasses import replace

import numpy as np
import pytest

from tests.support import generate_sentence
from wordfleet import Predictor
from wordfleet.data.tokenizer import START, tokenize
from wordfleet.inference import context_cache
from wordfleet.inference.context_cache import ContextCache
from wordfleet.inference.lexicon import Lexicon
from wordfleet.inference.user_history import UserHistory
from wordfleet.model.artifact import Model
from wordfleet.model.language_model import NeuralLanguageModel

RNG = random.Random(0)
MESSAGES = [generate_sentence(RNG) + " Ask Priya" * RNG.randrange(3) for _ in range(60)]


@pytest.mark.parametrize("messages_per_commit", [1, 7, 60])
@pytest.mark.parametrize("max_contexts", [100, 8192])
def test_similarities_match_running_the_model_token_by_token(
    trained_run, monkeypatch, messages_per_commit, max_contexts
):
    monkeypatch.setattr(context_cache, "MAX_CONTEXTS", max_contexts)
    model = NeuralLanguageModel(Model.load(trained_run[0]))
    history, cache = UserHistory(Lexicon(model)), ContextCache(model)
    for offset in range(0, len(MESSAGES), messages_per_commit):
        for text in MESSAGES[offset : offset + messages_per_commit]:
            history.add_message(text)
        cache.commit_messages(history)
    states = [None]
    for token in (
        token for text in [*MESSAGES, "The doctor"] for token in (START, *tokenize(text))
    ):
        states.append(model.advance_state(states[-1], model.vocabulary.get_token_id(token)))
    cache.set_pending_states([*states[-3:-1], states[5], states[6]], 0)
    cache.set_pending_states(states[-3:], 2)
    outputs = np.array([model.get_output(state) for state in states[1:][-max_contexts:]])
    outputs /= np.linalg.norm(outputs, axis=1, keepdims=True)
    np.testing.assert_allclose(
        cache.compute_similarities(len(states) - 1), outputs[:-1] @ outputs[-1], atol=1e-4
    )


def test_updated_model_ranks_like_a_new_predictor(trained_run):
    model = Model.load(trained_run[0])
    predictors = [Predictor(replace(model, weights=model.weights[::-1].copy())), Predictor(model)]
    for predictor in predictors:
        predictor.learn(MESSAGES)
        predictor.suggest("The ")
    assert predictors[0].update_model(model)
    for text in ("The ", "The doctor ran to the hospital on ", "Ask "):
        assert predictors[0].suggest(text, 16) == predictors[1].suggest(text, 16)
