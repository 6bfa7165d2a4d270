"""The aggregator as a Flower ServerApp."""

import math
from dataclasses import dataclass
from typing import Any

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from wordfleet import recipe_checks
from wordfleet.errors import WordfleetError
from wordfleet.model.artifact import Model
from wordfleet.model.shared_model import extract_shared_model
from wordfleet.protocol import messages
from wordfleet.recipe import Recipe
from wordfleet.storage.run_schema import RunMetadata
from wordfleet_server.callbacks import Callback
from wordfleet_server.fleet.clients import (
    FleetClients,
    wait_for_clients,
)
from wordfleet_server.fleet.collector import Collector, UnmaskedCollector
from wordfleet_server.fleet.dispatcher import Dispatcher
from wordfleet_server.fleet.secure_collector import SecureCollector
from wordfleet_server.fleet.text_statistics import TextStatisticsQuery
from wordfleet_server.models.graph_cache import GraphCache
from wordfleet_server.privacy.ledger import PrivacyLedger
from wordfleet_server.privacy.policy import PrivacyPolicy
from wordfleet_server.strategies import build_client_config
from wordfleet_server.training.checkpoint import RunWriter
from wordfleet_server.training.clients import ClientPool
from wordfleet_server.training.initialization import initialize_private_run, initialize_run
from wordfleet_server.training.loop import TrainingLoop


@dataclass(frozen=True)
class RunConfig:
    """One run to create or resume, and `metadata` to store with it.

    It starts once `device_count` devices are connected or, after `grace_seconds`, with any that
    are. With no `ledger`, privacy is charged to the fleet's ledger, which is beside the run.
    """

    writer: RunWriter
    recipe: Recipe
    device_count: int
    graph_cache: GraphCache
    metadata: RunMetadata
    grace_seconds: float = math.inf
    ledger: PrivacyLedger | None = None


def create_server_app(config: RunConfig, callback: Callback) -> ServerApp:
    app = ServerApp()

    @app.main()
    def main(grid: Grid, _: Context) -> None:
        dispatcher, writer, recipe = Dispatcher(grid), config.writer, config.recipe
        policy = PrivacyPolicy.from_recipe(recipe)
        ledger = config.ledger or PrivacyLedger.from_fleet(writer.directory.path.parent)
        if not writer.is_resuming:
            recipe_checks.validate_privacy_settings(recipe, config.device_count)
        elif policy.uses_differential_privacy and "corpus" in config.metadata:
            _validate_device_count(writer.directory.read_metadata()["devices"], config.device_count)
        if writer.is_resuming:
            wait_for_clients(dispatcher, config.device_count, callback, config.grace_seconds)
            writer.update_metadata(**config.metadata)
        elif policy.uses_differential_privacy:
            clients = wait_for_clients(
                dispatcher, config.device_count, callback, config.grace_seconds
            )
            initialize_private_run(
                writer, recipe, len(clients), ledger, config.graph_cache, config.metadata, callback
            )
        else:
            statistics_query = TextStatisticsQuery(dispatcher, recipe)
            clients = wait_for_clients(
                dispatcher, config.device_count, callback, config.grace_seconds
            )
            callback.on_status("Selecting the vocabulary")
            counts = statistics_query.collect_counts(clients)
            initialize_run(writer, recipe, counts, config.graph_cache, config.metadata, callback)
        callback.on_run_opened(writer.directory)
        client_pool = _create_client_pool(dispatcher, config, callback)
        TrainingLoop(client_pool, writer, recipe, callback, ledger).run_training()

    return app


def _validate_device_count(device_count: int, requested_count: int) -> None:
    if requested_count != device_count:
        raise WordfleetError(
            f"Cannot resume with --devices {requested_count}: dp_epsilon is set, and the corpus "
            f"was partitioned across {device_count} devices. Omit --devices."
        )


def _create_client_pool(
    dispatcher: Dispatcher, config: RunConfig, callback: Callback
) -> ClientPool:
    recipe, metadata = config.recipe, config.writer.directory.read_metadata()
    policy = PrivacyPolicy.from_recipe(recipe)
    recipe = policy.constrain_fleet_recipe(recipe, metadata.get("privacy", {}).get("cohort", 0))
    model = extract_shared_model(Model.load(config.writer.directory.path))
    setup = messages.SetupRequest.from_model(model, build_client_config(recipe))
    device_count = len(metadata.get("words_by_device", ())) or config.device_count
    training_words = metadata.get("words", {}).get("train", 0)
    collector = _create_collector(dispatcher, recipe, setup, training_words)
    return FleetClients(dispatcher, setup, recipe, device_count, callback, collector)


def _create_collector(
    dispatcher: Dispatcher, recipe: Recipe, setup: messages.SetupRequest, training_words: int
) -> Collector[Any, Any]:
    if PrivacyPolicy.from_recipe(recipe).uses_secure_aggregation:
        return SecureCollector(dispatcher, recipe, setup.layout, training_words)
    return UnmaskedCollector(dispatcher, recipe, setup.layout)
