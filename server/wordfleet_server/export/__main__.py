"""Converts the model in a directory, using a run's recipe, and writes the results beside it."""

from pathlib import Path

from wordfleet.model.weights import split_tensors
from wordfleet_server.export import EXPORT_FILES, load_model
from wordfleet_server.models.tensorflow_process import run_task


def _convert_model(run_directory: str, model_directory: str) -> None:
    from wordfleet_server.export.tflite import build_tflite_model

    model, spec = load_model(Path(run_directory), Path(model_directory))
    weights = split_tensors(model.layout, model.weights)
    Path(model_directory, EXPORT_FILES["tflite"]).write_bytes(build_tflite_model(spec, weights))
    spec.build_keras_model(weights).save(Path(model_directory, EXPORT_FILES["keras"]))


if __name__ == "__main__":
    run_task(_convert_model)
