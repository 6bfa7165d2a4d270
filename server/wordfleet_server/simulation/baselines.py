"""Baselines for federated training: centralized, local-only per author, and an n-gram model."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean, pstdev
from typing import Any

import numpy as np

from wordfleet.array_types import TokenIds
from wordfleet.cpu import count_usable_cores
from wordfleet.data.vocabulary import FIRST_WORD_ID, Vocabulary
from wordfleet.errors import WordfleetError
from wordfleet.model.artifact import Model
from wordfleet.model.metrics import SCORE_NAMES
from wordfleet.model.ngram import NGramModel
from wordfleet.protocol.model_delta import ModelDelta
from wordfleet.recipe import Recipe
from wordfleet.storage.run_directory import RunDirectory
from wordfleet_client.training.batches import TokenSource, TokenStream
from wordfleet_client.training.local_training import LocalTraining, TrainingCursor
from wordfleet_client.training.trainer import Trainer
from wordfleet_server.callbacks import Callback
from wordfleet_server.failures import Failure, FailureReason
from wordfleet_server.simulation.dataset import FederatedDataset
from wordfleet_server.simulation.evaluation import CentralEvaluator, CentrallyEvaluatedClients
from wordfleet_server.simulation.experiment import Experiment
from wordfleet_server.simulation.setup import load_dataset, set_up_experiment
from wordfleet_server.strategies import build_client_config
from wordfleet_server.training.checkpoint import RunWriter
from wordfleet_server.training.clients import RoundResults
from wordfleet_server.training.loop import TrainingLoop
from wordfleet_server.training.server_step import ServerState
from wordfleet_server.vocabulary import counting

_DEFAULT_AUTHOR_COUNT = 10


class CentralizedClient(CentrallyEvaluatedClients):
    """A single in-process trainer that uses all cores and has no network traffic."""

    def __init__(
        self, stream: TokenSource, evaluator: CentralEvaluator, model: Model, recipe: Recipe
    ) -> None:
        super().__init__(evaluator, model)
        config = build_client_config(recipe)
        trainer = Trainer(model.graphs["train"], config, model.frequencies, count_usable_cores())
        self._recipe, self._local_training = recipe, LocalTraining(trainer, config)
        self._cursor = TrainingCursor(stream, [recipe.seed])

    def train_round(self, state: ServerState, encoded_delta: bytes) -> RoundResults:
        model = replace(self._model, weights=state.shared)
        update = self._local_training.train_round(model, self._cursor, state.round_number)
        updates = {}
        try:
            if update.word_count:
                updates["all"] = ModelDelta.decode(update.encoded_delta, model.layout), update
        except ValueError:
            self._traffic.failures.record_failure("the trainer", Failure(FailureReason.NOT_FINITE))
        return RoundResults.from_responses(updates, self._recipe, include_telemetry=False)


def train_central_baseline(experiment: Experiment) -> None:
    with set_up_experiment(experiment) as (dataset, evaluator, model):
        stream = TokenStream(dataset.read_training_tokens(), [experiment.recipe.seed])
        client = CentralizedClient(stream, evaluator, model, experiment.recipe)
        TrainingLoop(
            client, experiment.writer, experiment.recipe, experiment.callback
        ).run_training()


def train_local_baseline(experiment: Experiment, author_count: int | None) -> None:
    """Train a model for each of `author_count` authors. Store the mean scores and the median model.

    Per-author runs stay in a hidden subdirectory until all finish, so that the baseline can be
    resumed.
    """
    writer, authors_directory = experiment.writer, experiment.writer.directory.path / ".authors"
    with set_up_experiment(experiment) as (dataset, evaluator, initial_model):
        metadata = writer.directory.read_metadata()
        author_count = author_count or metadata.get("alone") or _DEFAULT_AUTHOR_COUNT
        if author_count != metadata.get("alone", author_count):
            raise WordfleetError(
                f"--authors cannot change on resume: {writer.directory.path} has "
                f"{metadata['alone']}. Omit it, or start a new run with another --out."
            )
        if metadata.get("result"):
            return
        writer.update_metadata(alone=author_count)
        results: dict[str, dict[str, Any]] = {}
        for tokens in _sample_authors(dataset, author_count, experiment.recipe.seed):
            name, token_count = f"author {len(results) + 1}", len(tokens)
            experiment.callback.on_status(f"Training {name} alone, on {token_count:,} tokens")
            author_directory = RunDirectory(authors_directory / name)
            if not (
                author_directory.metadata_file.exists()
                and author_directory.read_metadata().get("result")
            ):
                shutil.rmtree(author_directory.path, ignore_errors=True)
                _train_author_model(experiment, tokens, evaluator, initial_model, author_directory)
            results[name] = author_directory.read_metadata()["result"] | {"tokens": token_count}
    if not results:
        raise WordfleetError("No author has a word to train on. Raise author_tokens.")
    median_author = sorted(results, key=lambda name: results[name]["top1"])[len(results) // 2]
    writer.save_model(Model.load(authors_directory / median_author))
    top1_scores = [result["top1"] for result in results.values()]
    validation = _average_scores([result["validation"] for result in results.values()])
    by_author = {
        name: {key: author_result[key] for key in (*SCORE_NAMES, "tokens")}
        for name, author_result in results.items()
    }
    result = {
        "split": "test",
        **_average_scores(list(results.values())),
        "top1_deviation": pstdev(top1_scores),
    }
    writer.update_metadata(result=result | {"validation": validation, "by_device": by_author})
    shutil.rmtree(authors_directory)


def _sample_authors(dataset: FederatedDataset, author_count: int, seed: int) -> Iterator[TokenIds]:
    """Yield authors' tokens, sampled in proportion to length. Authors with no words are skipped."""
    probabilities, rng = (
        dataset.author_token_counts / dataset.author_token_counts.sum(),
        np.random.default_rng(seed),
    )
    while author_count and (remaining_count := int(np.count_nonzero(probabilities))):
        sampled_authors = rng.choice(
            len(probabilities),
            min(author_count, remaining_count),
            replace=False,
            p=probabilities / probabilities.sum(),
        )
        probabilities[sampled_authors] = 0
        for author_index in sampled_authors.tolist():
            if (
                tokens := dataset.read_author_tokens(
                    author_index, int(dataset.author_token_counts[author_index]), []
                )
            ).max() >= FIRST_WORD_ID:
                author_count -= 1
                yield tokens


