"""A TCP proxy between one device and the aggregator, which can be disconnected."""

import asyncio
import socket
import threading
from contextlib import suppress
from typing import Self


class TcpProxy:
    """A disconnect either resets the connections or, like lost WiFi, stops forwarding data."""

    def __init__(self, upstream_port: int) -> None:
        self._upstream_port = upstream_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self._loop = asyncio.new_event_loop()
        self._forwarding_event, self._stop_event = asyncio.Event(), asyncio.Event()
        self._forwarding_event.set()
        self._is_rejecting = False
        self._writers: set[asyncio.StreamWriter] = set()
        self._thread = threading.Thread(target=self._run_event_loop, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stop_event.set)
        self._thread.join()

    def drop_link(self, drop_silently: bool) -> None:
        self._is_rejecting = not drop_silently
        self._loop.call_soon_threadsafe(
            self._forwarding_event.clear if drop_silently else self._reset_connections
        )

    def restore_link(self) -> None:
        self._is_rejecting = False
        self._loop.call_soon_threadsafe(self._forwarding_event.set)

    def _reset_connections(self) -> None:
        for writer in list(self._writers):
            writer.transport.abort()

    def _run_event_loop(self) -> None:
        async def serve_until_stopped() -> None:
            server = await asyncio.start_server(self._handle_connection, sock=self._listener)
            await self._stop_event.wait()
            server.close()
            self._reset_connections()

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(serve_until_stopped())

    async def _handle_connection(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        with suppress(OSError, asyncio.CancelledError):
            if not self._is_rejecting:
                upstream_reader, upstream_writer = await asyncio.open_connection(
                    "127.0.0.1", self._upstream_port
                )
                await asyncio.gather(
                    self._forward_data(reader, upstream_writer),
                    self._forward_data(upstream_reader, writer),
                )
        writer.close()

    async def _forward_data(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        # asyncio sets this only on sockets that it created.
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._writers.add(writer)
        try:
            while data := await reader.read(1 << 16):
                await self._forwarding_event.wait()
                writer.write(data)
                await writer.drain()
        finally:
            self._writers.discard(writer)
            writer.close()
