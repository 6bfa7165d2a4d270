"""Casing from public text, for runs that collect no casing counts."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wordfleet import base_model
from wordfleet.data.casing import CASING_PATTERNS, fold_case, restore_casing
from wordfleet.model.artifact import Model
from wordfleet.recipe import Recipe


def restore_public_casing(words: Sequence[str], recipe: Recipe) -> list[str]:
    """Case `words` as in the recipe's word list or, for English, as in the base model."""
    known_spellings = []
    if recipe.word_list:
        known_spellings = Path(recipe.word_list).read_text("utf-8-sig", "replace").split()
    elif recipe.language.lower() == "en":
        known_spellings = Model.load(base_model.DIRECTORY).vocabulary.spellings
    spelling_by_word = {fold_case(spelling): spelling for spelling in reversed(known_spellings)}
    zero_counts = np.zeros((len(words), len(CASING_PATTERNS)), int)
    default_spellings = restore_casing(words, zero_counts[:, 0], zero_counts, recipe.language)
    return list(map(spelling_by_word.get, words, default_spellings))