def _train_author_model(
    experiment: Experiment,
    tokens: TokenIds,
    evaluator: CentralEvaluator,
    initial_model: Model,
    author_directory: RunDirectory,
) -> None:
    # Validate every few epochs. A schedule by trained words would never validate a small author.
    validation_interval = max(2, 2 * len(tokens) // experiment.recipe.max_round_tokens)
    recipe = experiment.recipe.with_overrides(
        validate_every=experiment.recipe.validate_every or validation_interval
    )
    with RunWriter(author_directory.path, resume=False) as writer:
        writer.checkpoint_interval_seconds = experiment.writer.checkpoint_interval_seconds
        parent_directory = experiment.writer.directory
        writer.initialize_run(parent_directory.read_metadata(), Model.load(parent_directory.path))
        stream = TokenStream(tokens, [recipe.seed])
        client = CentralizedClient(stream, evaluator, initial_model, recipe)
        TrainingLoop(client, writer, recipe, Callback()).run_training()
    for checkpoint in author_directory.path.glob("checkpoint*"):  # Ten times the model's size.
        checkpoint.unlink()


def train_ngram_baseline(experiment: Experiment) -> None:
    writer, recipe = experiment.writer, experiment.recipe
    with load_dataset(experiment) as dataset:
        metadata = experiment.build_metadata(dataset.corpus_info)
        if writer.is_resuming:  # An n-gram run is written atomically, so it is already complete.
            return
        word_counts = dataset.compute_word_counts(recipe)
        dataset.set_vocabulary(
            vocabulary := Vocabulary(counting.select_vocabulary(word_counts, recipe))
        )
        experiment.callback.on_status("Counting n-grams")
        model = NGramModel.fit(dataset.read_training_tokens(), vocabulary)
        evaluator = CentralEvaluator(
            dataset, recipe.validation_words / word_counts.words_by_split["validation"]
        )
        result = {"split": "test", **evaluator.test_model(model).compute_scores()}
        metadata["result"] = result | {
            "validation": evaluator.validate_model(model).compute_scores()
        }
        # Store a pruned model, because singleton bigrams could be chained to reconstruct their
        # sentence. The scores are those of the unpruned model.
        del model
        model = NGramModel.fit(dataset.read_training_tokens(), vocabulary, min_count=2)
    writer.initialize_run(
        metadata | {"recipe": recipe.model_dump(), "words": word_counts.words_by_split}, model
    )


def _average_scores(all_scores: list[dict[str, Any]]) -> dict[str, float]:
    return {key: fmean(scores[key] for scores in all_scores) for key in SCORE_NAMES} | {
        "words": all_scores[0]["words"]
    }
