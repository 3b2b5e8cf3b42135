import itertools
import socket
import threading
import time
from contextlib import suppress

import pytest

from takosumi.base import fetch
from takosumi.base.network import Guard
from tests.support.receivers import http_receiver

OPERATOR = Guard(operator=True)


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\n\r\n"])
def test_a_peer_that_trickles_its_headers_or_its_body_is_left(start):
    def trickle():
        with suppress(OSError), listener.accept()[0] as peer:
            for part in itertools.chain([start], itertools.repeat(b"x")):
                peer.sendall(part)
                time.sleep(0.02)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=trickle, daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"

        with pytest.raises(OSError, match="timed out"):
            fetch.send(OPERATOR, "GET", url, limit=10**6, seconds=0.2)


def test_a_proxy_is_given_the_name_unless_no_proxy_names_the_host(monkeypatch):
    with http_receiver() as proxy, http_receiver() as host:
        url = f"http://localhost:{host.server_port}/page"
        monkeypatch.setenv("http_proxy", proxy.host)
        for exempt in ("elsewhere.test", "localhost"):
            monkeypatch.setenv("no_proxy", exempt)
            answer = fetch.send(OPERATOR, "GET", url, limit=3, seconds=60)

    assert [item.path for item in proxy.received] == [url]
    assert [item.path for item in host.received] == ["/page"] and answer.body == b"/pa"


def test_a_name_that_only_the_proxy_resolves_is_asked_of_it(monkeypatch):
    resolve = socket.getaddrinfo

    def only_loopback(host, *rest, **more):
        if host in ("forge.example.test", b"forge.example.test"):
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        return resolve(host, *rest, **more)

    def refuse():
        with listener.accept()[0] as peer:
            asked.append(peer.recv(4096).partition(b" HTTP")[0])
            peer.sendall(b"HTTP/1.1 403 Forbidden\r\n\r\n")

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        asked = []
        threading.Thread(target=refuse, daemon=True).start()
        monkeypatch.setenv("https_proxy", f"127.0.0.1:{listener.getsockname()[1]}")
        with pytest.raises(OSError, match="403"):
            fetch.send(Guard(), "GET", "https://forge.example.test/", limit=1, seconds=60)

    assert asked == [b"CONNECT forge.example.test:443"]
