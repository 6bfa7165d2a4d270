"""Setup shared by simulations and baselines: loads the corpus, and starts or resumes the run."""

from collections.abc import Iterator
from contextlib import contextmanager

from wordfleet.errors import WordfleetError
from wordfleet.model.artifact import Model
from wordfleet.model.shared_model import extract_shared_model
from wordfleet_server.privacy.ledger import PrivacyLedger
from wordfleet_server.privacy.policy import PrivacyPolicy
from wordfleet_server.simulation.dataset import FederatedDataset
from wordfleet_server.simulation.evaluation import CentralEvaluator
from wordfleet_server.simulation.experiment import Experiment
from wordfleet_server.training.initialization import initialize_private_run, initialize_run

_CHECKPOINT_INTERVAL_SECONDS = 5


def load_dataset(experiment: Experiment) -> FederatedDataset:
    experiment.callback.on_status("Reading the text")
    return FederatedDataset(
        experiment.corpus, experiment.selection, experiment.recipe.author_tokens
    )


@contextmanager
def set_up_experiment(
    experiment: Experiment,
) -> Iterator[tuple[FederatedDataset, CentralEvaluator, Model]]:
    writer, recipe = experiment.writer, experiment.recipe
    is_private = PrivacyPolicy.from_recipe(recipe).uses_differential_privacy
    writer.checkpoint_interval_seconds = 0 if is_private else _CHECKPOINT_INTERVAL_SECONDS
    with experiment.open_graph_cache() as graph_cache, load_dataset(experiment) as dataset:
        metadata = experiment.build_metadata(dataset.corpus_info) | {
            "authors": len(dataset.author_token_counts)
        }
        if recipe.min_devices > len(dataset.author_token_counts):
            raise WordfleetError(
                f"min_devices is {recipe.min_devices}, but only "
                f"{len(dataset.author_token_counts)} authors train. "
                "Lower it."
            )
        if writer.is_resuming:
            writer.update_metadata(corpus=metadata["corpus"])  # The corpus may have moved.
        elif is_private:
            ledger = PrivacyLedger.from_corpus(dataset.corpus_info)
            initialize_private_run(
                writer,
                recipe,
                len(dataset.author_token_counts),
                ledger,
                graph_cache,
                metadata,
                experiment.callback,
            )
        else:
            experiment.callback.on_status("Selecting the vocabulary")
            initialize_run(
                writer,
                recipe,
                dataset.compute_word_counts(recipe),
                graph_cache,
                metadata,
                experiment.callback,
            )
        model, words_by_split = (
            extract_shared_model(Model.load(writer.directory.path)),
            writer.directory.read_metadata().get("words"),
        )
        dataset.set_vocabulary(model.vocabulary)
        validation_fraction = (
            recipe.validation_words / words_by_split["validation"] if words_by_split else 0
        )
        yield dataset, CentralEvaluator(dataset, validation_fraction), model
