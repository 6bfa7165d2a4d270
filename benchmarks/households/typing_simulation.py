"""Types an author's test messages into a keyboard, one keystroke at a time."""

import re
import time
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import Protocol

from benchmarks.households.authors import Author
from wordfleet import Predictor
from wordfleet.data.casing import fold_case
from wordfleet.data.tokenizer import is_word, tokenize

SUGGESTION_COUNT = 3


class Keyboard(Protocol):
    def learn_messages(self, messages: list[str]) -> None: ...

    def suggest_words(self, text: str) -> tuple[list[str], float]:
        """Return `SUGGESTION_COUNT` suggestions, and the CPU seconds that they took."""


@dataclass
class PredictorKeyboard:
    predictor: Predictor
    uses_history: bool

    def learn_messages(self, messages: list[str]) -> None:
        if self.uses_history:
            self.predictor.learn(messages)

    def suggest_words(self, text: str) -> tuple[list[str], float]:
        start_time = time.process_time()
        suggestions = self.predictor.suggest(text, SUGGESTION_COUNT)
        return suggestions, time.process_time() - start_time


@dataclass
class TypingTotals:
    """Each of the `keystrokes` follows one request for suggestions, except a typed space."""

    word_count: int = 0
    top1_hits: int = 0
    keystrokes: int = 0
    baseline_keystrokes: int = 0
    request_count: int = 0
    cpu_seconds: float = 0

    def __add__(self, other: "TypingTotals") -> "TypingTotals":
        return TypingTotals(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    def compute_scores(self) -> dict[str, float]:
        return {
            "words": self.word_count,
            "top1": self.top1_hits / self.word_count,
            "keystrokes_saved": 1 - self.keystrokes / self.baseline_keystrokes,
            "microseconds": 1e6 * self.cpu_seconds / self.request_count,
        }


def type_test_messages(keyboard: Keyboard, author: Author) -> TypingTotals:
    """A word costs a keystroke per letter and one for the space, or one more once suggested."""
    totals = TypingTotals()
    keyboard.learn_messages(author.history)
    for message in author.test_messages:
        for word, start, end in find_words(message):
            typed_count = 0
            while typed_count < end - start:
                suggestions, cpu_seconds = keyboard.suggest_words(message[: start + typed_count])
                totals.request_count += 1
                totals.cpu_seconds += cpu_seconds
                if word in (suggested_words := list(map(fold_case, suggestions))):
                    totals.top1_hits += not typed_count and word == suggested_words[0]
                    break
                typed_count += 1
            totals.word_count += 1
            totals.keystrokes += typed_count + 1
            totals.baseline_keystrokes += end - start + 1
        keyboard.learn_messages([message])
    return totals


def find_words(message: str) -> Iterator[tuple[str, int, int]]:
    """Yield each word token of `message`, with its start and end offsets."""
    for chunk in re.finditer(r"\S+", message):
        offset = chunk.start()
        for word in filter(is_word, tokenize(chunk[0])):
            # Normalization can change a word's length, as from "ß" to "ss".
            spans = (
                (start, end)
                for length_difference in (0, -1, 1, -2, 2)
                for start in range(offset, chunk.end())
                if not (start and message[start - 1].isalpha())
                and start < (end := start + len(word) + length_difference) <= chunk.end()
                and not message[end : end + 1].isalpha()
                and tokenize(message[start:end]) == [word]
            )
            if span := next(spans, None):
                offset = span[1]
                yield word, *span
