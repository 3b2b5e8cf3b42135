"""Small questions about a repository, answered within the request."""

import re

from takosumi.base.errors import Conflict, Invalid, NotFound, TooLarge
from takosumi.base.git_url import GitUrl
from takosumi.base.ids import digest
from takosumi.ledger import access, sources
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.sources import snapshots
from takosumi.ledger.tables.sources import SourceRow
from takosumi.runner.git.command import Remote
from takosumi.runner.git.mirror import list_refs
from takosumi.schemas.manifest import MANIFEST
from takosumi.schemas.sources import SnapshotFile, StableTag
from takosumi.workflows.services import Services
from takosumi.workflows.snapshot_reader import SnapshotReader

_LARGEST_FILE = 128 * 1024
_NUMBER = r"(0|[1-9][0-9]{0,19})"
_STABLE = re.compile(rf"refs/tags/(v?{_NUMBER}\.{_NUMBER}\.{_NUMBER})")


def stable_tag(s: Services, caller: Caller, workspace_id: str, address: str) -> StableTag:
    with s.database.read() as db:
        access.require(db, caller, Action.WRITE, workspace_id)
    guard = sources.guard_for(s.settings, caller.is_operator)
    url = GitUrl.parse(address)
    url.check(guard)
    _, refs = list_refs(Remote(url, guard), s.settings.scratch_dir)
    tags = list(filter(None, map(_STABLE.fullmatch, sorted(refs))))
    if not tags:
        raise Conflict(f"{address} has no release tag such as v1.2.3. Name a ref yourself.")
    highest = max(tags, key=lambda tag: tuple(map(int, tag.groups()[1:])))
    return StableTag(tag=highest[1], commit=refs[highest[0]])


def snapshot_file(
    s: Services, caller: Caller, source_id: str, snapshot_id: str, path: str
) -> SnapshotFile:
    with s.database.read() as db:
        source = access.load(db, caller, Action.READ, SourceRow, source_id)
        snapshot = snapshots.of_source(db, source, snapshot_id)
    with SnapshotReader(s, snapshot, snapshot.workspace_id) as reader:
        real = reader.tree.resolve(path) or path
        for name in (path, real):
            # Variable files are JSON too, and may hold secrets.
            if not name.endswith(".json") or name.endswith((MANIFEST, ".tfvars.json")):
                raise Invalid(
                    "path: must be a .json file, and not the manifest or a variable file."
                )
        if source.auth_connection_id or snapshot.is_private:
            raise Conflict("Files of a Source with credentials are not served. Read them in Git.")
        file = reader.source / real
        if real in reader.tree.obstacles or not file.is_file():
            raise NotFound(f"The snapshot has no file {path}.")
        if file.stat().st_size > _LARGEST_FILE:
            raise TooLarge(f"{path} is larger than 128 KiB.", code="resource_exhausted")
        content = file.read_bytes()
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Invalid(f"{path} is not UTF-8 text.") from None
    return SnapshotFile(
        source_snapshot_id=snapshot.id,
        path=path,
        text=text,
        digest=digest(content),
        size_bytes=len(content),
    )
