"""Evaluates a stored model on a local corpus or on its run's test split."""

import heapq
import random
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rich.console import Console

from wordfleet import readers
from wordfleet.data.splits import SPLITS, Split, SplitCorpus
from wordfleet.data.tokenizer import START, tokenize
from wordfleet.errors import WordfleetError
from wordfleet.evaluation.keystrokes import KeystrokeSimulator, SimulatedMessage, iter_token_blocks
from wordfleet.model import language_model
from wordfleet.model.artifact import Model
from wordfleet.model.language_model import LanguageModel
from wordfleet.model.metrics import BLOCK_TOKENS, SCORE_NAMES, MetricSums
from wordfleet.model.ngram import NGramModel
from wordfleet.readers.message import split_long_message
from wordfleet.storage.run_directory import RunDirectory
from wordfleet.storage.run_schema import RunMetadata

_MAX_SAMPLED_WORDS = 20_000


class EvaluationMessage(NamedTuple):
    """Unless `is_scored`, the message is earlier text that is used only for personalization."""

    author: str | int
    text: str
    is_scored: bool = True


def evaluate_corpus(
    run_directory: Path,
    corpus: Path,
    selection: readers.Selection = readers.EVERYONE,
    personalize: bool = False,
) -> dict[str, Any]:
    messages = (
        EvaluationMessage(message.author, text)
        for message in readers.read_corpus(corpus, selection)
        for text, _ in split_long_message(message.text)
    )
    metric_sums, keystroke_scores = _evaluate_messages(
        language_model.load_language_model(run_directory), messages, personalize
    )
    if not metric_sums.word_count:
        raise readers.create_empty_corpus_error(corpus)
    if not metric_sums.in_vocabulary_count:
        raise WordfleetError(
            f"No word of {corpus} is in the model's vocabulary. Check the text's language."
        )
    return {"split": "all", **metric_sums.compute_scores(), **keystroke_scores}


def evaluate_test_split(run_directory: Path, personalize: bool = False) -> dict[str, Any]:
    """Score the test split. If it is not local, return the scores that the devices reported."""
    metadata = RunDirectory(run_directory).read_metadata()
    if metadata.get("kind") != "local":  # Its result is a mean over many authors' models.
        model = language_model.load_language_model(run_directory)
        if isinstance(model, NGramModel):
            model = _refit_unpruned(model, metadata)
        metric_sums, keystroke_scores = _evaluate_messages(
            model, read_held_out_messages(metadata, "test"), personalize
        )
        if metric_sums.in_vocabulary_count:
            return {"split": "test", **metric_sums.compute_scores(), **keystroke_scores}
    if not personalize and (result := metadata.get("result") or {}).get("top1") is not None:
        return {key: result[key] for key in ("split", *SCORE_NAMES)}
    raise WordfleetError(
        f"The test text of {run_directory} is missing from this machine or has changed, "
        "and the run stores no matching scores. Name a corpus to score."
    )


def read_held_out_messages(metadata: RunMetadata, split: Split) -> Iterator[EvaluationMessage]:
    """Yield `split` and its authors' earlier splits, unless the corpus is missing or changed."""
    corpus_info = metadata.get("corpus")
    if not corpus_info or metadata.get("prolific") or metadata.get("kind") == "pretrain":
        return
    path = Path(corpus_info["path"]) if corpus_info["path"] else None
    messages = readers.read_corpus(path, readers.Selection(**corpus_info.get("selection", {})))
    with suppress(WordfleetError, OSError), SplitCorpus(messages, True) as corpus:
        if corpus_info["fingerprint"] not in (None, corpus.fingerprint):  # None in a private run.
            return
        requested_split = SPLITS.index(split)
        selected_authors = set(corpus.author_indices[corpus.splits == requested_split].tolist())
        rows = zip(
            corpus.author_indices.tolist(), corpus.splits.tolist(), corpus.iter_texts(), strict=True
        )
        for author, message_split, text in rows:
            if message_split <= requested_split and author in selected_authors:
                yield EvaluationMessage(author, text, message_split == requested_split)


