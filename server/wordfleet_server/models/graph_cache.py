"""Compiled graphs, cached on disk. An unusable cache costs only the time to compile again."""

import hashlib
import os
import resource
import sys
from contextlib import ExitStack, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Self

import numpy as np
from platformdirs import user_cache_path

from wordfleet.array_types import Array
from wordfleet.errors import WordfleetError
from wordfleet.model.weights import count_parameters
from wordfleet.storage.tensors import read_tensors, write_tensors
from wordfleet_server.models.registry import decode_model_spec, encode_model_spec
from wordfleet_server.models.spec import ModelSpec
from wordfleet_server.models.tensorflow_process import TensorFlowProcess, run_task

_FORMAT_VERSION = 1
_OUTPUT_FILE = "graphs.safetensors"
# Training holds at least eight float32 copies: weights, averages, optimizer state and updates.
_BYTES_PER_PARAMETER = 32


class GraphCache:
    """Starts compiling `expected_spec` on entry, while the devices read their text."""

    def __init__(self, expected_spec: ModelSpec | None = None) -> None:
        self._directory = user_cache_path("wordfleet") / "graphs"
        self._expected_spec, self._exit_stack = expected_spec, ExitStack()
        self._compilers: dict[ModelSpec, TensorFlowProcess] = {}

    def __enter__(self) -> Self:
        spec = self._expected_spec
        if spec and _fits_in_memory(spec) and not self._read_cached(spec):
            self._compilers[spec] = self._start_compiler(spec)
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def get_graphs(self, spec: ModelSpec) -> dict[str, bytes]:
        """Return the graphs of `spec` by name, compiling them if they are not cached."""
        if not _fits_in_memory(spec):
            raise MemoryError
        compiler = self._compilers.pop(spec, None)
        while self._compilers:
            # Cache a mispredicted spec too, or every later run would compile it again.
            with suppress(WordfleetError, OSError, MemoryError):
                self._collect_graphs(*self._compilers.popitem())
        if compiler or not (graphs := self._read_cached(spec)):
            compiler = compiler or self._start_compiler(spec)
            graphs = self._collect_graphs(spec, compiler)
        return {name: graph.tobytes() for name, graph in graphs.items()}

    def _start_compiler(self, spec: ModelSpec) -> TensorFlowProcess:
        compiler = TensorFlowProcess(__name__, encode_model_spec(spec))
        return self._exit_stack.enter_context(compiler)

    def _collect_graphs(self, spec: ModelSpec, compiler: TensorFlowProcess) -> dict[str, Array]:
        compiler.wait_for_exit("compile the model")
        graphs, _ = read_tensors(compiler.directory / _OUTPUT_FILE, _FORMAT_VERSION)
        with suppress(WordfleetError, OSError):
            self._directory.mkdir(parents=True, exist_ok=True)
            write_tensors(self._get_path(spec), _FORMAT_VERSION, graphs, {})
        return graphs

    def _read_cached(self, spec: ModelSpec) -> dict[str, Array]:
        try:
            return read_tensors(self._get_path(spec), _FORMAT_VERSION)[0]
        except (WordfleetError, OSError):
            return {}

    def _get_path(self, spec: ModelSpec) -> Path:
        digest = hashlib.sha256(f"{spec} {version('tensorflow')}".encode())
        for path in (Path(__file__).with_name("compiler.py"), *spec.source_files):
            digest.update(path.read_bytes())
        return self._directory / f"{digest.hexdigest()[:24]}.safetensors"


def _fits_in_memory(spec: ModelSpec) -> bool:
    """Checked first, because the kernel kills a process that overcommits without any message."""
    max_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if (address_space_limit := resource.getrlimit(resource.RLIMIT_AS)[0]) > 0:
        max_bytes = min(max_bytes, address_space_limit)
    return count_parameters(spec.layout) * _BYTES_PER_PARAMETER <= max_bytes


def _compile_to_file(encoded_spec: str) -> None:
    # Otherwise TensorFlow loads Keras, which the graphs do not use.
    sys.modules["keras.src.optimizers"] = None  # type: ignore[assignment]
    from wordfleet_server.models.compiler import compile_graphs

    compiled = compile_graphs(decode_model_spec(encoded_spec))
    graphs = {name: np.frombuffer(graph, np.uint8) for name, graph in compiled.items()}
    write_tensors(Path(os.environ["TMPDIR"], _OUTPUT_FILE), _FORMAT_VERSION, graphs, {})


if __name__ == "__main__":
    run_task(_compile_to_file)
