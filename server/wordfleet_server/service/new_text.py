"""Measures the text that a fleet has gained since a run began."""

from wordfleet.protocol import messages
from wordfleet.recipe import Recipe
from wordfleet.storage.run_schema import RunMetadata
from wordfleet_server.fleet.dispatcher import LONG_REQUEST_TIMEOUT_SECONDS, Dispatcher
from wordfleet_server.fleet.secure_collector import aggregate_word_counts
from wordfleet_server.privacy.policy import PrivacyPolicy


def count_new_words(dispatcher: Dispatcher, metadata: RunMetadata, recipe: Recipe) -> int:
    """Return the training words that the fleet has gained since the run of `metadata` began.

    Return 0 under differential privacy, where starting a run would disclose that text was added.
    """
    policy = PrivacyPolicy.from_recipe(recipe)
    if policy.uses_differential_privacy:
        return 0
    if policy.uses_secure_aggregation:
        secure_sum = aggregate_word_counts(
            dispatcher, messages.TextSizeRequest(is_secure=True), 0, recipe
        )
        return max(0, secure_sum[0]["train"] - int(metadata["words"]["train"])) if secure_sum else 0
    requests, previous_counts = (
        dict.fromkeys(dispatcher.get_clients(), messages.TextSizeRequest()),
        metadata["words_by_device"],
    )
    responses = dispatcher.gather_responses(
        requests, messages.TextSizeResponse, LONG_REQUEST_TIMEOUT_SECONDS
    )
    return sum(
        max(0, response.words_by_split.get("train", 0) - previous_counts.get(client.name, 0))
        for client, response in responses
    )