def _refit_unpruned(stored_model: NGramModel, metadata: RunMetadata) -> NGramModel:
    """Refit on the training split, because the pruned `stored_model` is a weaker baseline.

    Return `stored_model` if the corpus is missing or has changed.
    """
    tokens_by_author: dict[str | int, array[int]] = defaultdict(lambda: array("H"))
    for author, text, _ in read_held_out_messages(metadata, "train"):
        token_ids = stored_model.vocabulary.encode_tokens((START, *tokenize(text)))
        tokens_by_author[author].frombytes(token_ids.tobytes())
    if not tokens_by_author:
        return stored_model
    max_tokens = metadata["recipe"]["author_tokens"] or None
    tokens = np.concatenate([token_ids[:max_tokens] for token_ids in tokens_by_author.values()])
    return NGramModel.fit(tokens, stored_model.vocabulary)


def group_by_author(
    messages: Iterable[EvaluationMessage], sampled_indices: set[int]
) -> list[list[SimulatedMessage]]:
    """Group `messages` by author, unscored ones first. `sampled_indices` index `messages`."""
    authors: dict[str | int, list[SimulatedMessage]] = defaultdict(list)
    for index, (author, text, is_scored) in enumerate(messages):
        authors[author].append(SimulatedMessage(text, index in sampled_indices, is_scored))
    return [
        sorted(author_messages, key=lambda message: message.is_scored)
        for author_messages in authors.values()
    ]


def score_texts(model: Model | LanguageModel, texts: Iterable[str]) -> MetricSums:
    model, metric_sums = language_model.to_language_model(model), MetricSums()
    with Console(stderr=True).status("Scoring") as status:
        for block_sums in language_model.score_blocks(
            model, iter_token_blocks(model, texts, BLOCK_TOKENS)
        ):
            metric_sums += block_sums
            status.update(f"Scored {metric_sums.word_count:,} words")
    return metric_sums


def _evaluate_messages(
    model: LanguageModel, messages: Iterable[EvaluationMessage], personalize: bool
) -> tuple[MetricSums, dict[str, Any]]:
    sample, simulator = _MessageSample(), KeystrokeSimulator(model)
    if personalize:
        messages = list(messages)
    metric_sums = score_texts(model, sample.iter_and_sample(messages))
    if not metric_sums.in_vocabulary_count:
        return metric_sums, {}
    if personalize:
        authors = group_by_author(messages, {index for _, index, _ in sample.messages})
    else:
        authors = [[SimulatedMessage(text) for _, _, text in sample.messages]]
    with Console(stderr=True).status("Typing") as status:
        simulator.simulate_typing(
            authors, personalize, lambda word_count: status.update(f"Typed {word_count:,} words")
        )
    keystroke_scores: dict[str, Any] = {
        "keystrokes_saved": simulator.base_metrics.compute_scores()["keystrokes_saved"]
    }
    return metric_sums, keystroke_scores | (
        {"personalised": simulator.personalized_metrics.compute_scores()} if personalize else {}
    )


class _MessageSample:
    """A seeded reservoir sample of whole messages, so every model gets the same sample."""

    def __init__(self) -> None:
        self.messages: list[tuple[float, int, str]] = []

    def iter_and_sample(self, messages: Iterable[EvaluationMessage]) -> Iterator[str]:
        """Yield the text of each scored message, sampling up to `_MAX_SAMPLED_WORDS` words."""
        rng, word_count = random.Random(0), 0
        for index, (_, text, is_scored) in enumerate(messages):
            if is_scored:
                heapq.heappush(self.messages, (rng.random(), index, text))
                word_count += len(text.split())
                while word_count > _MAX_SAMPLED_WORDS:
                    word_count -= len(heapq.heappop(self.messages)[2].split())
                yield text
