"""Decides when an idle fleet starts an automatic run."""

import time
from collections import Counter
from contextlib import suppress

from wordfleet.errors import WordfleetError
from wordfleet.protocol import messages
from wordfleet.recipe import Recipe
from wordfleet.storage.run_directory import RunDirectory
from wordfleet.storage.run_schema import RunMetadata
from wordfleet_server.failures import FailureReason
from wordfleet_server.fleet.dispatcher import LONG_REQUEST_TIMEOUT_SECONDS, Dispatcher
from wordfleet_server.privacy.policy import PrivacyPolicy
from wordfleet_server.service.lifecycle_state import LifecycleState
from wordfleet_server.service.new_text import count_new_words

# The values of `trigger` in the run.json of an automatic run.
DEPLOY, NEW_TEXT, DELETION, ABSENT_DEVICE = "deploy", "new text", "deletion", "absent device"
# New text starts a run if it has this many words, and this fraction of the last run's words.
_MIN_NEW_WORDS, _MIN_NEW_FRACTION = 1000, 0.1
# After a run that found less text than the devices reported, reports are ignored for this long.
_FALSE_REPORT_BACKOFF_SECONDS = 86_400


class RunTriggers:
    """`job_runs` are the standing job's runs, newest first. The newest is finished."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        state: LifecycleState,
        job_runs: list[RunDirectory],
        recipe: Recipe,
    ) -> None:
        self._dispatcher, self._state, self._recipe = dispatcher, state, recipe
        self._metadata = job_runs[0].read_metadata()
        self._participant_names = _list_participants(job_runs[0])
        backoff_seconds = _FALSE_REPORT_BACKOFF_SECONDS * _had_false_report(job_runs)
        self._earliest_new_text_time = time.monotonic() + backoff_seconds

    def poll_trigger(self) -> str | None:
        """Return the trigger of a run that is due, and record it for the backoff."""
        if absent_names := self._list_absent_devices():
            for name in absent_names:
                self._state.record_trigger(f"{ABSENT_DEVICE} {name}")
            return ABSENT_DEVICE
        new_word_count = count_new_words(self._dispatcher, self._metadata, self._recipe)
        has_enough_text = new_word_count >= _get_min_new_words(self._metadata)
        is_allowed = time.monotonic() >= self._earliest_new_text_time
        return NEW_TEXT if has_enough_text and is_allowed else None

    def _list_absent_devices(self) -> list[str]:
        """Return the devices that missed the run, have training text and are not backed off."""
        is_secure = PrivacyPolicy.from_recipe(self._recipe).uses_secure_aggregation
        requests = {
            client: messages.TextSizeRequest(is_secure=is_secure)
            for client in self._dispatcher.get_clients()
            if client.name not in self._participant_names
            and not self._state.get_backoff_seconds(f"{ABSENT_DEVICE} {client.name}")
        }
        gather_responses, timeout = self._dispatcher.gather_responses, LONG_REQUEST_TIMEOUT_SECONDS
        if is_secure:
            readiness = gather_responses(requests, messages.ReadinessResponse, timeout)
            return [client.name for client, response in readiness if response.is_ready]
        sizes = gather_responses(requests, messages.TextSizeResponse, timeout)
        return [client.name for client, size in sizes if size.words_by_split.get("train")]


def _list_participants(run: RunDirectory) -> set[str]:
    """Return the devices that were connected for half of the rounds, or had no text to train on.

    A round with a `cohort` leaves connected devices out, so there any appearance counts.
    """
    metadata, records = run.read_metadata(), []
    with suppress(WordfleetError):
        records = run.read_records()
    round_counts = Counter(
        name
        for record in records
        for name in record.get("by_device", {}).keys()
        | {name for name, fault in record.get("faults", {}).items() if fault != FailureReason.LOST}
    )
    words_by_device = metadata.get("words_by_device", {})
    if metadata["recipe"].get("cohort") or not records:
        return {*round_counts, *words_by_device}
    return {name for name, count in round_counts.items() if 2 * count >= len(records)} | {
        name for name, word_count in words_by_device.items() if not word_count
    }


def _had_false_report(job_runs: list[RunDirectory]) -> bool:
    """Return whether reported new text started the newest run, whose word counts lacked it.

    A device that keeps reporting text that it can't count would start one run after another.
    """
    if len(job_runs) < 2 or (metadata := job_runs[0].read_metadata()).get("trigger") != NEW_TEXT:
        return False
    previous = job_runs[1].read_metadata()
    previous_counts = previous.get("words_by_device", {})
    # By device where possible, so that an absent device does not cancel another's new text.
    new_word_count = max(
        _get_training_words(metadata) - _get_training_words(previous),
        sum(
            max(0, word_count - previous_counts.get(name, 0))
            for name, word_count in metadata.get("words_by_device", {}).items()
            if previous_counts
        ),
    )
    return new_word_count < _get_min_new_words(previous) / 2


def _get_training_words(metadata: RunMetadata) -> int:
    return int(metadata.get("words", {}).get("train", 0))


def _get_min_new_words(metadata: RunMetadata) -> float:
    return max(_MIN_NEW_WORDS, _MIN_NEW_FRACTION * _get_training_words(metadata))
