"""Simulates typing each author's messages, to measure accuracy and keystroke savings."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from wordfleet.array_types import FloatArray, TokenIds
from wordfleet.data.tokenizer import START, is_word, tokenize
from wordfleet.inference.context_cache import ContextCache, create_context_cache
from wordfleet.inference.lexicon import Lexicon
from wordfleet.inference.reranker import Reranker
from wordfleet.inference.user_history import UserHistory
from wordfleet.model.language_model import LanguageModel, NeuralLanguageModel

SUGGESTION_COUNT = 3
_BLOCK_TOKENS, _SOFTMAX_BATCH_SIZE = 2048, 64


class SimulatedMessage(NamedTuple):
    """Keystrokes are counted if `is_sampled`. Unless `is_scored`, it only enters the history."""

    text: str
    is_sampled: bool = True
    is_scored: bool = True


class PredictionStep(NamedTuple):
    """The state before `word` is typed. It is valid only until the next step is yielded."""

    word: str
    probabilities: FloatArray
    history: UserHistory | None
    context_cache: ContextCache | None
    is_sampled: bool


@dataclass
class KeystrokeMetrics:
    word_count: int = 0
    top1_hits: int = 0
    top3_hits: int = 0
    baseline_keystrokes: int = 0
    keystrokes: int = 0

    def record_word(self, get_top_k: Callable[[str, int], list[str]], step: PredictionStep) -> None:
        """Count the hits and keystrokes for `step.word`.

        A word costs one keystroke per letter and one for the space. Once it is among the
        suggestions, a single keystroke enters its remaining letters and the space.
        """
        word, suggestions = step.word, get_top_k("", SUGGESTION_COUNT)
        self.word_count += 1
        self.top1_hits += word in suggestions[:1]
        self.top3_hits += word in suggestions
        if step.is_sampled:
            prefix_length = 0
            while word not in suggestions and (prefix_length := prefix_length + 1) < len(word):
                suggestions = get_top_k(word[:prefix_length], SUGGESTION_COUNT)
            self.keystrokes += prefix_length + 1
            self.baseline_keystrokes += len(step.word) + 1

    def compute_scores(self) -> dict[str, float]:
        return {
            "top1": self.top1_hits / max(1, self.word_count),
            "top3": self.top3_hits / max(1, self.word_count),
            "keystrokes_saved": (self.baseline_keystrokes - self.keystrokes)
            / max(1, self.baseline_keystrokes),
        }


@dataclass
class KeystrokeSimulator:
    """Ranks words with the same code as `Predictor`, on probabilities computed in batches."""

    model: LanguageModel
    base_metrics: KeystrokeMetrics = field(default_factory=KeystrokeMetrics)
    personalized_metrics: KeystrokeMetrics = field(default_factory=KeystrokeMetrics)

    def simulate_typing(
        self,
        authors: Iterable[Sequence[SimulatedMessage]],
        personalize: bool,
        on_progress: Callable[[int], object] = int,
    ) -> None:
        lexicon = Lexicon(self.model)
        for step in iter_prediction_steps(self.model, lexicon, authors, personalize):
            self.base_metrics.record_word(partial(lexicon.get_top_k, step.probabilities), step)
            if step.history:
                reranker = Reranker(step.probabilities, step.history, step.context_cache)
                self.personalized_metrics.record_word(reranker.get_top_k, step)
            if self.base_metrics.word_count % 1000 == 0:
                on_progress(self.base_metrics.word_count)


def iter_prediction_steps(
    model: LanguageModel,
    lexicon: Lexicon,
    authors: Iterable[Sequence[SimulatedMessage]],
    personalize: bool,
) -> Iterator[PredictionStep]:
    """Yield a step per word. With `personalize`, each author's history starts empty and grows."""
    for messages in authors:
        history = UserHistory(lexicon) if personalize else None
        cache = create_context_cache(model) if personalize else None
        predictions = _iter_predictions(model, messages)
        for text, is_sampled, is_scored in messages:
            if is_scored and history and cache:
                cache.commit_messages(history)
            previous_probabilities = None
            for token in (START, *tokenize(text)) if is_scored else ():
                if previous_probabilities is not None and is_word(token):
                    yield PredictionStep(token, previous_probabilities, history, cache, is_sampled)
                previous_probabilities, output = next(predictions)
                if history:
                    history.append_token(token)
                if cache and output is not None:
                    cache.append_outputs(output[None])
            if history:
                history.add_message(text)
                if is_scored and cache:
                    cache.commit_pending_outputs(history)


def _iter_predictions(
    model: LanguageModel, messages: Sequence[SimulatedMessage]
) -> Iterator[tuple[FloatArray, FloatArray | None]]:
    """Yield the probabilities, and a network's output, after each token of the scored messages."""
    texts = (text for text, _, is_scored in messages if is_scored)
    for tokens in iter_token_blocks(model, texts, _BLOCK_TOKENS):
        if isinstance(model, NeuralLanguageModel):
            outputs = model.compute_outputs(tokens)
            for offset in range(0, len(outputs), _SOFTMAX_BATCH_SIZE):
                batch = outputs[offset : offset + _SOFTMAX_BATCH_SIZE]
                yield from zip(model.compute_probabilities(batch), batch, strict=True)
        else:
            for _, probabilities in model.predict_sequences([np.pad(tokens, (0, 1))]):
                yield probabilities, None


def iter_token_blocks(
    model: LanguageModel, texts: Iterable[str], min_token_count: int
) -> Iterator[TokenIds]:
    """Yield whole messages, concatenated. Only the last block has under `min_token_count`."""
    tokens: list[str] = []
    for text in texts:
        tokens += (START, *tokenize(text))
        if len(tokens) >= min_token_count:
            yield model.vocabulary.encode_tokens(tokens)
            tokens = []
    if tokens:
        yield model.vocabulary.encode_tokens(tokens)
