"""What `ip` would do for us. Not every worker has it, and starting it would drop our rights."""

import os
import socket
import struct
from collections.abc import Iterator
from ipaddress import IPv4Network, IPv6Network, ip_address

Range = IPv4Network | IPv6Network
LOCAL, UNREACHABLE = 2, 7  # kinds of route
MAIN_TABLE = 254
_HEADER = struct.Struct("IHHII")
_ERROR, _DONE = 2, 3
_NEW_LINK, _GET_ADDRESSES, _NEW_ROUTE, _NEW_RULE = 16, 22, 24, 32
_CHANGE, _CREATE, _DUMP = 0x005, 0x405, 0x301


def _attribute(kind: int, value: bytes) -> bytes:
    return struct.pack("HH", len(value) + 4, kind) + value + bytes(-len(value) % 4)


def _attributes(data: bytes) -> dict[int, bytes]:
    found = {}
    while data:
        size, kind = struct.unpack_from("HH", data)
        found[kind], data = data[4:size], data[size + -size % 4 :]
    return found


def _ask(kind: int, flags: int, body: bytes) -> Iterator[bytes]:
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.send(_HEADER.pack(_HEADER.size + len(body), kind, flags, 1, 0) + body)
        while data := kernel.recv(1 << 16):
            while data:
                size, answer, *_ = _HEADER.unpack_from(data)
                payload, data = data[_HEADER.size : size], data[size + -size % 4 :]
                if answer not in (_ERROR, _DONE):
                    yield payload
                elif number := -struct.unpack_from("i", payload)[0]:
                    raise OSError(number, os.strerror(number))
                else:
                    return


def _family(version: int) -> int:
    return socket.AF_INET if version == 4 else socket.AF_INET6


def own_addresses() -> list[str]:
    found = (_attributes(payload[8:]) for payload in _ask(_GET_ADDRESSES, _DUMP, bytes(8)))
    # On a point-to-point link the first attribute is the peer's, and the second our own.
    packed = (item.get(2) or item.get(1) or b"" for item in found)
    return [str(ip_address(address)) for address in packed if len(address) in (4, 16)]


def bring_up(device: str) -> None:
    list(_ask(_NEW_LINK, _CHANGE, struct.pack("BxHiII", 0, 0, socket.if_nametoindex(device), 1, 1)))


def add_route(kind: int, to: Range, table: int, device: str | None = None) -> None:
    scope = 254 if kind == LOCAL else 0
    body = struct.pack("8BI", _family(to.version), to.prefixlen, 0, 0, table, 3, scope, kind, 0)
    body += _attribute(1, to.network_address.packed)
    body += _attribute(4, struct.pack("I", socket.if_nametoindex(device))) if device else b""
    body += _attribute(6, struct.pack("I", 1)) if to.version == 6 else b""  # before pasta's own
    list(_ask(_NEW_ROUTE, _CREATE, body))


def add_rule(version: int, device: str, table: int) -> None:
    """Sockets that are bound to the device look in that table first."""
    body = struct.pack("8BI", _family(version), 0, 0, 0, table, 0, 0, 1, 0)
    list(_ask(_NEW_RULE, _CREATE, body + _attribute(17, device.encode() + b"\0")))
