"""Devices as threads: the real transport over a real socket, with an app that can be faulty."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast

from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp

from wordfleet.protocol.messages import Request, TrainRequest
from wordfleet.tls.identity import Identity
from wordfleet_client import transport
from wordfleet_client.model_replica import OutOfSyncError
from wordfleet_client.status import StatusReporter

MessageHandler = Callable[[Message, Context], Message]
PacketRecord = dict[str, Any]


class _StopThread(BaseException):
    pass


class _StoppableReporter(StatusReporter):
    should_stop = False

    def enter_phase(self, phase: str | None = None) -> None:
        if self.should_stop:
            raise _StopThread
        super().enter_phase(phase)


@contextmanager
def start_device_thread(app: MessageHandler, port: int, identity: Identity) -> Iterator[None]:
    """After the `with` block, the thread exits at its next phase change."""
    reporter = _StoppableReporter()

    def run_device() -> None:
        with suppress(_StopThread):
            transport.serve_requests(cast(ClientApp, app), f"127.0.0.1:{port}", identity, reporter)

    threading.Thread(target=run_device, daemon=True).start()
    try:
        yield
    finally:
        reporter.should_stop = True


def extract_record(message: Message) -> PacketRecord:
    return dict(message.content.config_records["packet"])


def build_reply(message: Message, record: PacketRecord) -> Message:
    return Message(RecordDict({"packet": ConfigRecord(record)}), reply_to=message)


def transform_responses(
    app: MessageHandler,
    transform: Callable[[PacketRecord], PacketRecord],
    request_type: type[Request] = TrainRequest,
) -> MessageHandler:
    """Wrap `app`, so that its responses to `request_type` pass through `transform`."""

    def handle_message(message: Message, context: Context) -> Message:
        reply = app(message, context)
        if message.metadata.message_type != request_type.message_type:
            return reply
        return build_reply(message, transform(extract_record(reply)))

    return handle_message


def cache_responses(app: MessageHandler) -> MessageHandler:
    """Wrap `app` for many devices: it handles each request once, and all send that response."""
    lock = threading.Lock()
    cache: dict[str, tuple[int, PacketRecord]] = {}

    def handle_message(message: Message, context: Context) -> Message:
        message_type = message.metadata.message_type
        round_number = json.loads(extract_record(message)["json"]).get("round_number", 0)
        with lock:
            if message_type not in cache or round_number > cache[message_type][0]:
                with suppress(OutOfSyncError):  # A device that is behind uses the cache.
                    cache[message_type] = round_number, extract_record(app(message, context))
            return build_reply(message, cache[message_type][1])

    return handle_message
