"""The public API for next-word suggestions from a trained model."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, Self

from wordfleet.array_types import FloatArray
from wordfleet.base_model import resolve_run_path
from wordfleet.inference.context_cache import ContextCache, create_context_cache
from wordfleet.inference.input_buffer import MAX_CONTEXT_CHARACTERS, InputBuffer
from wordfleet.inference.lexicon import Lexicon
from wordfleet.inference.reranker import Reranker
from wordfleet.inference.user_history import MAX_TOKENS, UserHistory
from wordfleet.model import language_model
from wordfleet.model.artifact import Model
from wordfleet.model.language_model import LanguageModel, NeuralLanguageModel

_MAX_HISTORY_CHARACTERS = 6 * MAX_TOKENS


class Predictor:
    """Caches the model's states for one input as it is typed. Thread-safe.

    With `demotes_skipped_words`, once `learn` has been called, a suggestion that the user types
    past is ranked lower for the rest of that word.
    """

    def __init__(self, model: Model | LanguageModel, demotes_skipped_words: bool = True) -> None:
        self._demotes_skipped_words = demotes_skipped_words
        self._model = language_model.to_language_model(model)
        self._vocabulary = self._model.vocabulary
        self._lexicon = Lexicon(self._model)
        self._input_buffer = InputBuffer(self._is_word_prefix)
        self._history: UserHistory | None = None
        self._context_cache: ContextCache | None = None
        # The model's state before each input token, and after the last one.
        self._states: list[Any] = [None]
        self._get_top_k: Callable[[str, int], list[str]] | None = None
        self._lock = threading.Lock()

    @classmethod
    def load(cls, run: str | os.PathLike[str]) -> Self:
        """Load the model of the run directory `run`, or the base model if `run` is "built-in"."""
        return cls(language_model.load_language_model(resolve_run_path(run)))

    def suggest(self, text: str, k: int = 3) -> list[str]:
        """Return the `k` most probable next words, best first.

        `text` is the message so far. If it ends in a partial word, return completions of that.
        """
        if k < 0:
            raise ValueError(f"k, the number of suggestions, must be at least 0, not {k}")
        with self._lock:
            words = self._update_input(text)(self._input_buffer.prefix, k)
            if self._history:
                context = text[-MAX_CONTEXT_CHARACTERS:]
                spellings = [self._history.get_spelling(word, context) for word in words]
            else:
                spellings = list(map(self._lexicon.get_spelling, words))
            return self._input_buffer.apply_casing(spellings)

    def accept(self, text: str, word: str) -> str:
        """Return `text` with `word` and a space appended, replacing any partial word."""
        with self._lock:
            self._update_input(text)
            context = text.removesuffix(self._input_buffer.get_raw_prefix())
            return f"{context}{' ' * self._input_buffer.is_space_needed()}{word} "

    def learn(self, messages: str | Iterable[str]) -> int:
        """Add `messages`, oldest first, to the user history that personalizes suggestions.

        After this call, the current input also counts as history. Return the number of messages
        added, which excludes the oldest ones if `messages` exceeds the history's capacity.
        """
        latest_messages = _select_latest_messages(
            [messages] if isinstance(messages, str) else messages
        )
        with self._lock:
            self._history, self._get_top_k = self._history or UserHistory(self._lexicon), None
            for text in latest_messages:
                self._history.add_message(text)
            self._update_context_cache()
        return len(latest_messages)

    def update_model(self, model: Model) -> bool:
        """Switch to `model`, keeping the history. Return False if it has different words."""
        encoded_word_list = self._lexicon.encoded_word_list
        if (
            model.vocabulary.spellings != self._vocabulary.spellings
            or model.encoded_word_list != encoded_word_list
        ):
            return False
        with self._lock:
            self._model = language_model.to_language_model(
                replace(model, vocabulary=self._vocabulary, encoded_word_list=encoded_word_list)
            )
            self._states, self._get_top_k, self._context_cache = [None], None, None
            self._update_context_cache()
        return True

    def forget(self) -> None:
        """Clear the user history, so that only the shared model is used."""
        with self._lock:
            self._history = self._context_cache = self._get_top_k = None

    def _update_context_cache(self) -> None:
        if self._history:
            self._context_cache = self._context_cache or create_context_cache(self._model)
            if self._context_cache:
                self._context_cache.commit_messages(self._history)

    def _is_word_prefix(self, prefix: str) -> bool:
        if self._lexicon.has_word_with_prefix(prefix):
            return True
        return self._history is not None and self._history.has_word_with_prefix(prefix)

    def _update_input(self, text: str) -> Callable[[str, int], list[str]]:
        """Run the model on changed tokens only, and return the top-k function for `text`."""
        unchanged_count, tokens = self._input_buffer.update_text(text), self._input_buffer.tokens
        if not self._get_top_k or not unchanged_count == len(tokens) == len(self._states) - 1:
            self._get_top_k = None
            unchanged_count = min(unchanged_count, len(tokens) - 1, len(self._states) - 1)
            del self._states[unchanged_count + 1 :]
            probabilities = self._run_model(tokens[unchanged_count:])
            if self._history:
                self._history.set_pending_tokens(tokens, unchanged_count)
                if self._context_cache:
                    self._context_cache.set_pending_states(self._states[1:], unchanged_count)
                self._get_top_k = Reranker(
                    probabilities, self._history, self._context_cache, self._demotes_skipped_words
                ).get_top_k
            else:
                self._get_top_k = partial(self._lexicon.get_top_k, probabilities)
        return self._get_top_k

    def _run_model(self, tokens: list[str]) -> FloatArray:
        """Append the state after each of `tokens`, and return the last one's probabilities."""
        model, states = self._model, self._states
        *token_ids, last_token_id = map(self._vocabulary.get_token_id, tokens)
        for token_id in token_ids:
            states.append(
                model.advance_state(states[-1], token_id)
                if isinstance(model, NeuralLanguageModel)
                else model.predict_next(states[-1], token_id)[0]
            )
        state, probabilities = model.predict_next(states[-1], last_token_id)
        states.append(state)
        return probabilities


def _select_latest_messages(messages: Iterable[str]) -> deque[str]:
    """Return the last `_MAX_HISTORY_CHARACTERS` of `messages`, to avoid tokenizing the rest."""
    # Imported lazily, because the `readers` package slows start-up.
    from wordfleet.readers.message import split_long_message

    latest_messages: deque[str] = deque()
    character_count = 0
    for message in messages:
        for text, _ in split_long_message(message):
            latest_messages.append(text)
            character_count += len(text) + 1
            while character_count > _MAX_HISTORY_CHARACTERS and len(latest_messages) > 1:
                character_count -= len(latest_messages.popleft()) + 1
    return latest_messages
