"""A long-running Flower node, built on Flower's internal interfaces.

It calls the installed ClientApp and never fetches a bundle, so the aggregator can't send it code.
A message's content is sent inside the pull or push request, so an exchange is two requests.
"""

import gc
import logging
import ssl
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NoReturn

import httpx
from flwr.app import Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.constant import HEARTBEAT_MIN_INTERVAL, ErrorCode
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import fleet_pb2, heartbeat_pb2
from flwr.proto.node_pb2 import Node
from flwr.supernode.fleet_http_client import FleetHttpClient

from wordfleet.errors import WordfleetError
from wordfleet.protocol.version import (
    PROTOCOL_VERSION,
    VERSION_HEADER,
    describe_version_mismatch,
    parse_protocol_version,
)
from wordfleet.tls.identity import AGGREGATOR_NAME, Identity
from wordfleet_client.data.dataset_loader import DatasetError
from wordfleet_client.privacy import SecureOnlyError
from wordfleet_client.status import StatusReporter

logger = logging.getLogger(__name__)
_MAX_BACKOFF_SECONDS = 5.0
# OpenSSL's codes for a certificate that is not yet valid, and for one that has expired.
_VALIDITY_PERIOD_ERRORS = (9, 10)
_CHUNK_BYTES = 64 << 10


class ConnectionRejectedError(WordfleetError):
    """The aggregator rejected this device, or this device rejected the aggregator."""


class _ChunkedStream(httpx.SyncByteStream):
    """Over TLS the timeout applies to a whole write, so a slow upload needs small writes."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    def __iter__(self) -> Iterator[bytes]:
        for offset in range(0, len(self._content), _CHUNK_BYTES):
            yield self._content[offset : offset + _CHUNK_BYTES]


def _prepare_request(request: httpx.Request) -> None:
    request.extensions["sni_hostname"] = AGGREGATOR_NAME
    request.stream = _ChunkedStream(request.content)


class AggregatorConnection(FleetHttpClient):
    """Flower's HTTP client over mutual TLS, to the fleet's aggregator at any address."""

    def __init__(self, address: str, identity: Identity) -> None:
        identity.validate_keys()
        self._identity = identity
        self._base_url = _build_base_url(address)
        self._interceptors = ()
        self._retry_invoker = None
        self._client = httpx.Client(
            verify=identity.create_ssl_context(server=False),
            headers={VERSION_HEADER: str(PROTOCOL_VERSION)},
            timeout=httpx.Timeout(30, connect=5),
            # The aggregator marks a device with no open connection as offline.
            limits=httpx.Limits(keepalive_expiry=None),
            trust_env=False,
            event_hooks={"request": [_prepare_request]},
        )

    def track_traffic(self, reporter: StatusReporter) -> None:
        """A long poll's headers arrive when there is a request, so they mark a download's start."""

        def record_response(response: httpx.Response) -> None:
            if response.url.path.endswith("/pull-messages"):
                reporter.enter_phase("download")
                reporter.status.bytes_down += int(response.headers.get("content-length", 0))
            elif response.url.path.endswith("/push-messages"):
                reporter.status.bytes_up += len(response.request.content)

        self._client.event_hooks["response"].append(record_response)

    def activate_node(self) -> Node:
        request = fleet_pb2.ActivateNodeRequest(heartbeat_interval=HEARTBEAT_MIN_INTERVAL)
        try:
            return Node(node_id=self.ActivateNode(request).node_id)
        except (httpx.HTTPError, ssl.SSLError) as error:
            if reason := self._describe_rejection(error):
                raise ConnectionRejectedError(reason) from error
            raise

    def _describe_rejection(self, error: BaseException) -> str | None:
        # X.509 is slow to import, and rarely needed.
        from wordfleet.tls.certificate_authority import get_remaining_validity

        if isinstance(error, httpx.HTTPStatusError) and error.response.status_code in (
            httpx.codes.FORBIDDEN,
            httpx.codes.UPGRADE_REQUIRED,
        ):
            version = parse_protocol_version(error.response.headers)
            if version != PROTOCOL_VERSION:
                mismatch = describe_version_mismatch(self._identity.name, PROTOCOL_VERSION, version)
                return f"{mismatch}."
            return "The aggregator doesn't know this device's key. Add the device to the fleet."
        cause: BaseException | None = error
        while cause and not isinstance(cause, ssl.SSLCertVerificationError):
            cause = cause.__cause__ or cause.__context__
        verification_error = cause if isinstance(cause, ssl.SSLCertVerificationError) else None
        certificate = self._identity.certificate_file.read_bytes()
        is_expired = get_remaining_validity(certificate) < timedelta(0)
        if is_expired or (
            verification_error and verification_error.verify_code in _VALIDITY_PERIOD_ERRORS
        ):
            return (
                f"This device's clock says {datetime.now(UTC):%Y-%m-%d}, a date on which the "
                "fleet's certificates aren't valid. Set the clock or, if it is right, deploy again."
            )
        if verification_error:
            return (
                f"The machine at {self._base_url} is not this fleet's aggregator "
                f"({verification_error.verify_message}). Check its address."
            )
        return None


def _build_base_url(address: str) -> str:
    with suppress(httpx.InvalidURL, UnicodeError):
        url = httpx.URL(f"https://{address}")
        # A socket encodes its host like this, and fails on an empty or overlong part.
        if url.host.encode("idna") and url.path == "/" and (url.port or 0) in range(1 << 16):
            return f"https://{address}"
    raise WordfleetError(
        f"{address!r} is not an address. Give --aggregator as HOST, HOST:PORT or [IPv6]:PORT."
    )


def serve_requests(
    app: ClientApp, address: str, identity: Identity, reporter: StatusReporter | None = None
) -> NoReturn:
    """Handle the aggregator's requests forever, reconnecting with exponential backoff."""
    reporter = reporter or StatusReporter()
    backoff_seconds, last_error_message = 0.1, ""
    reporter.enter_phase("wait")
    while True:
        try:
            with AggregatorConnection(address, identity) as connection:
                node = connection.activate_node()
                connection.track_traffic(reporter)
                reporter.status.is_connected = True
                logger.info("Connected to the aggregator at %s.", address)
                backoff_seconds, last_error_message = 0.1, ""
                _serve_connection(app, connection, node, reporter)
        except (httpx.HTTPError, ssl.SSLError, ConnectionRejectedError) as error:
            reporter.enter_phase("wait")
            reporter.status.is_connected = False
            error_message = str(error)
            if not isinstance(error, ConnectionRejectedError):
                error_message = f"No link to the aggregator at {address} ({type(error).__name__})."
            if error_message != last_error_message:
                logger.warning("%s Trying again.", error_message)
            last_error_message = error_message
            backoff_seconds = min(2 * backoff_seconds, _MAX_BACKOFF_SECONDS)
        time.sleep(backoff_seconds)


