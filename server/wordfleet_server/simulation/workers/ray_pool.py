"""Workers on a Ray cluster that is already running: an actor for each of its free cores."""

import logging
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.metadata import version
from typing import Any

from wordfleet.cli.output import print_status
from wordfleet.errors import WordfleetError
from wordfleet_server.simulation.workers.worker import InProcessWorker, Worker, WorkerLostError

# Ray reads these at import. Without the second, the driver would contact a public DNS server to
# find its own IP address, although it uses its node's address.
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ.setdefault("RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO", "0")  # Avoids a GPU warning.

import ray

_START_TIMEOUT_SECONDS = 120


class _WorkerActor(InProcessWorker):
    def get_version(self) -> str:
        return version("wordfleet")


class _RayWorker:
    def __init__(self, handle: Any) -> None:
        self._handle = handle

    def handle_request(self, request: bytes) -> bytes:
        try:
            return bytes(ray.get(self._handle.handle_request.remote(request)))
        except ray.exceptions.RayTaskError:
            raise  # The worker is alive, and another would fail in the same way.
        except ray.exceptions.RayError as error:
            raise WorkerLostError from error


@contextmanager
def start_ray_workers(address: str) -> Iterator[list[Worker]]:
    # Ray prints cluster warnings to stdout, which is reserved for the result.
    with redirect_stdout(sys.stderr):
        handles: list[Any] = []
        try:
            _connect_to_cluster(address)
            free_core_count = int(ray.available_resources().get("CPU", 0))
            actor_class = ray.remote(num_cpus=1)(_WorkerActor)
            handles += [actor_class.remote() for _ in range(free_core_count)]
            yield [_RayWorker(handle) for handle in _wait_for_actors(handles, address)]
        finally:
            for handle in handles:
                ray.kill(handle)  # Unblocks any thread that is waiting for the actor.
            ray.shutdown()


def _connect_to_cluster(address: str) -> None:
    """Connect to `address`. Unlike `ray.init`, this never starts a cluster."""
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    if address != "auto":
        host, _, port = address.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 65_536) or "/" in host:
            raise WordfleetError(
                f"{address!r} is not a Ray address. Give the head's HOST:PORT, as "
                "`ray start --head` printed it, or `auto`."
            )
        try:  # Fail fast, because Ray would retry for minutes.
            socket.create_connection((host.strip("[]"), int(port)), 10).close()
        except OSError as error:
            raise WordfleetError(
                f"No Ray cluster responds at {address} ({error.strerror or error}). "
                "Check the address, or start one with `ray start --head`."
            ) from error
    sigterm_handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except ConnectionError as error:
        raise WordfleetError(
            f"Can't join the Ray cluster at {address} ({error.__cause__ or error}). Run wordfleet "
            "on one of its nodes, with the same versions of Ray and Python."
        ) from error
    finally:
        # Ray's handler would exit without writing the report.
        signal.signal(signal.SIGTERM, sigterm_handler)


def _wait_for_actors(handles: list[Any], address: str) -> list[Any]:
    """Return the `handles` that start before the timeout. Other jobs may be using some cores."""
    handles_by_future = {handle.get_version.remote(): handle for handle in handles}
    ready_futures = ray.wait(
        list(handles_by_future), num_returns=len(handles_by_future), timeout=_START_TIMEOUT_SECONDS
    )[0]
    if not ready_futures:
        raise WordfleetError(
            f"The Ray cluster at {address} has no free core. Wait for its jobs, or add a node."
        )
    local_version = version("wordfleet")
    install_hint = f"Install 'wordfleet[ray]=={local_version}' on every node."
    try:
        remote_versions = set(ray.get(ready_futures))
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise WordfleetError(f"A Ray worker could not start ({cause}). {install_hint}") from error
    if mismatched_versions := remote_versions - {local_version}:
        raise WordfleetError(
            f"A Ray node has wordfleet {mismatched_versions.pop()}. {install_hint}"
        )
    print_status(f"Training on {len(ready_futures)} cores of the Ray cluster")
    return [handles_by_future[future] for future in ready_futures]
