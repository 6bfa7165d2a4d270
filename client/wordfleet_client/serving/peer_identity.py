"""Looks up the uid of a loopback TCP connection's peer in the Linux kernel's socket tables."""

import errno
import socket
import struct
import sys
from contextlib import suppress
from pathlib import Path

Address = tuple[str, int]
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
# ESTABLISHED, then FIN_WAIT1 and FIN_WAIT2 for a client that has only shut down writing.
_CONNECTED_STATES = (1, 4, 5)
_IPV4_MAPPED_PREFIX = bytes(10) + b"\xff\xff"


def get_peer_uid(connection: socket.socket) -> int | None:
    """Return None if the uid is unknown, as it is once the client has closed its socket."""
    if sys.platform != "linux":
        return None
    with suppress(OSError):
        client_address, server_address = connection.getpeername(), connection.getsockname()
        with suppress(OSError):  # QEMU's user mode and some kernels have no sock_diag.
            return query_sock_diag(client_address, server_address)
        return search_proc_net(client_address, server_address)
    return None


def query_sock_diag(client_address: Address, server_address: Address) -> int | None:
    """Look up one socket in constant time, IPv4-mapped ones included. See sock_diag(7)."""
    request = struct.pack("=BBxxI", socket.AF_INET, socket.IPPROTO_TCP, 0xFFFFFFFF)
    request += struct.pack("!HH", client_address[1], server_address[1])
    request += struct.pack(
        "16s16s", socket.inet_aton(client_address[0]), socket.inet_aton(server_address[0])
    )
    request += struct.pack("=Iii", 0, -1, -1)  # Any interface, and no cookie.
    header = struct.pack("=IHHII", 16 + len(request), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as netlink:
        netlink.settimeout(1)
        netlink.sendto(header + request, (0, 0))
        response = netlink.recv(4096)
    if struct.unpack_from("=H", response, 4)[0] != _SOCK_DIAG_BY_FAMILY:
        # A missing socket and a missing tcp_diag module both give ENOENT.
        raise OSError(errno.ENOENT, "sock_diag returned no socket")
    state, uid, inode = struct.unpack_from("=xB62xII", response, 16)
    return _get_uid_if_connected(state, uid, inode)


def search_proc_net(client_address: Address, server_address: Address) -> int | None:
    for name, prefix in (("tcp", b""), ("tcp6", _IPV4_MAPPED_PREFIX)):
        address_pair = (
            f" {_format_address(client_address, prefix)} {_format_address(server_address, prefix)} "
        )
        with suppress(FileNotFoundError), Path("/proc/net", name).open() as table:
            for fields in (row.split() for row in table if address_pair in row):
                return _get_uid_if_connected(int(fields[3], 16), int(fields[7]), int(fields[9]))
    return None


def _get_uid_if_connected(state: int, uid: int, inode: int) -> int | None:
    """A closed or TIME_WAIT socket has inode 0, and reports uid 0 whoever opened it."""
    return uid if inode and state in _CONNECTED_STATES else None


def _format_address(address: Address, prefix: bytes) -> str:
    words = struct.iter_unpack("=I", prefix + socket.inet_aton(address[0]))
    return "".join(f"{word:08X}" for (word,) in words) + f":{address[1]:04X}"
