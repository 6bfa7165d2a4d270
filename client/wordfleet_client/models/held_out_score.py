"""Compares models, of any vocabularies, on a device's held-out text."""

import math

import numpy as np

from wordfleet.array_types import Array, TokenIds
from wordfleet.data.vocabulary import FIRST_WORD_ID, START_ID, UNKNOWN_ID
from wordfleet.model.artifact import Model
from wordfleet.model.language_model import NeuralLanguageModel
from wordfleet_client.data.dataset import LocalDataset

# Added to each word's probability, so that no rare or out-of-vocabulary word dominates the mean.
# At 1e-3, a model with only the commonest words outscores the same model with all of them.
PROBABILITY_FLOOR = 1e-5
MIN_HELD_OUT_WORDS = 50
# For each of the validation and test splits. It bounds the time that a comparison takes.
_MAX_SPLIT_TOKENS = 2000
# A longer message is cut, so that the sample has many messages.
_MAX_MESSAGE_TOKENS = 200
_SOFTMAX_BATCH_SIZE = 16


def compute_word_probabilities(model: Model, tokens: TokenIds) -> Array:
    """Return each typed word's probability, given that a word follows; 0 if out of vocabulary.

    The scoring graph is not used, because it would hold two more copies of the weights.
    """
    language_model, targets = NeuralLanguageModel(model), tokens[1:]
    positions = np.flatnonzero((targets == UNKNOWN_ID) | (targets >= FIRST_WORD_ID))
    outputs, word_probabilities = language_model.compute_outputs(tokens), np.zeros(len(positions))
    with np.errstate(all="ignore"):
        for start in range(0, len(positions), _SOFTMAX_BATCH_SIZE):
            batch = positions[start : start + _SOFTMAX_BATCH_SIZE]
            probabilities = language_model.compute_probabilities(outputs[batch])
            word_mass = probabilities[:, FIRST_WORD_ID:].sum(1) + probabilities[:, UNKNOWN_ID]
            target_probabilities = probabilities[np.arange(len(batch)), targets[batch]]
            word_probabilities[start : start + len(batch)] = target_probabilities / word_mass
    word_probabilities[targets[positions] == UNKNOWN_ID] = 0
    return np.nan_to_num(word_probabilities, nan=0, posinf=0)


def compute_score(word_probabilities: Array, floor: float = PROBABILITY_FLOOR) -> float:
    """Return the mean floored log-probability, in nats per word. Higher is better."""
    return float(np.log(word_probabilities + floor).mean())


def compare_models(candidate: Model, current: Model, dataset: LocalDataset) -> float | None:
    """Return the score of `candidate` minus that of `current`, or None with too little text."""
    while True:
        revision = dataset.revision
        samples = [_sample_held_out_tokens(model, dataset) for model in (candidate, current)]
        if dataset.revision == revision:  # Both models must score the same words.
            break
    if np.count_nonzero((samples[0] == UNKNOWN_ID) | (samples[0] >= FIRST_WORD_ID)) < (
        MIN_HELD_OUT_WORDS
    ):
        return None
    candidate_score, current_score = (
        compute_score(compute_word_probabilities(model, tokens))
        for model, tokens in zip((candidate, current), samples, strict=True)
    )
    return candidate_score - current_score


def _sample_held_out_tokens(model: Model, dataset: LocalDataset) -> TokenIds:
    """The sample depends on message lengths only, so it is the same for every vocabulary."""
    messages = [np.zeros(0, np.uint16)]
    for split in ("validation", "test"):
        tokens = dataset.encode_split(split, model.vocabulary)
        starts = np.flatnonzero(tokens == START_ID)
        lengths = np.minimum(np.diff(starts, append=len(tokens)), _MAX_MESSAGE_TOKENS)
        stride = max(1, math.ceil(lengths.sum() / _MAX_SPLIT_TOKENS))
        messages += [
            tokens[start : start + length]
            for start, length in zip(starts[::stride], lengths[::stride], strict=True)
        ]
    return np.concatenate(messages)
