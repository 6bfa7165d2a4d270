"""Health checks. Each returns a dict with `healthy` and a one-line `reason`."""

import socket
import ssl
from pathlib import Path
from typing import Any

from wordfleet.tls.identity import AGGREGATOR_NAME, DEVICE_NAME, Identity
from wordfleet_monitoring import status

HealthResult = dict[str, Any]
_TIMEOUT_SECONDS = 3


def check_trainer(directory: Path) -> HealthResult:
    trainer_status = status.read_status(directory)
    if trainer_status is None:
        failure_reason = f"The trainer is down: there is no recent status in {directory}."
    elif trainer_status.dataset_error:
        failure_reason = trainer_status.dataset_error
    elif trainer_status.is_connected:
        failure_reason = ""
    elif trainer_status.phase == "prepare":
        failure_reason = "The trainer is still reading its text."
    else:
        failure_reason = "The trainer is not connected to the aggregator. Its log says why."
    return _build_result(failure_reason, "The trainer is connected.") | {
        "up": trainer_status is not None,
        "connected": trainer_status is not None and trainer_status.is_connected,
        "text_fault": trainer_status and trainer_status.dataset_error,
        "phase": trainer_status and trainer_status.phase,
    }


def check_exporter(identity: Identity, port: int) -> HealthResult:
    return _build_result(_probe_port(identity, port, DEVICE_NAME, b"200"), "The exporter responds.")


def check_aggregator(identity: Identity, port: int, device_port: int) -> HealthResult:
    # The Fleet API rejects this request, but any HTTP status proves that its event loop runs.
    failure_reason = _probe_port(identity, port, AGGREGATOR_NAME, b"200")
    failure_reason = failure_reason or _probe_port(identity, device_port, AGGREGATOR_NAME, b"")
    return _build_result(failure_reason, "The aggregator responds.")


def open_tls_connection(identity: Identity, host: str, port: int, role: str) -> ssl.SSLSocket:
    """Connect over mutual TLS to a machine of this fleet whose certificate names `role`."""
    context = identity.create_ssl_context(server=False)
    with socket.create_connection((host, port), _TIMEOUT_SECONDS) as tcp_socket:
        return context.wrap_socket(tcp_socket, server_hostname=role)


def _probe_port(identity: Identity, port: int, role: str, expected_status: bytes) -> str:
    """Request /health on a local `port`. Return the failure reason, or "" on success."""
    try:
        with open_tls_connection(identity, "127.0.0.1", port, role) as connection:
            connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
            response = connection.recv(4096)
    except FileNotFoundError:
        return f"There are no fleet keys in {identity.directory}. Check the path."
    except OSError as error:
        return f"Port {port} doesn't respond over mutual TLS: {error}."
    return (
        ""
        if response.startswith(b"HTTP/1.1 " + expected_status)
        else f"Port {port} rejected the health check."
    )


def _build_result(failure_reason: str, healthy_reason: str) -> HealthResult:
    return {"healthy": not failure_reason, "reason": failure_reason or healthy_reason}
