"""The guard on every address that the server contacts for a user."""

import ipaddress
import os
import socket
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path

from takosumi.base.errors import Invalid

# Cloud metadata services that do not sit on a link-local address.
_METADATA = {
    ipaddress.ip_address(text)
    for text in ("fd00:ec2::254", "fd20:ce::254", "100.100.100.200", "168.63.129.16", "192.0.0.192")
}
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# The same as ranges, for routes.
METADATA_RANGES = [
    "169.254.0.0/16",
    "64:ff9b::a9fe:0/112",
    "fe80::/10",
    *sorted(map(str, _METADATA)),
]


class BlockedAddress(Invalid):
    def __init__(self, host: str, why: str) -> None:
        super().__init__(f"{host} {why}")
        self.why = why  # for callers to whom the host is a secret


def _address(text: str) -> IPv4Address | IPv6Address:
    address = ipaddress.ip_address(text.partition("%")[0])
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(int(address) & 0xFFFFFFFF)
    return address.ipv4_mapped or address.sixtofour or address


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    site_local = isinstance(address, IPv6Address) and address.is_site_local
    return address.is_global and not address.is_reserved and not site_local


def is_loopback(host: str) -> bool:
    try:
        return _address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


@dataclass(frozen=True)
class Guard:
    allowed_hosts: tuple[str, ...] = ()
    operator: bool = False
    closed_folder: str | None = None  # no file:// URL may lead into it, but for `open_folder`
    open_folder: str | None = None

    def check_path(self, path: str) -> None:
        real = Path(os.path.realpath(path))
        is_open = self.open_folder and real.is_relative_to(self.open_folder)
        is_closed = self.closed_folder and real.is_relative_to(self.closed_folder) and not is_open
        # git would find its own folders and descriptors there, and not ours.
        is_relative_to_git = any(
            str(step) in ("/proc", "/dev/fd") for step in map(os.path.realpath, Path(path).parents)
        )
        if is_closed or is_relative_to_git:
            raise Invalid(
                "That path lies in the server's data folder or in /proc, and cannot be synced."
            )

    def trusts(self, host: str, port: int | None = None) -> bool:
        listed = {entry.lower().replace("[", "").replace("]", "") for entry in self.allowed_hosts}
        return self.operator or bool({host, f"{host}:{port}"} & listed)

    def check_name(self, host: str, port: int | None = None) -> None:
        """What can be told without a DNS look-up."""
        name = host.rstrip(".")
        self.check_addresses(host, port, ["127.0.0.1"] if is_loopback(name) else [])
        self.check_addresses(host, port, _look_up(name, socket.AI_NUMERICHOST))

    def resolve(self, host: str, port: int | None = None) -> list[str]:
        """The checked addresses to connect to, IPv4 first. Empty if the name is unknown."""
        self.check_name(host, port)
        addresses = _look_up(host, 0)
        self.check_addresses(host, port, addresses)
        return sorted(addresses, key=lambda address: ":" in address)

    def check_addresses(self, host: str, port: int | None, addresses: list[str]) -> None:
        for address in map(_address, addresses):
            if address.is_link_local or address.is_multicast or address in _METADATA:
                raise BlockedAddress(
                    host, "is a link-local or metadata address, which is never called."
                )
            if not _is_public(address) and not self.trusts(host, port):
                raise BlockedAddress(
                    host,
                    "is a loopback or private address. "
                    "Ask an operator to add it to TAKOSUMI_GIT_ALLOWED_HOSTS.",
                )


def _look_up(host: str, flags: int) -> list[str]:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM, flags=flags)
    except (socket.gaierror, UnicodeError):
        return []
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))
