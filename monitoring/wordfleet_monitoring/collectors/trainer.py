"""Metrics from the trainer's status file."""

from collections.abc import Iterator

from prometheus_client import Metric

from wordfleet_monitoring import status
from wordfleet_monitoring.hardware.board import Board
from wordfleet_monitoring.samples import build_labeled_metric, one


def collect(board: Board) -> Iterator[Metric]:
    trainer = status.read_status(board.status_directory)
    yield one("trainer_up", "Whether the trainer is running.", trainer is not None)
    if trainer is None:
        return
    for name, help_text, value in (
        ("connected", "Whether it is connected to the aggregator.", trainer.is_connected),
        ("text_readable", "Whether it could read its text.", not trainer.dataset_error),
        ("memory_bytes", "Its resident memory.", trainer.memory_bytes),
        ("cpu_seconds_total", "Processor time that it has used.", trainer.cpu_seconds),
        (
            "paced_seconds_total",
            "Training time spent in thermal throttling.",
            trainer.throttle_sleep_seconds,
        ),
        ("words_total", "Words trained on.", trainer.trained_words),
        ("words_per_second", "Training speed in the last round.", trainer.words_per_second),
        ("epochs_total", "Passes completed over its training text.", trainer.epoch_count),
        ("epoch_seconds", "Training time of the last complete epoch.", trainer.epoch_seconds),
        (
            "epoch_estimate_seconds",
            "Estimated epoch time, until a run's first epoch ends.",
            trainer.epoch_estimate_seconds,
        ),
        ("sent_bytes_total", "Bytes sent to the aggregator.", trainer.bytes_up),
        ("received_bytes_total", "Bytes received from the aggregator.", trainer.bytes_down),
    ):
        yield one(f"trainer_{name}", help_text, value)
    yield build_labeled_metric(
        "trainer_phase_seconds_total", "Time in each phase.", "phase", trainer.phase_seconds
    )
