"""The allowlisted devices, their liveness, and the requests and replies in transit.

Flower's own store uses the wall clock, drops a reply that arrives after 12 hours, rejects a
restarted device until its heartbeat expires, and imports an unused database layer.
"""

import math
import secrets
import threading
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from uuid import uuid4

from flwr.app import Error, Message
from flwr.common.constant import HEARTBEAT_MIN_INTERVAL, HEARTBEAT_PATIENCE, ErrorCode

from wordfleet.protocol.version import PROTOCOL_VERSION
from wordfleet_server.failures import Failure, FailureReason

# The error codes of the replies that the store creates for a device.
_ERROR_CODES = {
    FailureReason.LOST: ErrorCode.NODE_UNAVAILABLE,
    FailureReason.OVERSIZED: ErrorCode.REPLY_MESSAGE_UNAVAILABLE,
}
_MAX_EXCEPTION_NAME_LENGTH = 60


def parse_failure(error: Error) -> Failure:
    """Return the failure for `error.code`. A device's own error has its exception's class name."""
    for failure_reason, code in _ERROR_CODES.items():
        if error.code == code:
            return Failure(failure_reason)
    return Failure(FailureReason.DEVICE_ERROR, (error.reason or "")[:_MAX_EXCEPTION_NAME_LENGTH])


@dataclass
class Node:
    """An allowlisted device. `address` and `protocol_version` are from its latest request."""

    name: str
    id: int
    connected_at: str = ""
    address: str = ""
    protocol_version: int = PROTOCOL_VERSION
    online_until: float = -math.inf

    def is_online(self) -> bool:
        return time.monotonic() < self.online_until


class MessageStore:
    """A request is in `pending_requests` until its first reply. Later replies are dropped.

    `nodes` is keyed by public key. `replies` has the uncollected replies, by request ID.
    """

    def __init__(self) -> None:
        self.nodes: Mapping[bytes, Node] = {}
        self.pending_requests: dict[str, Message] = {}
        self.replies: dict[str, Message] = {}
        self._condition = threading.Condition()

    def set_allowlist(self, allowlist: Mapping[str, bytes]) -> None:
        # IDs are random, so that a device must activate again after the aggregator restarts.
        self.nodes = {
            key: self.nodes.get(key) or Node(name, 1 << 62 | secrets.randbits(62))
            for name, key in allowlist.items()
        }

    def get_online_nodes(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.is_online()]

    def record_heartbeat(self, node: Node) -> None:
        if not node.is_online():
            node.connected_at = datetime.now(UTC).isoformat()
        node.online_until = time.monotonic() + HEARTBEAT_PATIENCE * HEARTBEAT_MIN_INTERVAL

    def mark_offline(self, node: Node) -> None:
        with self._condition:
            node.online_until = -math.inf
            self.fail_requests(self.get_pending_requests(node), FailureReason.LOST)

    def enqueue_requests(self, messages: Iterable[Message]) -> None:
        with self._condition:
            for message in messages:
                vars(message.metadata)["_message_id"] = uuid4().hex  # It has no setter.
                self.pending_requests[message.metadata.message_id] = message
            self.fail_offline_requests()

    def get_pending_requests(self, node: Node) -> list[Message]:
        with self._condition:
            return [
                message
                for message in self.pending_requests.values()
                if message.metadata.dst_node_id == node.id
            ]

    def store_reply(self, reply: Message) -> None:
        """Drop `reply` unless it is the first from the request's destination."""
        with self._condition:
            message_id = reply.metadata.reply_to_message_id
            request = self.pending_requests.get(message_id)
            if request and request.metadata.dst_node_id == reply.metadata.src_node_id:
                del self.pending_requests[message_id]
                self.replies[message_id] = reply
                self._condition.notify_all()

    def fail_requests(self, messages: list[Message], failure_reason: FailureReason) -> None:
        """Store an error reply for each of `messages`, to which no device will reply."""
        for message in messages:
            self.store_reply(
                Message(Error(_ERROR_CODES[failure_reason], failure_reason), reply_to=message)
            )

    def fail_offline_requests(self) -> None:
        with self._condition:
            online_ids = {node.id for node in self.get_online_nodes()}
            undeliverable = [
                message
                for message in self.pending_requests.values()
                if message.metadata.dst_node_id not in online_ids
            ]
            self.fail_requests(undeliverable, FailureReason.LOST)

    def collect_replies(
        self, message_ids: Collection[str], timeout_seconds: float
    ) -> list[Message]:
        """Pop the replies to `message_ids` as soon as there are any, or none on timeout."""
        with self._condition:
            replied_ids = self._condition.wait_for(
                lambda: [key for key in self.replies if key in message_ids], timeout_seconds
            )
            return [self.replies.pop(key) for key in replied_ids]

    def cancel_requests(self, message_ids: Iterable[str]) -> None:
        with self._condition:
            for message_id in message_ids:
                self.pending_requests.pop(message_id, None)
                self.replies.pop(message_id, None)

    def cancel_all_requests(self) -> None:
        with self._condition:
            self.cancel_requests([*self.pending_requests, *self.replies])
