"""Immutable objects in a folder or S3: compressed, encrypted and streamed."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import obstore
import zstandard
from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from takosumi.base import files
from takosumi.base.errors import SetupError, Unavailable
from takosumi.base.ids import new_id
from takosumi.base.settings import MiB, Settings
from takosumi.base.vault import Vault
from takosumi.schemas import codec

if TYPE_CHECKING:
    from obstore.store import ObjectStore

_FORMS = "TAKOSUMI_STORAGE_URL must be file:///FOLDER or s3://BUCKET/PREFIX"


def open_store(settings: Settings) -> "ObjectStore":
    if settings.storage_url is None:
        return LocalStore(settings.data_dir / "blobs", mkdir=True)
    url = settings.storage_url.get_secret_value()
    try:
        if url.startswith("s3:"):
            return _s3(url)
        if url.startswith("file:"):
            return LocalStore.from_url(url, mkdir=True)
    except (BaseError, ValueError) as error:
        raise SetupError(f"{_FORMS}: {_brief(error)}") from None
    raise SetupError(f"{_FORMS}.")  # obstore knows more, such as memory://, which forgets


def _s3(url: str) -> S3Store:
    endpoint = os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT", "")
    return S3Store.from_url(
        url,
        disable_bulk_delete=True,  # not every S3 server has it
        # By default a whole download must end within 30 seconds, however large it is.
        client_options={
            "timeout": "6h",
            "read_timeout": "60s",
            "allow_http": endpoint.startswith("http://"),
        },
        # Briefly: a request must be answered, and a job tries again by itself.
        retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=20)},
    )


def _brief(error: Exception) -> str:
    return str(error).partition("\n")[0]


@contextmanager
def reachable() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        raise Unavailable(f"Blob storage failed: {_brief(error)}") from error


def put_durably(store: "ObjectStore", ref: str, source: IO[bytes]) -> None:
    with reachable():
        obstore.put(store, ref, source)
        if isinstance(store, LocalStore) and store.prefix:
            # A row is about to point here, so the file must survive a power cut too.
            for part in (Path(ref), *Path(ref).parents):
                files.sync(store.prefix / part)


def blob_refs(store: "ObjectStore") -> Iterator[str]:
    """The bucket may hold other people's files too."""
    with reachable():
        listed = (item["path"] for batch in obstore.list(store) for item in batch)
        yield from (ref for ref in listed if "/blob_" in ref)


def get_chunks(store: "ObjectStore", ref: str) -> Iterator[bytes]:
    with reachable():
        yield from map(bytes, obstore.get(store, ref).stream(min_chunk_size=MiB))


class _ChunkReader(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


class Blobs:
    def __init__(self, store: "ObjectStore", vault: Vault, spool: Path) -> None:
        self.store = store
        self._vault = vault
        self._spool = spool

    def put(self, kind: str, source: bytes | Path) -> str:
        """Store new content and return its ref."""
        ref = f"{kind}/{new_id('blob')}"
        with (
            io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as plain,
            tempfile.SpooledTemporaryFile(16 * MiB, dir=str(self._spool)) as sealed,
        ):
            compressed = zstandard.ZstdCompressor(level=1).read_to_iter(plain)
            for chunk in self._vault.encrypt(compressed, ref):
                sealed.write(chunk)
            sealed.seek(0)
            put_durably(self.store, ref, sealed)
        return ref

    def has(self, ref: str) -> bool:
        with reachable(), suppress(FileNotFoundError):
            obstore.head(self.store, ref)
            return True
        return False

    def open(self, ref: str) -> IO[bytes]:
        compressed = _ChunkReader(self._vault.decrypt(get_chunks(self.store, ref), ref))
        return zstandard.ZstdDecompressor().stream_reader(io.BufferedReader(compressed))

    def read(self, ref: str) -> bytes:
        with self.open(ref) as stream:
            return stream.read()

    def save(self, ref: str, target: Path) -> None:
        with self.open(ref) as stream, target.open("wb") as file:
            shutil.copyfileobj(stream, file)

    def read_json(self, ref: str) -> Any:
        return codec.loads(self.read(ref))

    def delete(self, ref: str) -> None:
        with reachable(), suppress(FileNotFoundError):
            obstore.delete(self.store, ref)
