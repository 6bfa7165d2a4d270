"""Initializing from another model: the one that `init` names or, for English, the base model."""

from dataclasses import dataclass

import numpy as np

from wordfleet import base_model
from wordfleet.base_model import BUILT_IN
from wordfleet.data.casing import fold_case
from wordfleet.data.tokenizer import SPECIAL_TOKENS
from wordfleet.errors import WordfleetError
from wordfleet.model.artifact import MODEL_FILE, Model
from wordfleet.model.weights import is_token_indexed, split_tensors
from wordfleet.recipe import ARCHITECTURE_SETTINGS, Recipe
from wordfleet.storage.run_directory import RunDirectory
from wordfleet.storage.run_schema import CorpusInfo
from wordfleet_server.models.ancestry import iter_ancestors
from wordfleet_server.models.registry import create_model_spec

_BUILT_IN_CORPUS: CorpusInfo = {"path": None, "split_by": "author"}


@dataclass(frozen=True)
class PretrainedModel:
    """`has_public_vocabulary` holds for a base model, and for a fleet's model from one."""

    name: str
    model: Model
    has_public_vocabulary: bool

    def has_frozen_rows(self, recipe: Recipe) -> bool:
        return self.has_public_vocabulary and recipe.shared_vocabulary > 0

    def extend_vocabulary(
        self, spellings: list[str], public_words: list[str], recipe: Recipe
    ) -> list[str]:
        """Fill the rest of the vocabulary with this model's words that are in `public_words`."""
        pretrained_vocabulary = self.model.vocabulary
        missing_words = set(pretrained_vocabulary.words).intersection(public_words) - set(
            map(fold_case, spellings)
        )
        extra_spellings = (
            spelling
            for spelling, word in zip(
                pretrained_vocabulary.spellings, pretrained_vocabulary.words, strict=True
            )
            if word in missing_words
        )
        return [*spellings, *extra_spellings][: recipe.vocabulary - len(SPECIAL_TOKENS)]

    def transfer_weights(self, model: Model) -> None:
        """Copy rows by word. A new word gets the mean row of the rarest words, and its own bias."""
        row_by_word = {
            word: row for row, word in enumerate((*SPECIAL_TOKENS, *self.model.vocabulary.words))
        }
        source_rows = np.array(
            [row_by_word.get(word, -1) for word in (*SPECIAL_TOKENS, *model.vocabulary.words)]
        )
        source_tensors = split_tensors(self.model.layout, self.model.weights)
        for name, tensor in split_tensors(model.layout, model.weights).items():
            if not is_token_indexed(name):
                tensor[...] = source_tensors[name]
                continue
            if tensor.ndim == 2:
                tensor[...] = 0.1 * tensor + source_tensors[name][len(row_by_word) // 2 :].mean(
                    axis=0
                )
            tensor[source_rows >= 0] = source_tensors[name][source_rows[source_rows >= 0]]


def select_initial_model_name(recipe: Recipe, training_words: int) -> str:
    """Return `init`, or `BUILT_IN` if the base model suits `recipe`, or "" for random weights."""
    base_recipe = RunDirectory(base_model.DIRECTORY).read_metadata()["recipe"]
    is_suitable = (
        uses_base_word_list(recipe)
        and training_words < recipe.warm_start_words
        and all(getattr(recipe, key) == base_recipe[key] for key in ARCHITECTURE_SETTINGS)
    )
    return recipe.init or (BUILT_IN if is_suitable else "")


def uses_base_word_list(recipe: Recipe) -> bool:
    return recipe.language.lower() == "en" and not recipe.word_list


def select_pretrained_model(recipe: Recipe, training_words: int) -> PretrainedModel | None:
    name = select_initial_model_name(recipe, training_words)
    return load_init_model(recipe.with_overrides(init=name))


def load_init_model(recipe: Recipe) -> PretrainedModel | None:
    if not recipe.init:
        return None
    path = base_model.resolve_run_path(recipe.init)
    model = Model.load(path)
    has_public_vocabulary = model.shared_token_count > 0
    if (run := RunDirectory(path)).metadata_file.exists():
        recipe.validate_architecture(run)
        has_public_vocabulary |= run.read_metadata().get("kind") == "pretrain"
    if model.layout != create_model_spec(recipe, len(model.vocabulary)).layout:
        raise WordfleetError(
            f"{path} has another architecture. Give the same {', '.join(ARCHITECTURE_SETTINGS)}."
        )
    name = BUILT_IN if recipe.init == BUILT_IN else str(path.resolve())
    return PretrainedModel(name, model, has_public_vocabulary)


def validate_no_leakage(recipe: Recipe, corpus_info: CorpusInfo) -> None:
    """Reject an `init` that was trained, or whose ancestor was, on text that is now held out."""
    for run_path, metadata in iter_ancestors(recipe.init):
        ancestor_corpus = _BUILT_IN_CORPUS if run_path == BUILT_IN else metadata.get("corpus")
        if ancestor_corpus and _has_different_split(ancestor_corpus, corpus_info):
            raise WordfleetError(
                f"{run_path} learned from another split of this text, so it has seen some that "
                f"this run would be tested on. Start from a run on other text, or from its "
                f"{MODEL_FILE} to skip this check."
            )


def _has_different_split(ancestor_corpus: CorpusInfo, corpus_info: CorpusInfo) -> bool:
    """Two splits by time count as the same: both hold out each author's newest messages."""
    selections = [entry.get("selection", {}) for entry in (ancestor_corpus, corpus_info)]
    owners = [{name.casefold() for name in entry.get("owner", ())} for entry in selections]
    if ancestor_corpus["path"] != corpus_info["path"] or (
        all(owners) and owners[0].isdisjoint(owners[1])
    ):
        return False
    if (
        ancestor_corpus.get("fingerprint")
        and ancestor_corpus["fingerprint"] == corpus_info["fingerprint"]
    ):
        return False
    is_same_selection = (
        owners[0] == owners[1] and len({entry.get("author_column") for entry in selections}) == 1
    )
    return ancestor_corpus["split_by"] != corpus_info["split_by"] or (
        corpus_info["split_by"] == "author" and not is_same_selection
    )
