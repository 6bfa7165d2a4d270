"""A run's shared model, for use without wordfleet. Nothing that a device learned is in it."""

from hashlib import sha256
from pathlib import Path

from rich.console import Console

from wordfleet.data.tokenizer import SPECIAL_TOKENS
from wordfleet.errors import WordfleetError
from wordfleet.model.artifact import Model
from wordfleet.model.ngram import NGRAM_FILE
from wordfleet.processes import create_temporary_directory
from wordfleet.recipe import Recipe
from wordfleet.storage.files import read_json, write_atomically, write_json
from wordfleet.storage.run_directory import RunDirectory
from wordfleet_server.export.model_card import render_model_card
from wordfleet_server.models.registry import create_model_spec
from wordfleet_server.models.spec import ModelSpec
from wordfleet_server.models.tensorflow_process import TensorFlowProcess

EXPORT_FILES = {
    "tflite": "model.tflite",
    "keras": "model.keras",
    "vocabulary": "vocabulary.txt",
    "card": "MODEL_CARD.md",
    "example": "example.py",
}
# The digests of the files written, by which a later export tells them from the user's own.
_MANIFEST_FILE, _FORMAT_VERSION = ".export.json", 1


def write_export(run_directory: Path, output_directory: Path) -> dict[str, Path]:
    if (run_directory / NGRAM_FILE).is_file():
        raise WordfleetError(
            f"{run_directory} is an n-gram, which has no graph. Export a trained network."
        )
    model, spec = load_model(run_directory)
    example = Path(__file__).with_name("example.py.txt").read_text()
    texts = {
        "vocabulary": "".join(
            f"{token}\n" for token in (*SPECIAL_TOKENS, *model.vocabulary.spellings)
        ),
        "card": render_model_card(
            model, spec, RunDirectory(run_directory).read_metadata(), example
        ),
        "example": example,
    }
    previous_digests = _list_replaceable_digests(output_directory)
    output_directory.mkdir(parents=True, exist_ok=True)
    with (
        create_temporary_directory() as temporary_directory,
        Console(stderr=True).status("Converting"),
    ):
        model.save(Path(temporary_directory))  # A run that is still training may replace its own.
        _convert_model(run_directory, Path(temporary_directory))
        contents = {
            name: texts[kind].encode()
            if kind in texts
            else Path(temporary_directory, name).read_bytes()
            for kind, name in EXPORT_FILES.items()
        }
    digests = [sha256(content).hexdigest() for content in contents.values()]
    # First, and with the old digests too, so that an export cut short can be run again.
    write_json(
        output_directory / _MANIFEST_FILE,
        _FORMAT_VERSION,
        {"sha256": sorted({*previous_digests, *digests})},
    )
    for name, content in contents.items():
        write_atomically(output_directory / name, content)
    return {kind: output_directory / name for kind, name in EXPORT_FILES.items()}


def load_model(run_directory: Path, model_path: Path | None = None) -> tuple[Model, ModelSpec]:
    recipe = Recipe.load().with_overrides(**RunDirectory(run_directory).read_metadata()["recipe"])
    model = Model.load(model_path or run_directory)
    return model, create_model_spec(recipe, len(model.vocabulary))


def _list_replaceable_digests(output_directory: Path) -> list[str]:
    """Return the digests of the files to be replaced. Each must be as an export wrote it."""
    exported_digests = (
        read_json(output_directory / _MANIFEST_FILE, _FORMAT_VERSION)["sha256"]
        if (output_directory / _MANIFEST_FILE).exists()
        else []
    )
    existing_names = [name for name in EXPORT_FILES.values() if (output_directory / name).exists()]
    digests = {
        name: sha256((output_directory / name).read_bytes()).hexdigest() for name in existing_names
    }
    if user_files := [name for name in existing_names if digests[name] not in exported_digests]:
        raise WordfleetError(
            f"The export would replace your own or edited {', '.join(user_files)} in "
            f"{output_directory}. Move those files, or give another directory as --out."
        )
    return list(digests.values())


def _convert_model(run_directory: Path, model_directory: Path) -> None:
    with TensorFlowProcess(__name__, run_directory, model_directory) as process:
        process.wait_for_exit("convert the model")
