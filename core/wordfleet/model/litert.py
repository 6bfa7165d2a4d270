"""Running a compiled LiteRT graph."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator, Mapping

from ai_edge_litert.interpreter import Interpreter

from wordfleet.array_types import Array
from wordfleet.errors import WordfleetError

# Concurrent redirections of standard error would leave it redirected permanently.
_STDERR_LOCK = threading.Lock()


class LiteRTGraph:
    """A graph with named inputs and outputs. An input keeps its value between invocations.

    A device depends only on the tensor names. `weight_*` inputs hold the model. `state_*` inputs
    have one row per batch row, and their new values are the `next_state_*` outputs. A graph with
    no state has an unused `batch_rows` input of that height. Other inputs have one row per token,
    in time-major order.

    `graph[name]` is a view of the interpreter's memory: release it before the next `invoke`.
    """

    def __init__(
        self, content: bytes, batch_size: int | None = None, is_step_graph: bool = False
    ) -> None:
        """Load the graph in `content`. `batch_size` is capped at the compiled batch size.

        With `is_step_graph`, there is no cap, and `weight_word_vectors` has a row per batch row.
        """
        try:
            self._interpreter = Interpreter(model_content=content, num_threads=1)
        except ValueError as error:
            cause = str(error).strip().partition(". ")[0].rstrip(".")
            raise WordfleetError(
                f"LiteRT can't open the model's graph ({cause}). If a newer wordfleet made it, "
                "upgrade wordfleet and ai-edge-litert; otherwise restore the model from a copy."
            ) from error
        with _STDERR_LOCK, _suppress_native_stderr():
            runner = self._interpreter.get_signature_runner()
            inputs, outputs = runner.get_input_details(), runner.get_output_details()
            del runner  # `invoke` fails while a runner references the interpreter's memory.
            self._state_names = [name for name in inputs if name.startswith("state_")]
            batch_input = next(iter(self._state_names), "batch_rows")
            compiled_batch_size = int(inputs[batch_input]["shape"][0])
            self.batch_size = batch_size or compiled_batch_size
            if not is_step_graph:
                self.batch_size = min(self.batch_size, compiled_batch_size)
            for name, tensor in inputs.items():
                is_batched = not name.startswith("weight_") or (
                    is_step_graph and name == "weight_word_vectors"
                )
                if self.batch_size != compiled_batch_size and is_batched:
                    row_count, *other_dimensions = tensor["shape"]
                    shape = [row_count // compiled_batch_size * self.batch_size, *other_dimensions]
                    self._interpreter.resize_tensor_input(tensor["index"], shape)
            try:
                self._interpreter.allocate_tensors()
            except RuntimeError as error:  # LiteRT has no exception type for a failed allocation.
                raise MemoryError from error
        self.input_names: list[str] = sorted(inputs)
        self._views = {
            name: self._interpreter.tensor(tensor["index"])
            for name, tensor in (inputs | outputs).items()
        }
        self.reset_state()  # Uninitialized memory may hold NaN, which a zero mask cannot clear.

    def __getitem__(self, name: str) -> Array:
        view: Array = self._views[name]()
        return view

    def load_weights(self, weights: Mapping[str, Array]) -> None:
        for name, tensor in weights.items():
            self[f"weight_{name}"][...] = tensor

    @property
    def sequence_length(self) -> int:
        """The number of tokens per batch row in one invocation."""
        return len(self["tokens"]) // self.batch_size

    def invoke(self) -> None:
        """Run the graph and update its state. This releases the GIL, so threads run in parallel."""
        self._interpreter.invoke()
        for name in self._state_names:
            self[name][...] = self[f"next_{name}"]

    def reset_state(self) -> None:
        """Clear the recurrent state, which otherwise persists between invocations."""
        for name in self._state_names:
            self[name].fill(0)


@contextlib.contextmanager
def _suppress_native_stderr() -> Iterator[None]:
    # LiteRT logs its delegate directly to file descriptor 2, with no option to disable that.
    sys.stderr.flush()
    saved_stderr, null_descriptor = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(null_descriptor, 2)
    try:
        yield
    finally:
        os.dup2(saved_stderr, 2)
        os.close(saved_stderr)
        os.close(null_descriptor)
