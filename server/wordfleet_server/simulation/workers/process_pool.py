"""Workers on this machine: a process for each core."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection

from wordfleet.cpu import count_usable_cores
from wordfleet.processes import run_child_module
from wordfleet_server.simulation.workers.worker import InProcessWorker, Worker, WorkerLostError

_OUT_OF_MEMORY_RESPONSE = b""


class _SubprocessWorker:
    def __init__(self, stack: ExitStack) -> None:
        parent_socket, child_socket = socket.socketpair()
        with child_socket:
            stack.enter_context(run_child_module(__name__, stdin=child_socket.fileno()))
        self._connection = Connection(parent_socket.detach())

    def handle_request(self, request: bytes) -> bytes:
        try:
            self._connection.send_bytes(request)
            response = self._connection.recv_bytes()
        except (EOFError, OSError) as error:
            raise WorkerLostError from error
        if response == _OUT_OF_MEMORY_RESPONSE:
            raise MemoryError
        return response


@contextmanager
def start_local_workers() -> Iterator[list[Worker]]:
    with ExitStack() as stack:
        yield [_SubprocessWorker(stack) for _ in range(count_usable_cores())]


if __name__ == "__main__":
    connection, worker = Connection(0), InProcessWorker()
    with suppress(EOFError, ConnectionError):  # The connection closes when the driver exits.
        while True:
            try:
                connection.send_bytes(worker.handle_request(connection.recv_bytes()))
            except MemoryError:
                connection.send_bytes(_OUT_OF_MEMORY_RESPONSE)
