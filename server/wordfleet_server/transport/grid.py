"""The aggregator's Flower Grid. This package depends on Flower's internal interfaces.

It serves Flower's Fleet API and nothing else (the Control API would let callers run code), in this
process, behind mutual TLS. A message's content is sent inside the pull or push request.
"""

import asyncio
import errno
import logging
import math
import socket
import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Self

import uvicorn
from flwr.app import Context, Message, RecordDict
from flwr.common.constant import SUPERLINK_NODE_ID
from flwr.proto.node_pb2 import NodeInfo
from flwr.serverapp import Grid, ServerApp
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

from wordfleet.errors import WordfleetError
from wordfleet.protocol.version import PROTOCOL_VERSION, describe_version_mismatch
from wordfleet.tls.identity import Identity
from wordfleet_server.transport.fleet_api import MAX_RESPONSE_BYTES, FleetApi, FleetHttpProtocol
from wordfleet_server.transport.message_store import MessageStore


class FleetGrid(Grid):
    """A Flower Grid, and the server that the devices connect to."""

    def __init__(self, identity: Identity, host: str, port: int) -> None:
        logging.getLogger("flwr").setLevel(logging.CRITICAL)
        identity.validate_keys()
        self.message_store = MessageStore()
        self.set_allowlist(identity.read_allowlist())
        self.set_run(Run.create_empty(1))

        self._api = FleetApi(self.message_store)
        config = uvicorn.Config(
            self._api,
            http=FleetHttpProtocol,
            ws="none",
            log_config=None,
            log_level="critical",
            access_log=False,
            lifespan="off",
            timeout_keep_alive=300,
            proxy_headers=False,
        )
        config.load()
        config.ssl = identity.create_ssl_context(server=True)
        self._socket = _create_listener(host, port)
        self.port: int = self._socket.getsockname()[1]
        self._server = uvicorn.Server(config)
        self._loop = (config.get_loop_factory() or asyncio.new_event_loop)()
        self._on_tick: Callable[[], None] = lambda: None
        self._last_tick_time = time.monotonic()
        self._thread = threading.Thread(target=self._run_server, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._api.notify_nodes, self.get_node_ids())
        self._server.should_exit = self._server.force_exit = True
        self._thread.join()

    def run_app(self, app: ServerApp, on_tick: Callable[[], None] = lambda: None) -> None:
        """`on_tick` is called once per second while `app` waits for replies, and may raise."""
        self._on_tick = on_tick
        try:
            app(self, Context(self.run.run_id, SUPERLINK_NODE_ID, {}, RecordDict(), {}))
        finally:
            self.message_store.cancel_all_requests()

    def set_tick_callback(self, on_tick: Callable[[], None]) -> None:
        """`on_tick` is called as in `run_app`, for requests that are sent outside an app."""
        self._on_tick = on_tick

    def set_allowlist(self, allowlist: Mapping[str, bytes]) -> None:
        """Accept only the public keys in `allowlist`, including on open connections."""
        self.message_store.set_allowlist(allowlist)

    def set_max_response_size(self, max_bytes: int) -> None:
        self._api.max_response_bytes = max(max_bytes, MAX_RESPONSE_BYTES)

    def get_addresses(self) -> dict[str, str]:
        """Return the address from which each allowlisted device last connected, by name."""
        return {
            node.name: node.address for node in self.message_store.nodes.values() if node.address
        }

    def describe_version_mismatches(self) -> list[str]:
        """Return a message for each device whose latest request had another protocol version."""
        return [
            describe_version_mismatch(node.name, node.protocol_version, PROTOCOL_VERSION)
            for node in self.message_store.nodes.values()
            if node.protocol_version != PROTOCOL_VERSION
        ]

    def wait_for_replies(
        self, message_ids: Collection[str], timeout_seconds: float
    ) -> list[Message]:
        """Return the replies to `message_ids` as soon as there are any, or none on timeout."""
        deadline = time.monotonic() + timeout_seconds
        while True:
            if (now := time.monotonic()) - self._last_tick_time >= 1:
                self._last_tick_time = now
                self.message_store.fail_offline_requests()
                self._on_tick()
            if (
                replies := self.message_store.collect_replies(message_ids, min(deadline - now, 1))
            ) or now >= deadline:
                return replies

    def cancel_messages(self, message_ids: Iterable[str]) -> None:
        self.message_store.cancel_requests(message_ids)

    @property
    def run(self) -> Run:
        """The aggregator's whole lifetime is one Flower run."""
        return self._run

    def set_run(self, run: Run) -> None:
        self._run = run
        # `Message` takes its sender from here.
        TaskIdentity.run_id = TaskIdentity.task_id = run.run_id
        TaskIdentity.node_id = SUPERLINK_NODE_ID

    def get_node_ids(self) -> list[int]:
        return [node.id for node in self.message_store.get_online_nodes()]

    def get_nodes(self) -> list[NodeInfo]:
        return [
            NodeInfo(node_id=node.id, name=node.name, last_activated_at=node.connected_at)
            for node in self.message_store.get_online_nodes()
        ]

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        """Each message gets exactly one reply, which is an error if its device goes offline."""
        self.message_store.enqueue_requests(messages := list(messages))
        self._loop.call_soon_threadsafe(
            self._api.notify_nodes, [message.metadata.dst_node_id for message in messages]
        )
        return [message.metadata.message_id for message in messages]

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        return self.message_store.collect_replies(set(message_ids), 0)

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        """Yield each reply as it arrives. Requests still pending at `timeout` are canceled."""
        deadline = time.monotonic() + (timeout or math.inf)
        pending_ids = set(self.push_messages(messages))
        try:
            while pending_ids and (
                replies := self.wait_for_replies(pending_ids, deadline - time.monotonic())
            ):
                pending_ids -= {reply.metadata.reply_to_message_id for reply in replies}
                yield from replies
        finally:
            self.cancel_messages(pending_ids)

    def _run_server(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._server.serve([self._socket]))


def _create_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno in (errno.EADDRINUSE, errno.EACCES):
            cause = "is in use" if error.errno == errno.EADDRINUSE else "is for root only"
            raise WordfleetError(f"Port {port} {cause}. Choose another with --port.") from error
        raise WordfleetError(
            f"Can't listen on {host}: {error.strerror}. Give --host an address of this machine."
        ) from error
    # Without keepalive, uvicorn would retain a partial upload forever if its Pi lost power.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    return listener
