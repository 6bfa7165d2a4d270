"""The training loop: one kind of round for fleets, simulations and baselines, private or not."""

import time
from collections import deque
from dataclasses import replace
from statistics import fmean
from typing import Any, cast

from wordfleet.errors import WordfleetError
from wordfleet.model.artifact import Model
from wordfleet.model.metrics import MetricSums
from wordfleet.model.shared_model import extract_shared_model, merge_shared_model
from wordfleet.recipe import Recipe
from wordfleet.storage.run_schema import RoundRecord
from wordfleet_server.callbacks import Callback
from wordfleet_server.failures import FailureLog
from wordfleet_server.privacy.budget import PrivacyPlan
from wordfleet_server.privacy.ledger import PrivacyLedger
from wordfleet_server.privacy.policy import PrivacyPolicy
from wordfleet_server.training.checkpoint import Checkpoint, RunWriter
from wordfleet_server.training.clients import ClientPool, DeviceGroup, RoundResults, count_devices
from wordfleet_server.training.differential_privacy import DifferentialPrivacy
from wordfleet_server.training.early_stopping import EarlyStopping
from wordfleet_server.training.server_step import ServerState, aggregate_round, apply_server_step
from wordfleet_server.training.validation import ValidationResult, Validator

_MAX_ROUND_ATTEMPTS = 5
_ESTIMATE_WINDOW_ROUNDS = 50


