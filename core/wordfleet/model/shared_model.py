"""The part of a model that a fleet trains: its dense weights, over its commonest tokens.

The aggregator and the devices treat that part as a model of its own. To it, every other word is the
unknown token, so a rare word changes no update and no score.
"""

from dataclasses import replace

import numpy as np

from wordfleet.data.vocabulary import FIRST_WORD_ID, Vocabulary
from wordfleet.model.artifact import Model
from wordfleet.model.weights import is_token_indexed, split_tensors

# The `score` graph, compiled for `Model.shared_token_count` tokens.
SHARED_SCORE_GRAPH = "shared_score"


def extract_shared_model(model: Model) -> Model:
    """Return the trainable part of `model`, which is all of it if `shared_token_count` is 0."""
    if not (token_count := model.shared_token_count):
        return model
    tensors = split_tensors(model.layout, model.weights)
    layout = {name: shape for name, shape in model.layout.items() if not is_token_indexed(name)}
    graphs = dict(model.graphs)
    graphs["score"] = graphs.pop(SHARED_SCORE_GRAPH)
    return replace(
        model,
        vocabulary=Vocabulary(model.vocabulary.spellings[: token_count - FIRST_WORD_ID]),
        layout=layout,
        graphs=graphs,
        frequencies=model.frequencies[:token_count],
        weights=np.concatenate([tensors[name].ravel() for name in layout]),
        frozen_tensors={name: tensors[name][:token_count] for name in tensors.keys() - layout},
        shared_token_count=0,
    )


def merge_shared_model(model: Model, shared_model: Model) -> Model:
    """Return `model` with the weights, round and scores of its trained `shared_model`."""
    if not shared_model.frozen_tensors:
        return shared_model
    weights = model.weights.copy()
    tensors = split_tensors(model.layout, weights)
    for name, tensor in split_tensors(shared_model.layout, shared_model.weights).items():
        tensors[name][...] = tensor
    return replace(
        model,
        weights=weights,
        round_number=shared_model.round_number,
        validation_scores=shared_model.validation_scores,
    )
