"""Fine-tunes a model on one author's history.

The benchmark measures what that adds to the history. The reranker's fit uses it for a model that
has been trained on the history, as a small fleet's has.
"""

from dataclasses import replace

import numpy as np

from wordfleet.data.tokenizer import START, tokenize
from wordfleet.model.artifact import Model
from wordfleet.model.litert import LiteRTGraph
from wordfleet.model.weights import is_token_indexed, split_tensors
from wordfleet.protocol.client_config import ClientConfig
from wordfleet.recipe import Recipe
from wordfleet_client.training.batches import TokenStream, create_batches
from wordfleet_client.training.optimizers import create_optimizer
from wordfleet_client.training.trainer import Trainer

_MAX_TOKENS = 1 << 14
_EPOCHS, _MAX_BATCH_SIZE, _LEARNING_RATE, _DROPOUT = 2, 16, 0.7, 0.1


def fine_tune_model(model: Model, history: list[str]) -> Model:
    """Train a copy's dense weights on the end of `history`, by SGD with a linear decay."""
    if not history:
        return model
    tokens = model.vocabulary.encode_tokens(
        token for text in history for token in (START, *tokenize(text))
    )[-_MAX_TOKENS:]
    config = _build_config(model.graphs["train"])
    trainer = Trainer(model.graphs["train"], config, model.frequencies)
    weights, rng = model.weights.copy(), np.random.default_rng(0)
    tensors = split_tensors(model.layout, weights)
    frozen_tensors = {name: tensors.pop(name) for name in model.layout if is_token_indexed(name)}
    stream = TokenStream(np.pad(tokens, (1, 0)), [0])  # The padding is the start token.
    for epoch in range(_EPOCHS):
        batches = create_batches(stream.read_tokens(epoch * len(stream), len(stream)), config, rng)
        for step, batch in enumerate(batches):
            if not step or config.sequence_mode != "packed":
                trainer.reset_state()
            learning_rate = _LEARNING_RATE * (1 - (epoch + step / len(batches)) / _EPOCHS)
            trainer.optimizer = create_optimizer(
                config.model_copy(update={"learning_rate": learning_rate})
            )
            trainer.train_step(tensors, batch, rng, frozen_tensors=frozen_tensors)
    return replace(model, weights=weights)


def _build_config(training_graph: bytes) -> ClientConfig:
    """Return the settings of fine-tuning, for the sizes that `training_graph` was compiled with."""
    graph = LiteRTGraph(training_graph, _MAX_BATCH_SIZE)
    has_all_targets = len(graph["targets"]) == len(graph["tokens"])
    return ClientConfig.from_recipe(Recipe.load()).model_copy(
        update={
            "batch_size": graph.batch_size,
            "sequence_length": graph.sequence_length,
            "sequence_mode": "packed" if has_all_targets else "last_word",
            "dropout": _DROPOUT,
            "optimizer": "sgd",
            "momentum": 0.0,
            "gradient_clip_norm": 1.0,
        }
    )
