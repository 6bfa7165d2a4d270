"""Serves metrics over mutual TLS, only to the fleet's scraper and aggregator."""

import socket
import ssl
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.registry import Collector

from wordfleet.errors import WordfleetError
from wordfleet.tls.identity import AGGREGATOR_NAME, SCRAPER_NAME, Identity

# Anyone on the network can open a connection, and each costs a thread.
_MAX_CONNECTIONS = 16
_HANDSHAKE_TIMEOUT_SECONDS = 3


class MetricsServer(ThreadingTCPServer):
    """Reads the keys for each connection, so renewing them needs no restart."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, collector: Collector, identity: Identity, host: str, port: int) -> None:
        self.collector, self.identity = collector, identity
        self._connection_slots = threading.Semaphore(_MAX_CONNECTIONS)
        identity.validate_keys()
        try:
            super().__init__((host, port), _MetricsHandler)
        except OSError as error:
            raise WordfleetError(
                f"Can't serve metrics at {host}:{port} ({error.strerror}). Choose another port."
            ) from error

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._connection_slots.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            with suppress(OSError):  # An unauthenticated peer, or a scraper that disconnected.
                request.settimeout(_HANDSHAKE_TIMEOUT_SECONDS)
                request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                with self.identity.create_ssl_context(server=True).wrap_socket(
                    request, server_side=True
                ) as tls_socket:
                    _MetricsHandler(tls_socket, client_address, self)
        finally:
            self._connection_slots.release()


class _MetricsHandler(BaseHTTPRequestHandler):
    server: MetricsServer
    protocol_version = "HTTP/1.1"
    timeout = 60

    def do_GET(self) -> None:
        if self.path == "/metrics" and self._can_scrape():
            self._write_response(HTTPStatus.OK, generate_latest(self.server.collector))
        elif self.path == "/health" and self._has_own_certificate():
            self._write_response(HTTPStatus.OK, b"")
        else:
            self.send_error(HTTPStatus.FORBIDDEN)

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing: a line for each scrape would wear out an SD card."""

    def _can_scrape(self) -> bool:
        subject_names = self.request.getpeercert().get("subjectAltName", ())
        return any(("DNS", role) in subject_names for role in (SCRAPER_NAME, AGGREGATOR_NAME))

    def _has_own_certificate(self) -> bool:
        own_certificate = ssl.PEM_cert_to_DER_cert(
            self.server.identity.certificate_file.read_text()
        )
        return bool(self.request.getpeercert(binary_form=True) == own_certificate)

    def _write_response(self, status_code: HTTPStatus, body: bytes) -> None:
        self.send_response(status_code)
        self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
