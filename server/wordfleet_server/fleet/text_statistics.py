"""A new run's statistics of the devices' text: word counts or, with a public vocabulary, totals."""

from collections import Counter

import numpy as np

from wordfleet import recipe_checks
from wordfleet.array_types import Array
from wordfleet.data.casing import fold_case
from wordfleet.data.splits import SPLITS
from wordfleet.errors import WordfleetError
from wordfleet.protocol import messages, secagg_encoding
from wordfleet.recipe import Recipe
from wordfleet_server.fleet.client_state import ConnectedClient
from wordfleet_server.fleet.dispatcher import LONG_REQUEST_TIMEOUT_SECONDS, Dispatcher
from wordfleet_server.fleet.secure_collector import aggregate_word_counts
from wordfleet_server.models import warm_start
from wordfleet_server.privacy.policy import PrivacyPolicy
from wordfleet_server.training.initial_model import select_public_spellings
from wordfleet_server.vocabulary import counting


class TextStatisticsQuery:
    """Construct it before waiting for the devices, so that it loads words while they read text."""

    def __init__(self, dispatcher: Dispatcher, recipe: Recipe) -> None:
        self._dispatcher, self._recipe = dispatcher, recipe
        self._is_secure = PrivacyPolicy.from_recipe(recipe).uses_secure_aggregation
        if recipe.shared_vocabulary:
            pretrained = warm_start.select_pretrained_model(recipe, 0)
            self._words = list(map(fold_case, select_public_spellings(recipe, pretrained)))
        else:
            self._words = counting.load_public_words(recipe)

    def collect_counts(self, clients: list[ConnectedClient]) -> counting.WordCounts:
        if self._is_secure:
            recipe_checks.validate_privacy_settings(self._recipe, len(clients))
        if self._recipe.shared_vocabulary:
            return self._collect_totals(clients)
        request = messages.WordCountRequest(
            compressed_public_words=messages.compress_bytes("\n".join([*self._words, ""]).encode()),
            is_secure=self._is_secure,
        )
        if self._is_secure:
            words_by_split, counts, device_counts = self._sum_securely(request, len(self._words))
            return counting.WordCounts(self._words, counts, device_counts, None, words_by_split, {})
        responses = self._dispatcher.gather_responses(
            dict.fromkeys(clients, request),
            messages.WordCountResponse,
            LONG_REQUEST_TIMEOUT_SECONDS,
        )
        return counting.sum_word_counts(
            self._words, ((client.name, response) for client, response in responses)
        )

    def _collect_totals(self, clients: list[ConnectedClient]) -> counting.WordCounts:
        """The result's `counts` has a single entry: the total over the shared vocabulary."""
        request = messages.CoverageRequest(words=self._words, is_secure=self._is_secure)
        words_by_split = Counter[str](dict.fromkeys(SPLITS, 0))
        words_by_device, covered_count = {}, 0
        if self._is_secure:
            totals, digits, _ = self._sum_securely(request, len(secagg_encoding.split_total(0)))
            words_by_split.update(totals)
            covered_count = secagg_encoding.join_total(digits)
        else:
            for client, response in self._dispatcher.gather_responses(
                dict.fromkeys(clients, request),
                messages.CoverageResponse,
                LONG_REQUEST_TIMEOUT_SECONDS,
            ):
                words_by_split.update(response.words_by_split)
                words_by_device[client.name] = response.words_by_split.get("train", 0)
                covered_count += response.covered_word_count
        counts = np.array([covered_count])
        return counting.WordCounts([], counts, counts, None, dict(words_by_split), words_by_device)

    def _sum_securely(
        self, request: messages.TextSizeRequest, value_count: int
    ) -> tuple[dict[str, int], Array, Array]:
        if result := aggregate_word_counts(self._dispatcher, request, value_count, self._recipe):
            return result
        raise WordfleetError(
            f"A secure sum of word counts needs {recipe_checks.MIN_SECAGG_CLIENTS} devices "
            "that have text, and stay connected. Give them text, or check their logs."
        )
