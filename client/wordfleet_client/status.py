"""Tracks the trainer's status in memory, and writes it for the exporter once a second."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from wordfleet.errors import WordfleetError
from wordfleet.protocol.messages import Telemetry, TrainResponse
from wordfleet_monitoring import status
from wordfleet_monitoring.hardware.temperature_sensor import TemperatureSensor

_PUBLISH_INTERVAL_SECONDS = 1


class StatusReporter:
    """If `directory` is None, the status is not written."""

    def __init__(self, directory: Path | None = None) -> None:
        self.status = status.TrainerStatus()
        self.temperature_sensor = TemperatureSensor(directory)
        self._directory = directory
        self._process = psutil.Process()
        self._phase_start_time = time.monotonic()
        self._lock = threading.Lock()

    def enter_phase(self, phase: str | None = None) -> None:
        """Add the elapsed time to the current phase, then switch to `phase` if it is given."""
        with self._lock:
            now = time.monotonic()
            self.status.phase_seconds[self.status.phase] += now - self._phase_start_time
            self.status.phase, self._phase_start_time = phase or self.status.phase, now

    def reset_epoch_times(self) -> None:
        self.status.epoch_seconds = self.status.epoch_estimate_seconds = None

    def record_training(self, response: TrainResponse) -> TrainResponse:
        """Update the status from `response`, and return a copy that includes telemetry."""
        self.status.throttle_sleep_seconds += response.throttle_sleep_seconds or 0
        if response.train_seconds:  # A private run's response has no timings or word count.
            self.status.trained_words += response.word_count
            self.status.words_per_second = response.word_count / response.train_seconds
        self.status.epoch_estimate_seconds = response.epoch_estimate_seconds
        if response.epoch_seconds is not None:
            self.status.epoch_count += 1
            self.status.epoch_seconds = response.epoch_seconds
        system_memory = psutil.virtual_memory()
        telemetry = Telemetry(
            temperature_celsius=self.temperature_sensor.read_temperature(),
            is_emulated=self.temperature_sensor.is_emulated or None,
            memory_bytes=self._process.memory_info().rss,
            ram_used_bytes=system_memory.total - system_memory.available,
        )
        return response.model_copy(update={"telemetry": telemetry})

    @contextmanager
    def publish_status(self, core_count: int) -> Iterator[None]:
        if (directory := self._directory) is None:
            yield
            return
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._write_status(directory)
        stop_event = threading.Event()
        thread = threading.Thread(
            target=self._publish_periodically, args=(directory, core_count, stop_event)
        )
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()
            status.delete_status(directory)

    def _publish_periodically(
        self, directory: Path, core_count: int, stop_event: threading.Event
    ) -> None:
        while True:
            start_time, start_cpu_time = time.monotonic(), time.process_time()
            if stop_event.wait(_PUBLISH_INTERVAL_SECONDS):
                return
            self.status.load = (
                (time.process_time() - start_cpu_time)
                / (time.monotonic() - start_time)
                / core_count
            )
            with suppress(WordfleetError):  # Training continues; the exporter reports it as down.
                self._write_status(directory)

    def _write_status(self, directory: Path) -> None:
        self.enter_phase()
        self.status.cpu_seconds = time.process_time()
        self.status.memory_bytes = self._process.memory_info().rss
        status.write_status(directory, self.status)
