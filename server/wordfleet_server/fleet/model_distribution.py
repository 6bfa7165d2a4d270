"""Offers a finished run's model to devices, each of which decides whether to use it."""

from collections.abc import Mapping

from wordfleet.model.artifact import MODEL_FILE
from wordfleet.protocol.model_lifecycle import (
    DeletionCounter,
    ModelOfferRequest,
    ModelOfferResponse,
)
from wordfleet.storage.run_directory import RunDirectory
from wordfleet_server.fleet.client_state import ConnectedClient
from wordfleet_server.fleet.dispatcher import LONG_REQUEST_TIMEOUT_SECONDS, Dispatcher
from wordfleet_server.privacy.policy import PrivacyPolicy


def get_run_key(run_directory: RunDirectory) -> str:
    """A run's number alone may repeat on a new aggregator. Runs of version 0.1 have no id."""
    return f"{run_directory.path.name}-{run_directory.read_metadata().get('run_id', '')}"


def offer_model(
    dispatcher: Dispatcher,
    deletion_counters: Mapping[ConnectedClient, DeletionCounter | None],
    run_directory: RunDirectory,
    generation: int,
    is_endorsed: bool,
) -> dict[ConnectedClient, ModelOfferResponse]:
    """Offer the model to the clients in `deletion_counters`, and return their responses."""
    policy = PrivacyPolicy.from_stored_recipe(run_directory.read_metadata()["recipe"])
    request = ModelOfferRequest(
        run_name=run_directory.path.name,
        run_key=get_run_key(run_directory),
        generation=generation,
        deletion_counter=None,
        is_endorsed=is_endorsed,
        is_private=policy.uses_differential_privacy,
        model_file=(run_directory.path / MODEL_FILE).read_bytes(),
    )
    requests = {
        client: request.model_copy(update={"deletion_counter": counter})
        for client, counter in deletion_counters.items()
    }
    return dict(
        dispatcher.gather_responses(requests, ModelOfferResponse, LONG_REQUEST_TIMEOUT_SECONDS)
    )
