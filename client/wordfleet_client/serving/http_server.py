"""Serves suggestions over HTTP on the loopback interface. Requests are never logged."""

import json
import logging
import re
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any
from urllib.parse import parse_qsl, quote

from pydantic import BaseModel, Field, ValidationError

from wordfleet.errors import WordfleetError
from wordfleet_client.serving.peer_identity import get_peer_uid

log = logging.getLogger(__name__)
SuggestionHandler = Callable[[str, int], dict[str, Any]]
_MAX_BODY_BYTES, _MAX_CONNECTIONS = 1 << 18, 16
_LOCAL_HOST_PATTERN = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?", re.IGNORECASE)


class SuggestionRequest(BaseModel):
    text: str
    k: int = Field(3, ge=0, le=100)


@contextmanager
def serve_suggestions(
    port: int,
    personalized_handler: SuggestionHandler,
    shared_handler: SuggestionHandler,
    is_owner: Callable[[int | None], bool],
) -> Iterator[None]:
    """Use `personalized_handler` if the peer's uid satisfies `is_owner`, else `shared_handler`.

    A `port` that is in use is only logged, so that training continues.
    """
    owner_pool, shared_pool = _ConnectionPool(personalized_handler), _ConnectionPool(shared_handler)
    try:
        server = _SuggestionServer(port, lambda uid: owner_pool if is_owner(uid) else shared_pool)
    except OSError as error:
        log.error(
            "Cannot serve suggestions on port %d: %s. Change --suggest-port.", port, error.strerror
        )
        yield
        return
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


class _ConnectionPool:
    """The connections of one class of users. A new one evicts the least recently used idle one."""

    def __init__(self, handler: SuggestionHandler) -> None:
        self._handler = handler
        self._is_busy: dict[socket.socket, bool] = {}
        self._lock = threading.Lock()

    def add_connection(self, connection: socket.socket) -> bool:
        with self._lock:
            if len(self._is_busy) >= _MAX_CONNECTIONS:
                evicted_connection = next(
                    (key for key, is_busy in self._is_busy.items() if not is_busy), None
                )
                if evicted_connection is None:
                    return False
                del self._is_busy[evicted_connection]
                with suppress(OSError):
                    evicted_connection.shutdown(socket.SHUT_RDWR)
            self._is_busy[connection] = False
            return True

    def remove_connection(self, connection: socket.socket) -> None:
        with self._lock:
            self._is_busy.pop(connection, None)

    def get_response(self, connection: socket.socket, request: SuggestionRequest) -> dict[str, Any]:
        self._set_busy(connection, True)
        try:
            return self._handler(request.text, request.k)
        finally:
            self._set_busy(connection, False)

    def _set_busy(self, connection: socket.socket, is_busy: bool) -> None:
        with self._lock:
            if self._is_busy.pop(connection, None) is None:
                raise ConnectionAbortedError
            self._is_busy[connection] = is_busy


class _SuggestionServer(ThreadingHTTPServer):
    server_bind = TCPServer.server_bind  # `HTTPServer.server_bind` makes a DNS lookup.
    request_queue_size = socket.SOMAXCONN

    def __init__(self, port: int, select_pool: Callable[[int | None], _ConnectionPool]) -> None:
        self._select_pool = select_pool
        self.pools: dict[socket.socket, _ConnectionPool] = {}
        super().__init__(("127.0.0.1", port), _RequestHandler)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        self.pools[request] = self._select_pool(get_peer_uid(request))
        return self.pools[request].add_connection(request)

    def shutdown_request(self, request: Any) -> None:
        if pool := self.pools.pop(request, None):
            pool.remove_connection(request)
        super().shutdown_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Log only the exception's type, since its message might quote the text."""
        # A keyboard may close its connection when the next key is pressed.
        if not isinstance(error := sys.exception(), ConnectionError):
            log.error("A suggestion request failed with %s.", type(error).__name__)


class _RequestHandler(BaseHTTPRequestHandler):
    server: _SuggestionServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 30
    raw_requestline: bytes

    def parse_request(self) -> bool:
        """Percent-encode raw UTF-8: decoded as Latin-1, the second byte of "à" is whitespace."""
        self.raw_requestline = quote(self.raw_requestline, safe=bytes(range(128))).encode()
        return super().parse_request()

    def do_GET(self) -> None:
        if self._authorize_request():
            fields = dict(parse_qsl(self.path.partition("?")[2], keep_blank_values=True))
            self._handle_suggestion_request(lambda: SuggestionRequest.model_validate(fields))

    def do_POST(self) -> None:
        if not self._authorize_request():
            return
        content_length = self.headers.get("Content-Length", "")
        if not re.fullmatch("[0-9]{1,18}", content_length):
            self.send_error(HTTPStatus.LENGTH_REQUIRED, "The Content-Length header is required.")
        elif int(content_length) > _MAX_BODY_BYTES:
            self.send_error(
                413, f"The body exceeds {_MAX_BODY_BYTES:,} bytes. Send only the end of the text."
            )
        else:
            self._handle_suggestion_request(
                lambda: SuggestionRequest.model_validate_json(self.rfile.read(int(content_length)))
            )

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        self.close_connection = True
        self._send_json(code, {"error": message or HTTPStatus(code).phrase})

    def log_message(self, *_: Any) -> None:
        pass

    def _authorize_request(self) -> bool:
        """Return True if the request may proceed; otherwise send an error response.

        A web page could read personal suggestions through DNS rebinding, so `Host` must be local.
        Browsers send `Origin` or `Sec-Fetch-Site` for a page's requests; other programs do not.
        """
        is_from_browser = (
            "Origin" in self.headers or self.headers.get("Sec-Fetch-Site", "none") != "none"
        )
        if is_from_browser or not _LOCAL_HOST_PATTERN.fullmatch(self.headers.get("Host", "")):
            self.send_error(
                HTTPStatus.FORBIDDEN, "Only local programs may send requests, to 127.0.0.1."
            )
        elif self.path.partition("?")[0] != "/suggest":
            self.send_error(HTTPStatus.NOT_FOUND, "Unknown path. Request /suggest?text=...")
        else:
            return True
        return False

    def _handle_suggestion_request(self, parse_request: Callable[[], SuggestionRequest]) -> None:
        try:
            pool = self.server.pools[self.connection]
            self._send_json(HTTPStatus.OK, pool.get_response(self.connection, parse_request()))
        except ValidationError as error:
            first_error = error.errors()[0]
            field_name = first_error["loc"][0] if first_error["loc"] else "The body"
            self.send_error(HTTPStatus.BAD_REQUEST, f"{field_name}: {first_error['msg']}.")
        except WordfleetError as error:
            self.send_error(HTTPStatus.SERVICE_UNAVAILABLE, str(error))

    def _send_json(self, status: int, content: dict[str, Any]) -> None:
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)
