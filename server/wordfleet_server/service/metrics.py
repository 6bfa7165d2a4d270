"""The aggregator's Prometheus metrics. They derive from run records, so they survive a restart."""

import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from prometheus_client import Metric
from prometheus_client.registry import Collector

from wordfleet.storage.run_directory import RunDirectory
from wordfleet.storage.run_schema import RoundRecord, RunMetadata
from wordfleet.tls.identity import Identity
from wordfleet_monitoring.http_server import MetricsServer
from wordfleet_monitoring.samples import build_labeled_metric, build_metric_family, one
from wordfleet_monitoring.targets import build_device_labels
from wordfleet_server.callbacks import Callback
from wordfleet_server.failures import REJECTION_REASONS, FailureReason
from wordfleet_server.fleet.dispatcher import Dispatcher

Scores = dict[str, Any]
_SCORE_METRICS = (
    ("top1_ratio", "top1", "Fraction of words that match the first suggestion."),
    ("top3_ratio", "top3", "Fraction of words among the first three suggestions."),
    ("perplexity", "perplexity", "Perplexity over words in the vocabulary."),
    ("loss", "loss", "Mean cross-entropy in nats. In training, over sampled words with dropout."),
)


@dataclass
class _RunState:
    """The metrics state of the current run. `failure_counts` is keyed by device, then reason."""

    name: str
    metadata: RunMetadata
    last_record: RoundRecord = field(default_factory=RoundRecord)
    remaining_seconds: float | None = None
    bytes_by_direction: Counter[str] = field(default_factory=Counter)
    scores_by_split: dict[str, Scores] = field(default_factory=dict)
    validation_by_device: dict[str, Scores] = field(default_factory=dict)
    failure_counts: defaultdict[str, Counter[str]] = field(
        default_factory=lambda: defaultdict(Counter)
    )

    def add_record(self, record: RoundRecord) -> None:
        self.last_record = record
        for direction, byte_count in (("up", record["bytes_up"]), ("down", record["bytes_down"])):
            if byte_count is not None:  # A private run withholds it.
                self.bytes_by_direction[direction] += byte_count
        self.scores_by_split["train"] = {"loss": record.get("loss")}
        if "top1" in record:
            self.scores_by_split["validation"] = _add_loss(dict(record))
        for name, device_record in record["by_device"].items():
            if device_record.get("validation"):
                self.validation_by_device[name] = _add_loss(device_record["validation"])
        for name, failure_reason in record["faults"].items():
            self.failure_counts[name][
                failure_reason if failure_reason in list(FailureReason) else "error"
            ] += 1


class AggregatorMetrics(Callback, Collector):
    def __init__(self, identity: Identity, dispatcher: Dispatcher) -> None:
        self._identity, self._dispatcher = identity, dispatcher
        self._run: _RunState | None = None
        self._last_progress_time = time.monotonic()
        self._lock = threading.Lock()

    @contextmanager
    def serve_metrics(self, host: str, port: int) -> Iterator[None]:
        with MetricsServer(self, self._identity, host, port) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield
            finally:
                server.shutdown()

    def on_run_opened(self, run_directory: RunDirectory) -> None:
        run_state = _RunState(run_directory.path.name, run_directory.read_metadata())
        for record in run_directory.read_records():
            run_state.add_record(record)
        if result := run_state.metadata.get("result"):
            run_state.remaining_seconds = 0
            if "top1" in result:
                run_state.scores_by_split[result["split"]] = _add_loss(result)
        with self._lock:
            self._run, self._last_progress_time = run_state, time.monotonic()

    def on_round_end(self, record: RoundRecord, max_rounds: int, remaining_seconds: float) -> None:
        with self._lock:
            self._last_progress_time = time.monotonic()
            if self._run:
                self._run.add_record(record)
                self._run.remaining_seconds = remaining_seconds

    def collect(self) -> list[Metric]:
        device_names = list(self._identity.read_allowlist())
        connected = {client.name for client in self._dispatcher.get_clients()}
        connection_samples = (
            (build_device_labels(name), name in connected) for name in device_names
        )
        with self._lock:
            idle_seconds = time.monotonic() - self._last_progress_time
            metrics = [
                build_metric_family(
                    "device_connected",
                    "Whether the allowlisted device is connected.",
                    connection_samples,
                ),
                one(
                    "run_quiet_seconds",
                    "Seconds since a round ended or a run started.",
                    idle_seconds,
                ),
            ]
            if self._run:
                metrics += [
                    *_iter_run_metrics(self._run),
                    *_iter_device_metrics(self._run, device_names),
                ]
        return [metric for metric in metrics if metric.samples]


def _iter_run_metrics(run: _RunState) -> Iterator[Metric]:
    recipe = run.metadata["recipe"]
    yield one("run_info", "The current run, by directory name.", 1, run=run.name)
    for name, help_text, value in (
        ("round", "The last completed round.", run.last_record.get("round", 0)),
        ("planned_rounds", "The maximum number of rounds.", recipe["rounds"]),
        ("finished", "Whether the run has finished.", bool(run.metadata.get("result"))),
        ("remaining_seconds", "An upper bound, because of early stopping.", run.remaining_seconds),
        ("deadline_seconds", "How long a round waits for a device.", recipe["deadline_seconds"]),
        ("round_seconds", "How long the last round took.", run.last_record.get("seconds")),
        (
            "cohort_devices",
            "Devices whose update the last round used.",
            run.last_record.get("devices"),
        ),
        ("epsilon", "The privacy budget spent so far.", run.last_record.get("epsilon")),
    ):
        yield one(f"run_{name}", help_text, value)
    yield build_labeled_metric(
        "run_bytes_total", "Payloads, summed over the devices.", "direction", run.bytes_by_direction
    )
    for name, key, help_text in _SCORE_METRICS:
        samples = (
            ({"split": split}, scores.get(key)) for split, scores in run.scores_by_split.items()
        )
        yield build_metric_family(f"run_{name}", help_text, samples)


def _iter_device_metrics(run: _RunState, device_names: list[str]) -> Iterator[Metric]:
    for metric, help_text, reasons in (
        ("late", "Rounds in which the device was a straggler.", [FailureReason.LATE]),
        (
            "dropped",
            "Rounds in which the device's response was unusable.",
            [*REJECTION_REASONS, FailureReason.LOST, "error"],
        ),
        (
            "clipped",
            "Rounds in which the device's update was far larger than others'.",
            [FailureReason.CLIPPED],
        ),
    ):
        counts = (
            (build_device_labels(name), sum(run.failure_counts[name][reason] for reason in reasons))
            for name in device_names
        )
        yield build_metric_family(f"device_{metric}_total", help_text, counts)
    rejection_samples = (
        (build_device_labels(name) | {"reason": str(reason)}, run.failure_counts[name][reason])
        for name in device_names
        for reason in REJECTION_REASONS
    )
    yield build_metric_family(
        "device_refused_total",
        "Rounds in which the device's response was rejected.",
        rejection_samples,
    )
    for metric, key, help_text in _SCORE_METRICS:
        samples = (
            (
                build_device_labels(name) | {"split": "validation"},
                run.validation_by_device.get(name, {}).get(key),
            )
            for name in device_names
        )
        yield build_metric_family(f"device_{metric}", help_text, samples)


def _add_loss(scores: Scores) -> Scores:
    return scores | {"loss": math.log(scores["perplexity"]) if scores["perplexity"] else None}
