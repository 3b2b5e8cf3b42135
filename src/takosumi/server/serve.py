"""Running the HTTP server, the worker, or both, until a signal ends them."""

import errno
import gc
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

import uvicorn

from takosumi.base.errors import SetupError
from takosumi.base.retry import TRANSIENT
from takosumi.base.settings import Settings
from takosumi.server.compose import build_services
from takosumi.server.presence import Presence
from takosumi.server.worker import Worker
from takosumi.web.app import create_app

# Longer than a proxy's, which would send on a connection that we are closing. Caddy's is 120.
_KEEP_ALIVE = 130


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SetupError(
                f"Port {port} is already in use. Stop what listens there, or choose another --port."
            ) from None
        raise SetupError(
            f"Cannot listen on {host}:{port}: {error}. Check --host and --port."
        ) from None


class Server:
    def __init__(
        self,
        settings: Settings,
        listener: socket.socket | None,
        *,
        worker: bool,
        trial: bool = False,
    ) -> None:
        self._listener = listener
        self.local_url = address = None
        if listener:
            host, port = listener.getsockname()[:2]
            address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
            self.local_url = address.replace("//0.0.0.0:", "//127.0.0.1:").replace("[::]", "[::1]")
        self.services = build_services(
            settings, address, trial=trial, split=not (listener and worker), works=worker
        )
        self._worker = Worker(self.services) if worker else None
        self._presence = Presence(self.services, self.local_url or "worker")
        self._http: tuple[uvicorn.Server, threading.Thread] | None = None
        self._signalled, self._hurry = threading.Event(), threading.Event()

    def start(self) -> None:
        self._start()
        # What is loaded by now stays. A collection that walked it all would stall every request.
        gc.collect()
        gc.freeze()

    def _start(self) -> None:
        self._presence.start()
        if self._worker:
            self._worker.start()
        if self._listener:
            config = uvicorn.Config(
                create_app(self.services),
                log_config=None,
                access_log=False,
                server_header=False,
                forwarded_allow_ips=self.services.settings.trusted_proxies,
                timeout_keep_alive=_KEEP_ALIVE,
                timeout_graceful_shutdown=5,
            )
            http = uvicorn.Server(config)
            thread = threading.Thread(target=http.run, args=([self._listener],), daemon=True)
            thread.start()
            self._http = http, thread
            while thread.is_alive() and not http.started:
                time.sleep(0.01)

    def catch_signals(self) -> None:
        """The first drains. A second leaves at once."""

        def note(*_: object) -> None:
            (self._hurry if self._signalled.is_set() else self._signalled).set()

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, note)

    def wait(self) -> None:
        while not self._signalled.is_set():
            time.sleep(0.1)

    def stop(self, code: int = 0) -> NoReturn:
        # Requests are served through the drain, so that people can follow and cancel their Runs.
        if self._worker:
            self._worker.drain(self._hurry)
        self.services.database.pubsub.closed = True
        if self._http:
            self._http[0].should_exit = True
            self._http[1].join()
        with suppress(*TRANSIENT):
            self._presence.end()
            self.services.database.checkpoint()
        sys.stdout.flush()
        # Jobs still at work would hold up an ordinary exit. All are written to survive this one.
        os._exit(code)
