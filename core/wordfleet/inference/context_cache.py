"""A continuous cache (Grave, Joulin and Usunier 2017) over the newest tokens of the user history.

It stores the network's output after each token. Words that followed similar outputs are probable
now, also where the preceding words differ.
"""

import numpy as np

from wordfleet.array_types import Array, FloatArray
from wordfleet.data.vocabulary import START_ID, UNKNOWN_ID
from wordfleet.inference.user_history import UserHistory
from wordfleet.model.language_model import LanguageModel, NeuralLanguageModel

MAX_CONTEXTS = 8192
_SPARE_ROW_COUNT = 512


class ContextCache:
    """Has a unit vector for each of the history's last tokens, committed and then pending."""

    def __init__(self, model: NeuralLanguageModel) -> None:
        self.model = model
        self._vectors = np.empty((0, model.output_vectors.shape[1]), np.float32)
        self._row_count = self._committed_row_count = self._total_committed_count = 0

    def commit_messages(self, history: UserHistory) -> None:
        """Drop the pending vectors, and add those of the messages committed since the last call."""
        token_ids = history.token_ids[: history.committed_token_count]
        new_token_count = history.total_committed_count - self._total_committed_count
        start = max(0, len(token_ids) - min(new_token_count, MAX_CONTEXTS))
        while 0 < start < len(token_ids) and token_ids[start] != START_ID:
            start -= 1
        self._row_count = self._committed_row_count
        if len(new_ids := token_ids[start:]):
            model_ids = np.where(new_ids < len(self.model.vocabulary), new_ids, UNKNOWN_ID)
            self.append_outputs(self.model.compute_outputs(model_ids)[-MAX_CONTEXTS:])
        self.commit_pending_outputs(history)

    def commit_pending_outputs(self, history: UserHistory) -> None:
        """Keep the pending vectors, which are those of the message that `history` just added."""
        self._committed_row_count = self._row_count
        self._total_committed_count = history.total_committed_count

    def set_pending_states(self, states: list[list[Array]], unchanged_count: int) -> None:
        """Replace the pending vectors. The first `unchanged_count` of `states` are the same."""
        unchanged_count = min(unchanged_count, self._row_count - self._committed_row_count)
        self._row_count = self._committed_row_count + unchanged_count
        self.append_outputs(np.array(list(map(self.model.get_output, states[unchanged_count:]))))

    def append_outputs(self, outputs: FloatArray) -> None:
        """Append the model's `outputs` after further pending tokens, a row for each."""
        if self._row_count + len(outputs) > len(self._vectors):
            self._reallocate_buffer(len(outputs) + _SPARE_ROW_COUNT)
        norms = np.sqrt(np.einsum("ij,ij->i", outputs, outputs))[:, None] + 1e-9
        np.divide(outputs, norms, out=self._vectors[self._row_count :][: len(outputs)])
        self._row_count += len(outputs)

    def compute_similarities(self, token_count: int) -> FloatArray:
        """Return the cosine of the last vector with each earlier one, of the last `token_count`."""
        start = max(0, self._row_count - min(token_count, MAX_CONTEXTS))
        return np.asarray(
            self._vectors[start : self._row_count - 1] @ self._vectors[self._row_count - 1]
        )

    def _reallocate_buffer(self, free_row_count: int) -> None:
        """Evict the committed vectors beyond `MAX_CONTEXTS`, and add `free_row_count` rows."""
        eviction_count = max(0, self._committed_row_count - MAX_CONTEXTS)
        self._vectors = np.pad(
            self._vectors[eviction_count : self._row_count], ((0, free_row_count), (0, 0))
        )
        self._row_count -= eviction_count
        self._committed_row_count -= eviction_count


def create_context_cache(model: LanguageModel) -> ContextCache | None:
    """Return an empty cache, or None for an n-gram, which has no output vectors."""
    return ContextCache(model) if isinstance(model, NeuralLanguageModel) else None
