"""Measures keystroke latency beside Keras, and the accuracy of the quantized export.

    python -m benchmarks.keystroke RUN

Times are CPU time on one thread. The systems' passes are interleaved, and the fastest one counts.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from wordfleet import Predictor
from wordfleet.array_types import FloatArray, TokenIds
from wordfleet.data.tokenizer import START, tokenize
from wordfleet.data.vocabulary import START_ID
from wordfleet.evaluation.model_evaluation import read_held_out_messages
from wordfleet.model import language_model
from wordfleet.model.artifact import Model
from wordfleet.model.language_model import NeuralLanguageModel
from wordfleet.model.metrics import MetricSums, compute_metric_sums
from wordfleet.storage.run_directory import RunDirectory
from wordfleet_server.export import write_export

_KEYSTROKE_COUNT, _PASS_COUNT = 2000, 3


class KerasLanguageModel(NeuralLanguageModel):
    """The exported Keras model under `tf.function`, with its state kept between calls."""

    def __init__(self, model: Model, file: Path) -> None:
        super().__init__(model)
        tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.config.threading.set_inter_op_parallelism_threads(1)
        keras_model = keras.saving.load_model(file)
        self._initial_state = {
            name: tf.zeros([1, spec.shape[1]])
            for name, spec in keras_model.input.items()
            if name != "token"
        }
        self._compiled_model = tf.function(keras_model)

    def advance_state(self, state: Any, token_id: int) -> Any:
        return self.predict_next(state, token_id)[0]

    def predict_next(self, state: Any, token_id: int) -> tuple[Any, FloatArray]:
        outputs = self._compiled_model(
            {"token": tf.constant([token_id]), **(state or self._initial_state)}
        )
        next_state = {name: outputs[f"next_{name}"] for name in self._initial_state}
        return next_state, outputs["chances"].numpy()[0]


def measure_keystroke_microseconds(
    run_directory: Path, keras_file: Path, texts: list[str]
) -> dict[str, float]:
    """Measure each system's mean time per keystroke, entering `texts` character by character."""
    model, all_text = Model.load(run_directory), " ".join(texts)
    keras_language_model = KerasLanguageModel(model, keras_file)
    base_predictor = Predictor(model)
    personalized_predictor = Predictor(model)
    keras_predictor = Predictor(keras_language_model)
    personalized_predictor.learn(texts[len(texts) // 10 :])
    user_input = all_text[:_KEYSTROKE_COUNT]
    state, _ = keras_language_model.predict_next(None, START_ID)

    def create_timer(predictor: Predictor, context: str = "") -> Callable[[], float]:
        prefixes = [context + user_input[:length] for length in range(len(user_input))]
        return lambda: _measure_microseconds_per_call(predictor.suggest, prefixes)

    timers = {
        "wordfleet": create_timer(base_predictor),
        "wordfleet, after 20,000 characters": create_timer(
            base_predictor, all_text[-20_000:] + " "
        ),
        "wordfleet, personalised": create_timer(personalized_predictor),
        "Keras": lambda: _measure_microseconds_per_call(
            lambda _: keras_language_model.predict_next(state, START_ID), list(user_input[:500])
        ),
        "Keras, called only when a word ends": create_timer(keras_predictor),
    }
    passes = [{name: timer() for name, timer in timers.items()} for _ in range(_PASS_COUNT)]
    return {name: min(times[name] for times in passes) for name in timers}


def measure_top1(run_directory: Path, tflite_file: Path, texts: list[str]) -> dict[str, float]:
    model = language_model.load_language_model(run_directory)
    tokens = model.vocabulary.encode_tokens(
        token for text in texts for token in (START, *tokenize(text))
    )
    rows, metric_sums = _iter_tflite_probabilities(tflite_file, tokens[:-1]), MetricSums()
    for offset in range(1, len(tokens), 64):
        metric_sums += compute_metric_sums(
            np.array(list(islice(rows, 64))), tokens[offset : offset + 64]
        )
    return {
        "wordfleet": model.score_tokens(tokens).compute_scores()["top1"],
        "tflite": metric_sums.compute_scores()["top1"],
    }


def run_benchmark(run_directory: Path) -> dict[str, Any]:
    texts = [
        text
        for _, text, is_scored in read_held_out_messages(
            RunDirectory(run_directory).read_metadata(), "test"
        )
        if is_scored
    ]
    with tempfile.TemporaryDirectory() as temporary_directory:
        files = write_export(run_directory, Path(temporary_directory))
        return {
            "microseconds": measure_keystroke_microseconds(run_directory, files["keras"], texts),
            "tflite_bytes": files["tflite"].stat().st_size,
            "top1": measure_top1(run_directory, files["tflite"], texts),
        }


def _measure_microseconds_per_call(function: Callable[[str], object], texts: list[str]) -> float:
    function(texts[0])
    start_time = time.process_time()
    for text in texts:
        function(text)
    return (time.process_time() - start_time) / len(texts) * 1e6


def _iter_tflite_probabilities(file: Path, tokens: TokenIds) -> Iterator[FloatArray]:
    signature_runner = Interpreter(str(file)).get_signature_runner()
    inputs = signature_runner.get_input_details()
    state = initial_state = {
        name: np.zeros(spec["shape"], "f") for name, spec in inputs.items() if name != "token"
    }
    for token in tokens.astype(np.int32)[:, None]:
        outputs = signature_runner(
            token=token, **(initial_state if token[0] == START_ID else state)
        )
        state = {name: outputs[f"next_{name}"] for name in initial_state}
        yield outputs["chances"][0]


if __name__ == "__main__":
    print(json.dumps(run_benchmark(Path(sys.argv[1])), indent=1))
