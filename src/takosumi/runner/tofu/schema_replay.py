"""Sparing `tofu show` the start of a large provider, which it needs only for its schema.

While the plan is made, the provider is asked for its schema, with the same environment. `tofu show`
is then served that answer, without the resource types that the Run does not mention. Nothing is
kept between Runs, since a schema can depend on the environment. Planning and applying never use it.
"""

import asyncio
import os
import re
import socket
import stat
from collections.abc import Iterator
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from threading import Thread
from typing import Any

import structlog
from grpclib import GRPCError, Status
from grpclib.client import Channel, UnaryUnaryMethod
from grpclib.const import Cardinality, Handler
from grpclib.encoding.base import CodecBase
from grpclib.server import Server, Stream

from takosumi.base import files
from takosumi.runner.sandbox import Sandbox
from takosumi.runner.supervisor import process
from takosumi.schemas import codec

log = structlog.get_logger()
MOUNT = "schemas"
_HANDSHAKE = {
    "TF_PLUGIN_MAGIC_COOKIE": "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
    "PLUGIN_PROTOCOL_VERSIONS": "6,5",
}
_LISTENING = re.compile(rb"1\|([56])\|unix\|/tmp/(\w+)\|grpc\b")
_GET_SCHEMA = {5: "/tfplugin5.Provider/GetSchema", 6: "/tfplugin6.Provider/GetProviderSchema"}
_BY_TYPE = (2, 3, 8)  # the answer's maps of resources, data sources and ephemeral resources


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[at : at + 10]):
        value |= (byte & 127) << 7 * count
        if byte < 128:
            return value, at + count + 1
    raise ValueError("a number does not end")


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview, memoryview]]:
    """Each field's number, its content, and all of its bytes. All must be messages or text."""
    at = 0
    while at < len(message):
        tag, start = _varint(message, at)
        size, start = _varint(message, start)
        if tag & 7 != 2 or start + size > len(message):
            raise ValueError("a field is not a whole message")
        yield tag >> 3, message[start : start + size], message[at : start + size]
        at = start + size


def narrowed(schema: bytes, words: set[bytes]) -> bytes:
    """Whole types are left out, and all else stays byte for byte, known to us or not."""

    def is_named(entry: memoryview) -> bool:
        return any(number == 1 and bytes(key) in words for number, key, _ in _fields(entry))

    found = _fields(memoryview(schema))
    return b"".join(
        raw for number, entry, raw in found if number not in _BY_TYPE or is_named(entry)
    )


class _Bytes(CodecBase):
    __content_subtype__ = "proto"

    def encode(self, message: bytes, message_type: Any) -> bytes:
        return message

    def decode(self, data: bytes, message_type: Any) -> bytes:
        return data


@dataclass(frozen=True)
class _Recorded:
    answers: dict[str, bytes]  # by method

    def __mapping__(self) -> dict[str, Handler]:
        async def send(answer: bytes, stream: Stream[bytes, bytes]) -> None:
            await stream.recv_message()
            await stream.send_message(answer)

        unary = Cardinality.UNARY_UNARY
        return {
            name: Handler(partial(send, answer), unary, bytes, bytes)
            for name, answer in self.answers.items()
        }


@contextmanager
def _short_path(path: Path) -> Iterator[str]:
    """A socket's address has about a hundred bytes. This one also follows no link at its end."""
    held = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        if stat.S_ISLNK(os.fstat(held).st_mode):
            raise ValueError("its socket is a link")
        yield f"/proc/self/fd/{held}"
    finally:
        os.close(held)


async def _ask(address: str, protocol: int, words: set[bytes]) -> _Recorded:
    name, found = _GET_SCHEMA[protocol], {}
    async with Channel(path=address, codec=_Bytes()) as channel:
        found[name] = narrowed(await UnaryUnaryMethod(channel, name, bytes, bytes)(b""), words)
        name = f"/tfplugin{protocol}.Provider/GetResourceIdentitySchemas"
        try:
            found[name] = await UnaryUnaryMethod(channel, name, bytes, bytes)(b"")
        except GRPCError as error:
            if error.status is not Status.UNIMPLEMENTED:
                raise
    return _Recorded(found)


class SchemaReplay:
    """Serves within its `with` block. `environment_file` appears once it has something to serve."""

    def __init__(
        self,
        box: Sandbox,
        folder: Path,
        programs: dict[str, Path],
        env: dict[str, str],
        words: set[bytes],
    ) -> None:
        """`programs` are by provider. `words` must hold every type that the plan can name."""
        self._box, self._folder, self._programs = box, folder, programs
        self._env, self._words = env, words
        self.sockets, self.environment_file = folder / "sockets", folder / "environment.json"

    def __enter__(self) -> "SchemaReplay":
        self.sockets.mkdir(parents=True)
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._serve())
        self._thread = Thread(target=self._run, name="schemas", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join()
        self._loop.close()

    def _run(self) -> None:
        with suppress(asyncio.CancelledError):
            self._loop.run_until_complete(self._task)

    async def _serve(self) -> None:
        reattach = {}
        async with AsyncExitStack() as serving:
            for number, (source, program) in enumerate(self._programs.items()):
                try:
                    protocol, answers = await self._record(program, self._folder / str(number))
                    await serving.enter_async_context(await self._server(answers, str(number)))
                    at = str(self._box.inside(self.sockets, MOUNT) / str(number))
                    # With `Test`, OpenTofu does not end the process that `Pid` names.
                    reattach[source] = {
                        "Protocol": "grpc",
                        "ProtocolVersion": protocol,
                        "Addr": {"Network": "unix", "String": at},
                        "Pid": 1,
                        "Test": True,
                    }
                    env = {"TF_REATTACH_PROVIDERS": codec.dumps(reattach).decode()}
                    files.write_durably(self.environment_file, codec.dumps(env))
                except Exception as error:  # then `tofu show` starts the provider itself
                    log.info("No schema was recorded", provider=source, error=type(error).__name__)
            await asyncio.Future()

    async def _server(self, answers: _Recorded, name: str) -> Server:
        server, listener = Server([answers], codec=_Bytes()), socket.socket(socket.AF_UNIX)
        with _short_path(self.sockets) as folder:
            listener.bind(f"{folder}/{name}")
        await server.start(sock=listener)
        return server

    async def _record(self, program: Path, folder: Path) -> tuple[int, _Recorded]:
        box, work, said = self._box, folder / "work", folder / "said"
        work.mkdir(parents=True)
        argv = [str(box.inside(program.parent, "provider") / program.name)]
        command = box.command(
            work, argv, env=self._env | _HANDSHAKE, read_only={"provider": program.parent}
        )
        command = replace(command, bubblewrap=[*command.bubblewrap, "--die-with-parent"])
        with ExitStack() as opened:
            output = opened.enter_context(said.open("w+b"))
            nowhere = opened.enter_context(Path(os.devnull).open("wb"))
            child = process.spawn(
                process.expendable(command), output, nowhere, folder / "process.json"
            )
            opened.callback(process.end, child, folder / "process.json")
            while b"\n" not in (line := os.pread(output.fileno(), 4096, 0)):
                if child.poll() is not None:
                    break
                await asyncio.sleep(0.02)
            if (listening := _LISTENING.match(line)) is None:
                raise ValueError("it named no socket")
            # The folder is a mount point in the sandbox, so only the socket could be a link.
            address = opened.enter_context(_short_path(work / "tmp" / listening[2].decode()))
            return int(listening[1]), await _ask(address, int(listening[1]), self._words)
