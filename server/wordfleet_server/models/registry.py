"""Selects the implementation of `ModelSpec`."""

import json
from typing import TYPE_CHECKING

from wordfleet_server.models.rnn.architecture import Architecture
from wordfleet_server.models.spec import ModelSpec

if TYPE_CHECKING:  # The compiler's process does not need it, and starts faster without it.
    from wordfleet.recipe import Recipe


def create_model_spec(recipe: "Recipe", vocabulary_size: int) -> ModelSpec:
    return Architecture.from_recipe(recipe, vocabulary_size)


def encode_model_spec(spec: ModelSpec) -> str:
    return json.dumps(vars(spec))


def decode_model_spec(encoded_spec: str) -> ModelSpec:
    return Architecture(**json.loads(encoded_spec))
