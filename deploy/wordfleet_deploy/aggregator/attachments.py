"""Local files that a recipe refers to, which are uploaded with the training job."""

from pathlib import Path

from wordfleet import base_model
from wordfleet.errors import WordfleetError
from wordfleet.recipe import Recipe
from wordfleet.storage.run_directory import RunDirectory
from wordfleet_deploy.config import BUILT_IN
from wordfleet_deploy.remote.file_transfer import hash_files


def collect_attachments(recipe: Recipe) -> tuple[Recipe, dict[str, Path]]:
    """Return `recipe` with the aggregator's paths, and the local files by their names there.

    Each name contains a digest, so a changed word list or model changes the recipe.
    """
    files = {}
    if recipe.word_list:
        if not (word_list_path := Path(recipe.word_list).expanduser()).is_file():
            raise WordfleetError(
                f"There is no word list {word_list_path}. Set word_list to a file. Pis send no "
                "words, so a "
                "fleet cannot derive the list from the corpus."
            )
        suffix = ".gz" if word_list_path.suffix.lower() == ".gz" else ""
        name = f"order/words-{hash_files({'words': word_list_path})}{suffix}"
        recipe, files[name] = recipe.with_overrides(word_list=f"/{name}"), word_list_path
    if recipe.init == BUILT_IN:
        recipe.validate_architecture(RunDirectory(base_model.DIRECTORY))
    elif recipe.init:
        model_files = _list_initial_model_files(recipe)
        name = f"order/model-{hash_files(model_files)}"
        recipe = recipe.with_overrides(init=f"/{name}")
        files |= {f"{name}/{file_name}": path for file_name, path in model_files.items()}
    return recipe, files


def _list_initial_model_files(recipe: Recipe) -> dict[str, Path]:
    """Return the files of `recipe.init`, validated first because a new job ends the current run."""
    from wordfleet.model.artifact import MODEL_FILE, Model

    run_directory = RunDirectory(Path(recipe.init).expanduser())
    recipe.validate_architecture(run_directory)
    Model.load(run_directory.path)
    return {
        path.name: path for path in (run_directory.path / MODEL_FILE, run_directory.metadata_file)
    }