def _serve_connection(
    app: ClientApp, connection: AggregatorConnection, node: Node, reporter: StatusReporter
) -> NoReturn:
    stop_event = threading.Event()
    threading.Thread(
        target=_send_heartbeats, args=(connection, node, stop_event), daemon=True
    ).start()
    try:
        while True:
            reporter.enter_phase("wait")
            messages = _pull_messages(connection, node)
            while messages:
                reply = message_to_proto(_handle_message(app, messages.pop()))
                reporter.enter_phase("upload")
                connection.PushMessages(
                    fleet_pb2.PushMessagesRequest(node=node, messages_list=[reply])
                )
    finally:
        stop_event.set()


def _pull_messages(connection: AggregatorConnection, node: Node) -> list[Message]:
    # This is a long poll, so an idle device uses no CPU.
    response = connection.PullMessages(fleet_pb2.PullMessagesRequest(node=node))
    messages = [message_from_proto(proto) for proto in response.messages_list]
    gc.collect(1)  # httpx's response is in a reference cycle, and may hold a full model.
    return messages


def _handle_message(app: ClientApp, message: Message) -> Message:
    metadata = message.metadata
    try:
        return app(message, Context(metadata.run_id, metadata.dst_node_id, {}, RecordDict(), {}))
    except Exception as error:
        # An exception's message might quote the owner's text, so only its class is logged or sent.
        exception_name = type(error).__name__
        if type(error) is WordfleetError:  # Its message quotes no text: a full disk, for example.
            logger.error("%s", error)
        elif not isinstance(error, DatasetError | SecureOnlyError):
            frames = "".join(traceback.format_tb(error.__traceback__)[-3:])
            logger.error("%s while handling %s:\n%s", exception_name, metadata.message_type, frames)
        return Message(
            Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, exception_name), reply_to=message
        )


def _send_heartbeats(
    connection: AggregatorConnection, node: Node, stop_event: threading.Event
) -> None:
    request = heartbeat_pb2.SendNodeHeartbeatRequest(
        node=node, heartbeat_interval=HEARTBEAT_MIN_INTERVAL
    )
    while not stop_event.wait(HEARTBEAT_MIN_INTERVAL / 2):
        with suppress(httpx.HTTPError, ssl.SSLError, RuntimeError):  # The main loop reconnects.
            connection.SendNodeHeartbeat(request)
