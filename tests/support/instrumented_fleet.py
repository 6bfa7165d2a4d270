"""An aggregator daemon and device processes, with all of their traffic captured."""

import logging
import re
import ssl
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress

import pytest
import zstandard
from prometheus_client import CollectorRegistry, generate_latest

from tests.support import COMMAND, TINY_SETTINGS, wait_until
from wordfleet.protocol.messages import Packet
from wordfleet.protocol.training_job import TrainingJob
from wordfleet.recipe import Recipe
from wordfleet.storage.run_directory import RunDirectory
from wordfleet.tls.certificate_authority import CertificateAuthority
from wordfleet_server.callbacks import Callback, CallbackList
from wordfleet_server.fleet.dispatcher import Dispatcher
from wordfleet_server.service import daemon
from wordfleet_server.service.metrics import AggregatorMetrics
from wordfleet_server.transport.grid import FleetGrid


class InstrumentedFleet(Callback):
    """`get_plaintext("up")` and `("down")` return the TLS plaintext; `responses` are parsed."""

    def __init__(self, directory, stack, patch):
        self.directory, self._stack = directory, stack
        self.runs_directory = directory / "aggregator/runs"
        self.responses, self.status_messages, self.devices = [], [], {}
        self._authority, self._is_stopped = CertificateAuthority(directory / "keys"), False
        self._job_file = directory / "aggregator/order"
        self.runs_directory.mkdir(parents=True)
        self._capture_traffic(patch)
        identity = self._authority.issue_aggregator_identity()
        self.grid = stack.enter_context(FleetGrid(identity, "127.0.0.1", 0))
        self._metrics = AggregatorMetrics(identity, Dispatcher(self.grid))
        callbacks = CallbackList(self, self._metrics)
        aggregator = daemon.AggregatorDaemon(
            self.grid, identity, self._job_file, self.runs_directory, callbacks
        )
        (
            thread := threading.Thread(target=self._run_aggregator, args=(aggregator,), daemon=True)
        ).start()
        stack.callback(thread.join, 60)
        stack.callback(setattr, self, "_is_stopped", True)

    def on_status(self, text):
        self.status_messages.append(text)

    def on_tick(self):
        if self._is_stopped:
            raise InterruptedError

    def start_device(self, name, text, *options):
        (device_directory := self.directory / name).mkdir()
        (device_directory / "text.txt").write_text(text)
        command = [*COMMAND, "device", f"--aggregator=127.0.0.1:{self.grid.port}", "--cores=1"]
        command += [
            f"--keys={self._authority.issue_device_identity(name).directory}",
            f"--text={device_directory}/text.txt",
        ]
        command += [
            f"--state={device_directory}/state",
            f"--status={device_directory}/status",
            *options,
        ]
        with (device_directory / "log").open("wb") as log:
            process = self._stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
        self._stack.callback(process.kill)
        self.devices[name] = process

    def submit_job(self, label, tiny=True, **settings):
        wait_until(lambda: len(Dispatcher(self.grid).get_clients()) == len(self.devices))
        self.responses.clear(), self.status_messages.clear()
        TrainingJob(label, Recipe.load().with_overrides(TINY_SETTINGS * tiny, **settings)).save(
            self._job_file
        )

    def wait_for_run(self, label, timeout_seconds=120):
        def is_idle():
            run = RunDirectory(self.runs_directory / "latest")
            is_expected_run = run.metadata_file.exists() and run.read_metadata()["order"] == label
            return (
                is_expected_run
                and run.read_metadata().get("result")
                and self.status_messages[-1].startswith("Idle")
            )

        wait_until(is_idle, timeout_seconds)
        return RunDirectory((self.runs_directory / "latest").resolve())

    def train_run(self, label, **settings):
        self.submit_job(label, **settings)
        return self.wait_for_run(label)

    def remove_device(self, name):
        self.devices.pop(name).kill()
        self._authority.revoke_device(name)

    def render_metrics(self):
        (registry := CollectorRegistry()).register(self._metrics)
        return generate_latest(registry)

    def _run_aggregator(self, aggregator):
        try:
            with suppress(InterruptedError):
                aggregator.serve_forever()
        except Exception:
            logging.exception("The aggregator crashed")

    def _capture_traffic(self, patch):
        read, write, parse = ssl.SSLObject.read, ssl.SSLObject.write, Packet.from_record.__func__
        streams = {}

        def capture_read(connection, length=1024, buffer=None):
            result = read(connection, length, buffer)
            streams.setdefault((connection, "up"), bytearray()).extend(
                result if buffer is None else buffer[:result]
            )
            return result

        def capture_write(connection, data):
            sent_count = write(connection, data)
            streams.setdefault((connection, "down"), bytearray()).extend(data[:sent_count])
            return sent_count

        def capture_parse(packet_type, record):
            self.responses.append(packet := parse(packet_type, record))
            return packet

        self.get_plaintext = lambda direction: b"".join(
            stream for key, stream in list(streams.items()) if key[1] == direction
        )
        patch.setattr(ssl.SSLObject, "read", capture_read)
        patch.setattr(ssl.SSLObject, "write", capture_write)
        patch.setattr(Packet, "from_record", classmethod(capture_parse))
        patch.setattr(daemon, "_IDLE_SECONDS", 1)


@contextmanager
def start_instrumented_fleet(directory):
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        yield InstrumentedFleet(directory, stack, patch)


def decompress_frames(content):
    """Return `content`, followed by the decompressed content of each zstd frame in it."""
    parts, view = [bytes(content)], memoryview(content)
    for frame in re.finditer(re.escape(zstandard.FRAME_HEADER), content):
        with suppress(zstandard.ZstdError):
            parts.append(zstandard.ZstdDecompressor().stream_reader(view[frame.start() :]).read())
    return b"\0".join(parts)
