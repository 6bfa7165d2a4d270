"""Builds the model of round 0: random, transferred from a pretrained one, or with frozen rows."""

from dataclasses import replace

import numpy as np

from wordfleet import base_model
from wordfleet.data.vocabulary import FIRST_WORD_ID, Vocabulary
from wordfleet.data.word_list import encode_word_list
from wordfleet.model.artifact import Model
from wordfleet.model.shared_model import SHARED_SCORE_GRAPH
from wordfleet.recipe import Recipe
from wordfleet_server.models import warm_start
from wordfleet_server.models.graph_cache import GraphCache
from wordfleet_server.models.registry import create_model_spec
from wordfleet_server.models.warm_start import PretrainedModel
from wordfleet_server.vocabulary import counting


def select_public_spellings(recipe: Recipe, pretrained: PretrainedModel | None) -> list[str]:
    """Return the words that training sees, in a run whose vocabulary depends on no counts."""
    if pretrained and pretrained.has_frozen_rows(recipe):
        return pretrained.model.vocabulary.spellings[: recipe.shared_vocabulary - FIRST_WORD_ID]
    return counting.select_public_vocabulary(recipe)


def build_initial_model(
    recipe: Recipe,
    spellings: list[str],
    pretrained: PretrainedModel | None,
    graph_cache: GraphCache,
) -> Model:
    """`spellings` are the words that training sees."""
    vocabulary = Vocabulary(spellings)
    spec = create_model_spec(recipe, len(vocabulary))
    graphs = graph_cache.get_graphs(spec)  # First, since it checks the memory needed.
    if pretrained and pretrained.has_frozen_rows(recipe):
        shared_graphs = {"train": graphs["train"], SHARED_SCORE_GRAPH: graphs["score"]}
        return replace(
            pretrained.model,
            graphs=pretrained.model.graphs | shared_graphs,
            shared_token_count=len(vocabulary),
            round_number=0,
            validation_scores={},
        )
    weights = spec.initialize_weights(
        counting.estimate_frequencies(len(spellings), recipe.frequency_bias),
        np.random.default_rng(recipe.seed),
    )
    frequencies, word_list = counting.estimate_frequencies(len(spellings)), _load_word_list(recipe)
    model = Model(
        vocabulary, spec.layout, graphs, frequencies, weights, encoded_word_list=word_list
    )
    if pretrained:
        pretrained.transfer_weights(model)
    return model


def _load_word_list(recipe: Recipe) -> bytes:
    if recipe.word_list == counting.CORPUS_WORD_LIST:  # That list would hold every rare word.
        return b""
    if warm_start.uses_base_word_list(recipe):  # Faster than encoding it again.
        return Model.load(base_model.DIRECTORY).encoded_word_list
    return encode_word_list(counting.load_public_words(recipe))
