"""Trains a base model with the centralized trainer, and stores it in half precision."""

from dataclasses import asdict, replace

import numpy as np

from wordfleet.data.word_list import encode_word_list
from wordfleet.errors import WordfleetError
from wordfleet.model.artifact import Model
from wordfleet.storage.run_schema import CorpusInfo
from wordfleet_server.models import warm_start
from wordfleet_server.pretraining.mixture import MixtureStream
from wordfleet_server.pretraining.sources import SourceCorpus
from wordfleet_server.simulation.baselines import CentralizedClient
from wordfleet_server.simulation.evaluation import CentralEvaluator
from wordfleet_server.simulation.experiment import Experiment
from wordfleet_server.training.initialization import save_initial_model
from wordfleet_server.training.loop import TrainingLoop
from wordfleet_server.vocabulary import counting

_CHECKPOINT_INTERVAL_SECONDS = 60


def run_pretraining(experiment: Experiment, factors_by_pattern: dict[str, float]) -> None:
    writer, recipe, callback = experiment.writer, experiment.recipe, experiment.callback
    if experiment.corpus is None:
        raise WordfleetError("pretrain needs text. Name a directory with a file for each source.")
    if recipe.shared_vocabulary:
        raise WordfleetError("pretrain trains every row. Set shared_vocabulary to 0.")
    writer.checkpoint_interval_seconds = _CHECKPOINT_INTERVAL_SECONDS
    with experiment.open_graph_cache() as graph_cache:
        public_words = counting.load_public_words(recipe)
        corpus = SourceCorpus(experiment.corpus, experiment.selection, factors_by_pattern, callback)
        total_weight = sum(source.weight for source in corpus.sources)
        corpus_info: CorpusInfo = {
            "path": str(experiment.corpus),
            "selection": asdict(experiment.selection),
            "split_by": "message",
            "fingerprint": corpus.compute_fingerprint(),
            "sources": {
                source.name: round(source.weight / total_weight, 4) for source in corpus.sources
            },
        }
        metadata = experiment.build_metadata(corpus_info)
        metadata["words"] = words_by_split = corpus.count_words_by_split()
        if not writer.is_resuming:
            words = corpus.select_vocabulary(public_words, recipe)
            pretrained = warm_start.load_init_model(recipe)
            save_initial_model(writer, recipe, words, pretrained, graph_cache, metadata, callback)
    model = Model.load(writer.directory.path)
    corpus.set_vocabulary(model.vocabulary)
    stream = MixtureStream(
        [corpus.read_tokens(source, "train") for source in corpus.sources],
        [source.weight for source in corpus.sources],
        model.vocabulary,
        recipe.seed,
    )
    evaluator = CentralEvaluator(corpus, recipe.validation_words / words_by_split["validation"])
    client = CentralizedClient(stream, evaluator, model, recipe)
    TrainingLoop(client, writer, recipe, callback).run_training()
    model = Model.load(writer.directory.path)
    weights = model.weights.astype(np.float16).astype(np.float32)
    writer.save_model(
        replace(model, weights=weights, encoded_word_list=encode_word_list(public_words))
    )
