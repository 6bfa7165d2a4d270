"""The four calls of Flower's Fleet API that a device needs, as an ASGI app.

Flower's own router reads a body of any size before it authenticates the sender. Here the client
certificate and the headers are checked first, and only then is the body read.
"""

import asyncio
import contextlib
import logging
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import fleet_pb2, heartbeat_pb2
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from wordfleet.protocol.version import (
    PROTOCOL_VERSION,
    VERSION_HEADER,
    describe_version_mismatch,
    parse_protocol_version,
)
from wordfleet_server.failures import FailureReason
from wordfleet_server.transport.message_store import MessageStore, Node

logger = logging.getLogger(__name__)
ClientAddress = tuple[str, int]
# Larger than the counts for the longest public word list. A large model raises the limit.
MAX_RESPONSE_BYTES = 16 << 20
_MAX_HEADER_BYTES = 16 << 10
_MAX_CONTROL_CALL_BYTES = 4 << 10
_CHUNK_BYTES = 512 << 10
_LONG_POLL_SECONDS = 20
_PUSH_PATH = "/v1/fleet/push-messages"


class FleetApi:
    """Every method runs on the server's event loop."""

    def __init__(self, message_store: MessageStore) -> None:
        self.max_response_bytes = MAX_RESPONSE_BYTES
        self._store = message_store
        self._nodes_by_address: dict[ClientAddress, Node] = {}
        self._poll_events: dict[int, asyncio.Event] = {}
        self._routes: dict[str, tuple[Any, Any]] = {
            "/v1/fleet/activate-node": (fleet_pb2.ActivateNodeRequest, self._activate_node),
            "/v1/fleet/send-node-heartbeat": (
                heartbeat_pb2.SendNodeHeartbeatRequest,
                self._record_heartbeat,
            ),
            "/v1/fleet/pull-messages": (fleet_pb2.PullMessagesRequest, self._pull_messages),
            _PUSH_PATH: (fleet_pb2.PushMessagesRequest, self._push_messages),
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            result = await self._handle_request(Request(scope, receive))
        except HTTPException as error:
            error_headers = {"connection": "close", VERSION_HEADER: str(PROTOCOL_VERSION)}
            await Response(None, error.status_code, error_headers)(scope, receive, send)
            return
        body = memoryview(result.SerializeToString())
        del result  # It may hold a copy of the full model.
        headers = [
            (b"content-type", b"application/protobuf"),
            (b"content-length", b"%d" % len(body)),
        ]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        # Send in chunks, or TLS would buffer a second copy of the model for each slow connection.
        for start in range(0, len(body) or 1, _CHUNK_BYTES):
            end = start + _CHUNK_BYTES
            await send(
                {
                    "type": "http.response.body",
                    "body": body[start:end],
                    "more_body": end < len(body),
                }
            )

    def notify_nodes(self, node_ids: list[int]) -> None:
        for node_id in self._poll_events.keys() & node_ids:
            self._poll_events[node_id].set()

    def handle_disconnect(self, client_address: ClientAddress) -> None:
        """Mark a node offline when its last connection closes. A heartbeat would take 20 s."""
        node = self._nodes_by_address.pop(client_address, None)
        if node is not None and node not in self._nodes_by_address.values():
            self._store.mark_offline(node)

    async def _handle_request(self, request: Request) -> Any:
        path, address = request.scope["path"], request.scope["client"]
        if request.method != "POST" or path not in self._routes:
            raise HTTPException(HTTPStatus.NOT_FOUND)
        # The lookup is per request, so that a revocation also applies to open connections.
        if not (node := self._store.nodes.get(request.state.public_key)):
            raise HTTPException(HTTPStatus.FORBIDDEN)
        call_type, handler = self._routes[path]
        try:
            self._validate_version(request, node)
            self._validate_size(request, node)
            call = call_type.FromString(await request.body())
            if _get_claimed_node_ids(call) - {node.id}:
                raise HTTPException(HTTPStatus.FORBIDDEN)
            self._nodes_by_address[address], node.address = node, address[0]
            return await handler(call, node, address)
        except (ClientDisconnect, DecodeError, LookupError, TypeError, ValueError):
            raise HTTPException(HTTPStatus.BAD_REQUEST) from None

    def _validate_version(self, request: Request, node: Node) -> None:
        previous_version = node.protocol_version
        node.protocol_version = parse_protocol_version(request.headers)
        if node.protocol_version == PROTOCOL_VERSION:
            return
        node.address = request.scope["client"][0]  # Its exporter can still be scraped.
        if node.protocol_version != previous_version:
            logger.warning(
                describe_version_mismatch(node.name, node.protocol_version, PROTOCOL_VERSION)
            )
        raise HTTPException(HTTPStatus.UPGRADE_REQUIRED)

    def _validate_size(self, request: Request, node: Node) -> None:
        if "content-length" not in request.headers:
            raise HTTPException(HTTPStatus.LENGTH_REQUIRED)
        is_reply = request.scope["path"] == _PUSH_PATH
        max_bytes = self.max_response_bytes if is_reply else _MAX_CONTROL_CALL_BYTES
        if int(request.headers["content-length"]) > max_bytes:
            if is_reply:
                pending_requests = self._store.get_pending_requests(node)
                self._store.fail_requests(pending_requests, FailureReason.OVERSIZED)
            raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)

    async def _activate_node(self, call: Any, node: Node, address: ClientAddress) -> Any:
        # The node's other connections are dead, though their close may never be observed.
        self._nodes_by_address = {
            other_address: other_node
            for other_address, other_node in self._nodes_by_address.items()
            if other_node != node or other_address == address
        }
        self._store.mark_offline(node)
        self._store.record_heartbeat(node)
        return fleet_pb2.ActivateNodeResponse(node_id=node.id)

    async def _record_heartbeat(self, call: Any, node: Node, address: ClientAddress) -> Any:
        self._store.record_heartbeat(node)
        return heartbeat_pb2.SendNodeHeartbeatResponse(success=True)

    async def _push_messages(self, call: Any, node: Node, address: ClientAddress) -> Any:
        for reply in call.messages_list:
            self._store.store_reply(message_from_proto(reply))
        return fleet_pb2.PushMessagesResponse()

    async def _pull_messages(self, call: Any, node: Node, address: ClientAddress) -> Any:
        """Long-poll for the node's next request, for up to `_LONG_POLL_SECONDS`."""
        # A device handles one request at a time, so it will not reply to one delivered earlier.
        requests = self._store.get_pending_requests(node)
        delivered_requests = [request for request in requests if request.metadata.delivered_at]
        self._store.fail_requests(delivered_requests, FailureReason.LOST)
        self._poll_events[node.id] = event = asyncio.Event()
        if not self._store.get_pending_requests(node):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(event.wait(), _LONG_POLL_SECONDS)
        is_current = self._poll_events[node.id] is event and address in self._nodes_by_address
        if not (is_current and (requests := self._store.get_pending_requests(node))):
            return fleet_pb2.PullMessagesResponse()
        requests[0].metadata.delivered_at = datetime.now(UTC).isoformat()
        return fleet_pb2.PullMessagesResponse(messages_list=[message_to_proto(requests[0])])


