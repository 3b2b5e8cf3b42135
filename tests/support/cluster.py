"""Servers and workers that share PostgreSQL and S3, and no folder."""

import base64
import itertools
import os
import select
import socket
import socketserver
import threading
import time
from contextlib import suppress

import httpx2
import sqlalchemy as sa

from takosumi.ledger.tables.nodes import NodeRow
from tests.support.api import Api
from tests.support.programs import eventually
from tests.support.server import Server


class Node(Server):
    def launch(self, *command):
        """Without waiting, so that several start together. It repeats its last command."""
        self.last = command or self.last
        self.starts = self.log.read_text().count("Takosumi is ") if self.log.exists() else 0
        self.spawn(*self.last)
        return self

    def is_up(self):
        assert self.process.poll() is None, self.log.read_text()
        return self.log.read_text().count("Takosumi is ") > self.starts


class _LoadBalancer(socketserver.ThreadingTCPServer):
    """Each connection goes to the next server."""

    daemon_threads = True

    def __init__(self, servers):
        super().__init__(("127.0.0.1", 0), None)
        self.servers, self.count = servers, itertools.count()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, client, _):
        port = self.servers[next(self.count) % len(self.servers)].port
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as server:
            other = {client: server, server: client}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (end := select.select(other, [], [])[0][0]).recv(1 << 16):
                other[end].sendall(data)


class Cluster:
    def __init__(self, folder, mirror, postgres, s3, profiles=None, **settings):
        self.folder, self.mirror, self.s3, self.nodes = folder, mirror, s3, []
        self.world = folder / "world"  # stands for the cloud: modules may write here
        self.world.mkdir(parents=True)
        self.profiles = {
            name: {"writable_paths": [str(self.world)]} | profile
            for name, profile in ({"opentofu-default": {}} | (profiles or {})).items()
        }
        self.servers = []
        self.front = _LoadBalancer(self.servers)
        self.url = f"http://127.0.0.1:{self.front.server_address[1]}"
        self.settings = {
            "database_url": postgres.new_database(),
            "storage_url": s3.new_url(),
            "master_key": base64.b64encode(os.urandom(32)).decode(),
            "public_url": self.url,
        } | settings

    def node(self, **settings):
        folder, config = self.folder / f"node-{len(self.nodes)}", {"runner_profiles": self.profiles}
        self.nodes.append(
            Node(folder, self.mirror, config, self.s3.env, **self.settings | settings)
        )
        self.nodes[-1].launcher = None
        return self.nodes[-1]

    def server(self):
        self.servers.append(node := self.node())
        return node.launch("serve", "--no-worker", "--port", str(node.port))

    def worker(self, **settings):
        return self.node(**settings).launch("worker")

    def ready(self, *nodes):
        for node in nodes:
            eventually(node.is_up, node.log)
        return nodes

    def rows(self, table):
        with self.servers[0].database.read() as db:
            return db.all(sa.select(table))

    def give_up(self, worker):
        """Until the others have taken over from a dead or frozen worker."""

        def is_forgotten():
            worker.expire_lease()  # each time, since a renewal may have been on its way
            worker.end_patience()
            return worker.id not in {node.id for node in self.rows(NodeRow)}

        eventually(is_forgotten, "a takeover", 300)

    def api(self):
        return Balanced(self.servers, self.servers[0].api().token).new_workspace()

    def close(self):
        self.front.shutdown()
        self.front.server_close()
        for node in self.nodes:
            node.close()


class Balanced(Api):
    """Each request goes to the next server, and is repeated while storage is away."""

    def __init__(self, servers, token):
        super().__init__(servers[0].url, token)
        self.urls, self.count, self.stopped = [server.url for server in servers], 0, False

    def request(self, method, route, body=None, **options):
        while not self.stopped:
            self.count += 1
            url = f"{self.urls[self.count % len(self.urls)]}/api/v1{route}"
            try:
                if (
                    answer := self.http.request(method, url, json=body, **options)
                ).status_code != 503:
                    return answer
            except httpx2.TransportError:
                pass
            time.sleep(0.3)
        raise AssertionError("The test has ended")
