"""An aggregator daemon in a thread, and device processes that can be stopped and restarted."""

import json
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection
from urllib.parse import quote

import pytest

from tests.support import COMMAND, TINY_SETTINGS, find_free_port, wait_until
from wordfleet.protocol.training_job import TrainingJob
from wordfleet.recipe import Recipe
from wordfleet.storage.run_directory import RunDirectory
from wordfleet.tls.certificate_authority import CertificateAuthority
from wordfleet_server.callbacks import Callback
from wordfleet_server.service import daemon, device_monitor, model_lifecycle
from wordfleet_server.transport.grid import FleetGrid


class _StopCallback(Callback):
    is_stopped = False

    def on_tick(self):
        if self.is_stopped:
            raise InterruptedError


class ProcessFleet:
    """Device `name` reads the directory `name-text`, and keeps its state in `name`."""

    def __init__(self, directory, stack):
        self.directory, self.port, self._stack = directory, find_free_port(), stack
        self.authority = CertificateAuthority(directory / "keys")
        self.job_file, self.devices, self._suggest_ports = directory / "order", {}, {}
        self._aggregator_stack = stack.enter_context(ExitStack())

    def write_text(self, name, text, file_name="text.txt"):
        (path := self.directory / f"{name}-text" / file_name).parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    def start_device(self, name, text=None, serves_suggestions=False):
        if text is not None:
            self.write_text(name, text)
        self._suggest_ports[name] = find_free_port() if serves_suggestions else 0
        command = [*COMMAND, "device", f"--aggregator=127.0.0.1:{self.port}", "--cores=1"]
        command += [
            f"--keys={self.authority.issue_device_identity(name).directory}",
            f"--text={self.directory / f'{name}-text'}",
            f"--state={self.directory / name}",
            f"--suggest-port={self._suggest_ports[name]}",
        ]
        self.devices[name] = process = self._stack.enter_context(subprocess.Popen(command))
        self._stack.callback(process.kill)
        return process

    def kill_device(self, name):
        (process := self.devices.pop(name)).kill()
        process.wait()

    def start_aggregator(self):
        identity, callback = self.authority.issue_aggregator_identity(), _StopCallback()

        def run_daemon():
            with suppress(InterruptedError), FleetGrid(identity, "127.0.0.1", self.port) as grid:
                paths = self.job_file, self.directory / "runs"
                daemon.AggregatorDaemon(grid, identity, *paths, callback).serve_forever()

        (self.directory / "runs/status.json").unlink(missing_ok=True)
        (thread := threading.Thread(target=run_daemon, daemon=True)).start()
        self._aggregator_stack.callback(thread.join, 60)
        self._aggregator_stack.callback(setattr, callback, "is_stopped", True)

    def stop_aggregator(self):
        self._aggregator_stack.close()

    @contextmanager
    def run_aggregator(self):
        self.start_aggregator()
        try:
            yield
        finally:
            self.stop_aggregator()

    def submit_job(self, label, is_experiment=False, **settings):
        last_job = TrainingJob.load(self.job_file) if is_experiment else None
        recipe = Recipe.load().with_overrides(TINY_SETTINGS, **settings)
        deployed_job = last_job and (last_job.deployed_job or last_job)
        TrainingJob(label, recipe, deployed_job).save(self.job_file)

    def read_status(self):
        path = self.directory / "runs/status.json"
        default_status = {"stage": "", "connected": [], "models": {}}
        return json.loads(path.read_text()) if path.exists() else default_status

    def get_run(self, name):
        return RunDirectory(self.directory / "runs" / name)

    def wait_until_idle(self, run_name):
        """Return the metadata of `run_name`, once its model has been offered."""
        wait_until(
            lambda: (
                (status := self.read_status())["stage"].startswith("Idle")
                and status["run"] == run_name
            )
        )
        return self.get_run(run_name).read_metadata()

    def wait_for_models(self, **model_names):
        wait_until(lambda: model_names.items() <= self.read_status()["models"].items(), 60)

    def request_suggestions(self, name, text):
        def try_request():
            connection = HTTPConnection("127.0.0.1", self._suggest_ports[name], timeout=30)
            with suppress(ConnectionRefusedError):
                connection.request("GET", f"/suggest?text={quote(text)}")
                with connection.getresponse() as response:
                    return json.load(response)

        return wait_until(try_request)["suggestions"]


@contextmanager
def create_process_fleet(directory):
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        patch.setattr(daemon, "_IDLE_SECONDS", 1)
        patch.setattr(device_monitor, "POLL_INTERVAL_SECONDS", 0.5)
        patch.setattr(model_lifecycle, "OFFER_RETRY_SECONDS", 1)
        yield ProcessFleet(directory, stack)