def _get_claimed_node_ids(call: Any) -> set[int]:
    """An activation claims none: the certificate alone identifies its node."""
    if isinstance(call, fleet_pb2.ActivateNodeRequest):
        return set()
    replies = getattr(call, "messages_list", ())
    return {call.node.node_id, *(reply.metadata.src_node_id for reply in replies)}


class FleetHttpProtocol(HttpToolsProtocol):
    """Adds to uvicorn's connection the client's key, a header limit and a disconnect callback."""

    # None while a body is being received.
    _header_byte_count: int | None = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """The handshake has verified the certificate, and that the client has its private key."""
        super().connection_made(transport)
        certificate = transport.get_extra_info("ssl_object").getpeercert(binary_form=True)
        public_key = x509.load_der_x509_certificate(certificate).public_key()
        pem = public_key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
        # uvicorn copies this into each request's `state`. All connections share the original.
        self.app_state = self.app_state | {"public_key": pem}

    def data_received(self, data: bytes) -> None:
        if self._header_byte_count is not None:
            self._header_byte_count += len(data)
        super().data_received(data)
        if (self._header_byte_count or 0) > _MAX_HEADER_BYTES:
            self.transport.abort()

    def on_headers_complete(self) -> None:
        self._header_byte_count = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._header_byte_count = 0
        super().on_message_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if isinstance(api := self.config.app, FleetApi) and self.client:
            api.handle_disconnect(self.client)
