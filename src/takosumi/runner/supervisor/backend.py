"""OpenTofu's `http` state backend for one job, on loopback."""

import base64
import hashlib
import hmac
import os
import secrets
import shutil
import socket
import socketserver
import threading
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any
from weakref import WeakSet

from takosumi.base import files
from takosumi.runner.supervisor.folder import BackendAddress, JobFolder

_LARGEST_STATE = 2**31
_MOST_STRANGERS = 32
# Only the job itself can reach its own network. Being constant, it changes no file between Runs.
PRIVATE_ADDRESS = BackendAddress(60989, "0" * 48)


def environment(address: BackendAddress) -> dict[str, str]:
    """For a plan or a job of format 1, whose backend has no configuration of its own."""
    return {
        "TF_HTTP_ADDRESS": f"http://127.0.0.1:{address.port}/state",
        "TF_HTTP_USERNAME": "job",
        "TF_HTTP_PASSWORD": address.password,
    }


def free_address() -> BackendAddress:
    """For the worker's own network. Linux gives no port of this range to outgoing connections."""
    while True:
        port = 61000 + secrets.randbelow(4500)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return BackendAddress(port, secrets.token_hex(24))


class Backend(socketserver.ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 128

    def __init__(self, folder: JobFolder, writable: bool, address: BackendAddress) -> None:
        super().__init__(("127.0.0.1", address.port), _Handler)
        self.folder = folder
        self.writable = writable
        self.write_failed = False
        self._lock = threading.Lock()
        self._unsaved: bytes | None = None
        self._newest: deque[socket.socket] = deque()
        self.admitted: WeakSet[socket.socket] = WeakSet()
        self.authorization = b"Basic " + base64.b64encode(f"job:{address.password}".encode())
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def process_request(self, request: Any, client_address: Any) -> None:
        """On a shared network any Run can connect, and could use up our descriptors."""
        self._newest.append(request)
        if len(self._newest) > _MOST_STRANGERS:
            oldest = self._newest.popleft()
            if oldest not in self.admitted:
                with suppress(OSError):
                    oldest.shutdown(socket.SHUT_RDWR)
        super().process_request(request, client_address)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if request in self.admitted:  # or a stranger could fill the disk with tracebacks
            super().handle_error(request, client_address)

    def save(self, state: bytes | None = None) -> bool:
        """On a full disk the newest state waits in memory, and a later call writes it."""
        with self._lock:
            self._unsaved = state or self._unsaved
            try:
                if self._unsaved:
                    files.write_durably(self.folder.state_file, self._unsaved)
            except OSError:
                self.write_failed = True
                return False
            self._unsaved = None
            return True


class _Handler(BaseHTTPRequestHandler):
    server: Backend

    def do_GET(self) -> None:
        folder = self.server.folder
        path = folder.state_file if folder.state_file.exists() else folder.base_state_file
        if not self._authorized():
            return self._answer(401)
        if not path.exists():
            return self._answer(404)
        with path.open("rb") as state:
            self._answer(200, os.fstat(state.fileno()).st_size)
            return shutil.copyfileobj(state, self.wfile)

    def do_POST(self) -> None:
        if not self._authorized():
            return self._answer(401)
        if not self.server.writable:
            return self._answer(403)
        size = int(self.headers.get("Content-Length", "0"))
        state = self.rfile.read(size) if 0 < size < _LARGEST_STATE else b""
        checksum = base64.b64encode(hashlib.md5(state, usedforsecurity=False).digest()).decode()
        # A sender that was killed halfway must not replace a whole state with half of one.
        if not state or self.headers.get("Content-MD5") != checksum:
            return self._answer(400)
        return self._answer(200 if self.server.save(state) else 507)

    def _authorized(self) -> bool:
        given = self.headers.get("Authorization", "").encode()
        if matches := hmac.compare_digest(given, self.server.authorization):
            self.server.admitted.add(self.connection)
        return matches

    def _answer(self, status: int, size: int = 0) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(size))
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass
