"""Computes suggestions from the model in use and, for the owner, the local dataset."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from wordfleet.errors import WordfleetError
from wordfleet.inference.predictor import Predictor
from wordfleet.model.artifact import Model
from wordfleet_client.data.dataset_loader import DatasetLoader
from wordfleet_client.data.message_store import MessageCursor
from wordfleet_client.memory import trim_heap

# Checking for new text takes at most this fraction of the time, however many files there are.
_MAX_POLL_FRACTION = 0.05
# Shared by unrelated services, and reported for every user outside a container's uid mapping.
_NOBODY_UID = 65534


def is_text_owner(uid: int | None, text_path: Path) -> bool:
    """Return whether `uid` is root, the owner of `text_path`, or this process's user."""
    if uid is None or uid == _NOBODY_UID:
        return False
    with suppress(OSError):
        return uid in (0, os.geteuid()) or uid == text_path.stat().st_uid
    return False


class SuggestionService:
    """Calls `get_model` at each request. With no `dataset_loader`, it does not personalize."""

    def __init__(
        self, get_model: Callable[[], Model], dataset_loader: DatasetLoader | None = None
    ) -> None:
        self._get_model, self._dataset_loader = get_model, dataset_loader
        self._predictor: Predictor | None = None
        self._model: Model | None = None
        self._cursor: MessageCursor | None = None
        self._next_poll_time = 0.0
        self._lock = threading.Lock()

    def handle_request(self, text: str, k: int) -> dict[str, Any]:
        with self._lock:
            predictor, model = self._update_predictor()
            if self._dataset_loader and (start_time := time.monotonic()) >= self._next_poll_time:
                self._learn_new_text(predictor, self._dataset_loader)
                elapsed_seconds = time.monotonic() - start_time
                # The poll may have found a deletion, which changes the model.
                if self._get_model() is not model:
                    predictor, model = self._update_predictor()
                    self._learn_new_text(predictor, self._dataset_loader)
                self._next_poll_time = start_time + min(2, elapsed_seconds / _MAX_POLL_FRACTION)
            return {
                "text": text,
                "suggestions": predictor.suggest(text, k),
                "round": model.round_number,
            }

    def release_replaced_model(self) -> None:
        """Free a replaced model without waiting for the next request."""
        with self._lock:
            if self._predictor:
                self._update_predictor()

    def _update_predictor(self) -> tuple[Predictor, Model]:
        model = self._get_model()
        if model is not self._model or not self._predictor:
            if not (self._predictor and self._predictor.update_model(model)):
                self._predictor = self._model = None  # Lowers peak memory.
                self._predictor, self._cursor, self._next_poll_time = Predictor(model), None, 0
            self._model = model
            trim_heap()
        return self._predictor, model

    def _learn_new_text(self, predictor: Predictor, dataset_loader: DatasetLoader) -> None:
        try:
            with dataset_loader.refresh_dataset().read_messages(self._cursor) as messages:
                if messages.cursor == self._cursor:
                    return
                if messages.is_complete:
                    predictor.forget()
                predictor.learn(messages.texts)
                self._cursor = messages.cursor
        except (WordfleetError, OSError):  # The loader logs it. The text may be deleted.
            predictor.forget()
            self._cursor = None