class TrainingLoop:
    """Trains an initialized run, from its checkpoint if it has one. `dp_epsilon` needs `ledger`."""

    _checkpoint: Checkpoint

    def __init__(
        self,
        client_pool: ClientPool,
        writer: RunWriter,
        recipe: Recipe,
        callback: Callback,
        ledger: PrivacyLedger | None = None,
    ) -> None:
        self._client_pool, self._writer = client_pool, writer
        self._recipe, self._callback = recipe, callback
        self._metadata = metadata = writer.directory.read_metadata()
        self._stored_model = Model.load(writer.directory.path)
        self._best_model = extract_shared_model(self._stored_model)
        self._encoded_delta = b""
        self._failures = FailureLog()
        rate_factor = recipe.warm_rate_factor if metadata.get("started_from") else 1
        # Their ratio sets the scale that weights converge to, which a warm start must keep.
        self._step_recipe = recipe.with_overrides(
            server_rate=recipe.server_rate * rate_factor,
            weight_decay=recipe.weight_decay * rate_factor,
        )
        word_count = min(recipe.validation_words, metadata.get("words", {}).get("validation", 0))
        self._validator = Validator(client_pool, recipe, word_count)
        self._privacy = None
        if PrivacyPolicy.from_recipe(recipe).uses_differential_privacy:
            assert ledger
            self._privacy = DifferentialPrivacy(recipe, PrivacyPlan(**metadata["privacy"]), ledger)

    def run_training(self) -> dict[str, Any]:
        """Train to the end, and return the result, which is also stored in the run."""
        self._checkpoint = self._restore_checkpoint()
        recent_seconds: deque[float] = deque(maxlen=_ESTIMATE_WINDOW_ROUNDS)
        if not self._get_stop_reason():
            self._writer.update_metadata(recipe=self._recipe.model_dump(), result=None)
        while not (stop_reason := self._get_stop_reason()):
            record = self._run_round()
            recent_seconds.append(record["seconds"])
            remaining_seconds = (self._recipe.rounds - record["round"]) * fmean(recent_seconds)
            self._callback.on_round_end(record, self._recipe.rounds, remaining_seconds)
            self._callback.on_tick()
        result = self._test_best_model() | {
            "stopped": stop_reason,
            "rounds": self._checkpoint.state.round_number,
            "best_round": self._best_model.round_number,
        }
        self._writer.update_metadata(result=result)
        return result

    def _run_round(self) -> RoundRecord:
        start_time, privacy, layout = time.monotonic(), self._privacy, self._best_model.layout
        previous = self._checkpoint.state
        previous = privacy.initialize_clip_norm(previous) if privacy else previous

        # Select a cohort, send it the model, and collect its updates or their secure sum.
        results = self._collect_updates(previous)
        # Aggregate.
        if privacy:
            state, update = privacy.aggregate_round(previous, results)
        else:
            state, update = (
                previous,
                aggregate_round(previous, results.updates, layout, self._recipe),
            )
        # Step.
        state, self._encoded_delta = apply_server_step(state, update, layout, self._step_recipe)
        # Validate.
        validation = self._validate_model(state, results)
        self._best_model = validation.new_best_model or self._best_model
        # Save.
        seconds = time.monotonic() - start_time
        if privacy:
            record = privacy.build_record(previous)
        else:
            record = self._build_record(state, results, validation, seconds)
        self._checkpoint = Checkpoint(state, validation.early_stopping, record)
        new_model = validation.new_best_model
        self._writer.save_checkpoint(
            self._checkpoint, new_model and merge_shared_model(self._stored_model, new_model)
        )
        # A private run does not store these, but anyone on the network could observe them.
        unstored_fields: RoundRecord = {"seconds": seconds, "faults": self._failures.to_record()}
        return record | unstored_fields if privacy else record

    def _collect_updates(self, state: ServerState) -> RoundResults:
        for _ in range(_MAX_ROUND_ATTEMPTS):
            results = self._client_pool.train_round(state, self._encoded_delta)
            if self._privacy:
                self._failures = self._client_pool.pop_traffic_stats().failures
                if self._privacy.is_usable(results, len(self._failures)):
                    return results
            elif results.updates:
                return results
            self._callback.on_tick()
        failures = self._failures or self._client_pool.pop_traffic_stats().failures
        cause = ", ".join(failures.describe_failures())
        fix = "See the devices' logs; if training diverged, lower the recipe's rates."
        if not cause:
            cause, fix = "no words", "Check language, author_tokens and the devices' text."
        raise WordfleetError(
            f"No usable update arrived in {_MAX_ROUND_ATTEMPTS} attempts ({cause}). {fix}"
        )

    def _validate_model(self, state: ServerState, results: RoundResults) -> ValidationResult:
        stopping, model = self._checkpoint.early_stopping, self._best_model
        if self._privacy:  # A score would spend privacy, so the latest model is always kept.
            model = replace(model, weights=state.average, round_number=state.round_number)
            return ValidationResult(stopping, model)
        stopping = stopping.record_training(results.word_count)
        return self._validator.validate_if_due(state, self._encoded_delta, stopping, model)

    def _build_record(
        self,
        state: ServerState,
        results: RoundResults,
        validation: ValidationResult,
        seconds: float,
    ) -> RoundRecord:
        traffic, by_device = self._client_pool.pop_traffic_stats(), results.telemetry
        for name, metrics in validation.metrics_by_device.items():
            if not isinstance(name, DeviceGroup):
                by_device.setdefault(name, {})["validation"] = metrics.compute_scores()
        return {
            "round": state.round_number,
            "devices": results.device_count,
            "trained_words": results.word_count,
            "loss": results.loss_sum / results.word_count,
            **cast(RoundRecord, validation.scores and {"split": "validation", **validation.scores}),
            "seconds": seconds,
            "elapsed": self._checkpoint.record["elapsed"] + seconds,
            "bytes_up": traffic.bytes_up,
            "bytes_down": traffic.bytes_down,
            "faults": traffic.failures.to_record(),
            "by_device": by_device,
        }

    def _restore_checkpoint(self) -> Checkpoint:
        if not (checkpoint := self._writer.restore_checkpoint()):
            initial_state = ServerState.from_weights(self._best_model.weights)
            return Checkpoint(initial_state, EarlyStopping(), {"elapsed": 0})
        if self._recipe.rounds > self._metadata["recipe"]["rounds"]:
            # Requesting more rounds resets early stopping.
            return replace(checkpoint, early_stopping=replace(checkpoint.early_stopping, stale=0))
        return checkpoint

    def _get_stop_reason(self) -> str | None:
        if self._checkpoint.early_stopping.has_plateaued(self._recipe.patience):
            return "no longer improving"
        if self._checkpoint.state.round_number >= self._recipe.rounds:
            return "last round"
        if self._privacy and not self._privacy.budget.has_remaining_releases():
            return "budget spent"
        return None

    def _test_best_model(self) -> dict[str, Any]:
        """Send the best model to the devices, and return its test scores, or else ε and δ."""
        if self._privacy:
            self._callback.on_status("Sending the final model")
            self._client_pool.test_model(self._best_model)
            return self._privacy.build_result()
        self._callback.on_status("Scoring the model on test text")
        metrics = dict(sorted(self._client_pool.test_model(self._best_model).items()))
        result = {
            "split": "test",
            **sum(metrics.values(), MetricSums()).compute_scores(),
            "devices_tested": count_devices(metrics),
            "devices": self._metadata.get("devices", 1),
            "validation": self._best_model.validation_scores,
        }
        if len(metrics) > 1:
            result["by_device"] = {name: sums.compute_scores() for name, sums in metrics.items()}
        return result
