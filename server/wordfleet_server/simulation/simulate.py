"""A run with one virtual device for each author."""

from wordfleet_server.privacy.ledger import PrivacyLedger
from wordfleet_server.simulation.clients import SimulatedClients
from wordfleet_server.simulation.experiment import Experiment
from wordfleet_server.simulation.setup import set_up_experiment
from wordfleet_server.simulation.workers.process_pool import start_local_workers
from wordfleet_server.training.loop import TrainingLoop


def run_simulation(experiment: Experiment, ray_address: str | None) -> None:
    if ray_address is None:
        pool = start_local_workers()
    else:
        from wordfleet_server.simulation.workers.ray_pool import start_ray_workers

        pool = start_ray_workers(ray_address)
    with pool as workers, set_up_experiment(experiment) as (dataset, evaluator, model):
        clients = SimulatedClients(dataset, evaluator, model, experiment.recipe, workers)
        ledger = PrivacyLedger.from_corpus(dataset.corpus_info)
        TrainingLoop(
            clients, experiment.writer, experiment.recipe, experiment.callback, ledger
        ).run_training()
