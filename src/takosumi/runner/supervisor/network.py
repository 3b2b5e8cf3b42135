"""A job's own network. The supervisor moves into it, and pasta leads out of it.

The sandbox's user namespace lies below ours, so its code cannot change these routes.
"""

import ctypes
import os
import re
import subprocess
from dataclasses import dataclass
from ipaddress import collapse_addresses, ip_address, ip_network
from pathlib import Path
from typing import Any

from takosumi.runner.supervisor import netlink

_NEW_USER_AND_NETWORK = 0x10000000 | 0x40000000
_DEVICE, _BOUND_TABLE = "run0", 100
# Addresses that lead nowhere else: RFC 7335's, and a unique local one.
_ADDRESS, _GATEWAY, _RESOLVER = "192.0.0.2", "192.0.0.1", "192.0.0.3"
_ADDRESS6, _GATEWAY6, _RESOLVER6 = "fd74:616b:6f00::2", "fe80::1", "fd74:616b:6f00::3"
_NAMESERVER = re.compile(r"^\s*nameserver\s+([0-9a-fA-F.:]+).*$", re.MULTILINE)


@dataclass(frozen=True)
class Network:
    pasta: str
    denied: list[str]  # ranges
    loopback_ports: list[int] | None  # None leaves the whole worker within reach


class OwnNetwork:
    """Make it before any thread is started. pasta ends once `holder` is closed by all."""

    def __init__(self, wanted: Network, resolver_file: Path) -> None:
        own = [] if wanted.loopback_ports is None else netlink.own_addresses()
        ranges = [ip_network(text, strict=False) for text in (*wanted.denied, *own)]
        self._has_ipv6, self._leads_out = _ipv6()
        self._denied = [
            r for r in ranges if not r.is_loopback and (r.version == 4 or self._has_ipv6)
        ]
        self._denied += [ip_network("::/0")] if self._has_ipv6 and not self._leads_out else []
        self.resolver_file: Path | None = None
        options = [*self._addresses(), *_ports(wanted.loopback_ports), *self._dns(resolver_file)]
        # It is started now, to stay outside, and is told later whom to attach to.
        self._pasta = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r pid && exec "$@" "$pid"', "sh", wanted.pasta, *options],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=(log := os.memfd_create("pasta")),
            env={},
        )
        self._log = log
        _unshare()
        netlink.bring_up("lo")
        waiting, self.holder = os.pipe()
        quiet: dict[str, Any] = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        self._anchor = subprocess.Popen(
            ["/bin/sh", "-c", "while read -r _; do :; done"], stdin=waiting, **quiet
        )
        os.close(waiting)

    def connect(self) -> None:
        self._pasta.communicate(f"{self._anchor.pid}\n".encode())
        if self._pasta.returncode:
            said = os.pread(self._log, 4000, 0).decode(errors="replace").splitlines()
            raise OSError(f"pasta: {' '.join(line for line in said if 'AVX2' not in line)}")
        for version in (4, 6) if self._has_ipv6 else (4,):
            # A socket that is bound to the device ignores `unreachable`, but not `local`.
            netlink.add_rule(version, _DEVICE, _BOUND_TABLE)
            ranges: list[Any] = [denied for denied in self._denied if denied.version == version]
            for denied in collapse_addresses(ranges):
                netlink.add_route(netlink.UNREACHABLE, denied, netlink.MAIN_TABLE)
                netlink.add_route(netlink.LOCAL, denied, _BOUND_TABLE, _DEVICE)

    def _addresses(self) -> list[str]:
        """Our own: the worker's routes would be copied with its addresses, and could beat ours."""
        options = [
            "--quiet",
            "--config-net",
            "--no-map-gw",
            "--runas",
            f"{os.getuid()}:{os.getgid()}",
        ]
        options += ["-I", _DEVICE, "-a", _ADDRESS, "-n", "29", "-g", _GATEWAY, "--no-dhcp"]
        # Without a way out it still carries the worker's ::1, but must be told of a device.
        options += ["--outbound-if6", "lo"] if self._has_ipv6 and not self._leads_out else []
        return options + (
            ["-a", _ADDRESS6, "-g", _GATEWAY6, "--no-ra"] if self._has_ipv6 else ["-4"]
        )

    def _dns(self, target: Path) -> list[str]:
        """A resolver out of reach, such as 127.0.0.53 or a cloud's, is asked through pasta."""
        source = Path("/etc/resolv.conf")
        text = source.read_text(errors="replace") if source.exists() else ""
        servers = [ip_address(found) for found in _NAMESERVER.findall(text) or ["127.0.0.1"]]
        hidden = [s for s in servers if s.is_loopback or any(s in r for r in self._denied)]
        usable = [server for server in hidden if server.version == 4 or self._leads_out]
        if not usable:
            return []
        stand_in = _RESOLVER if usable[0].version == 4 else _RESOLVER6
        kept = [
            stand_in if s == usable[0] else s for s in servers if s == usable[0] or s not in hidden
        ]
        target.write_text("".join(f"nameserver {s}\n" for s in kept) + _NAMESERVER.sub("", text))
        self.resolver_file = target
        return ["--dns-forward", stand_in, "--dns-host", str(usable[0])]


def _ports(ports: list[int] | None) -> list[str]:
    outward = "auto" if ports is None else ",".join(map(str, sorted(set(ports)))) or "none"
    return ["-t", "none", "-u", "none", "-T", outward, "-U", outward]


def _ipv6() -> tuple[bool, bool]:
    """Whether the worker has it at all, and whether it has a default route."""
    table = Path("/proc/net/ipv6_route")
    routes = list(map(str.split, table.read_text().splitlines() if table.exists() else []))
    has_loopback = any(route[:2] == ["1".zfill(32), "80"] for route in routes)
    leads_out = any(route[1] == "00" and route[-1] != "lo" for route in routes)
    return has_loopback or leads_out, leads_out


def _unshare() -> None:
    user, group = os.getuid(), os.getgid()
    if ctypes.CDLL(None, use_errno=True).unshare(_NEW_USER_AND_NETWORK):  # os.unshare needs 3.12
        raise OSError(f"a network namespace cannot be made: {os.strerror(ctypes.get_errno())}")
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
