import re
from collections.abc import Iterable
from datetime import datetime
from itertools import chain, count
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from takosumi.schemas.common import Closed, Flag, Id, Name, Page, Printable, RelativePath, Wire
from takosumi.schemas.proposals import ManifestStatus

# What `git check-ref-format` refuses, and a leading dash, which git would read as an option.
_NOT_A_REF = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^[-/.]|/\.|[/.]$|\.lock(/|$)|^@$")


def _git_ref(text: str) -> str:
    if _NOT_A_REF.search(text) or len(text.encode()) > 256:
        raise ValueError("must be the name of a branch or tag, or a commit id")
    return text


def _signing_token(text: str) -> str:
    if not re.fullmatch(r"whsec_[A-Za-z0-9+/]{43}=", text := text.strip()):
        raise ValueError("must be a signing token from GitLab, which starts with whsec_")
    return text


GitRef = Annotated[str, Field(min_length=1, max_length=256), AfterValidator(_git_ref)]
GitUrl = Annotated[str, Field(min_length=1, max_length=2048), Printable]
SourceStatus = Literal["active", "disabled", "error"]
SyncIntent = Literal["observe", "manual_plan"]


def bare_url(url: str) -> str:
    """One spelling for a repository, with or without `.git`."""
    return url.rstrip("/").removesuffix(".git").rstrip("/")


def repository_name(url: str) -> str:
    """The folder that `git clone` would make."""
    name = re.split(r"[/:]", bare_url(url))[-1][:100]
    return name if name.strip(".") else "repository"


class Source(Wire):
    id: str
    workspace_id: str
    name: str
    url: str
    default_ref: str
    default_path: str
    auth_connection_id: str | None = None
    status: SourceStatus
    auto_sync: bool
    created_at: datetime
    updated_at: datetime


class SourceCreate(Wire):
    workspace_id: Id
    name: Name
    url: GitUrl
    default_ref: GitRef = "HEAD"
    default_path: RelativePath = "."
    auth_connection_id: Id | None = None
    auto_sync: Flag = False


def best_source(found: Iterable[Source], wanted: SourceCreate) -> Source | None:
    """One Source serves every ref of a repository's folder."""
    identity = bare_url(wanted.url), wanted.default_path, wanted.auth_connection_id
    same = [
        it
        for it in found
        if (bare_url(it.url), it.default_path, it.auth_connection_id) == identity
        and it.status != "disabled"
    ]
    return max(
        same,
        key=lambda it: (it.default_ref == wanted.default_ref, it.name == wanted.name),
        default=None,
    )


def free_name(found: Iterable[Source], wanted: SourceCreate) -> str:
    """So that commands can name the new Source."""
    taken, stem = {it.name for it in found}, wanted.name[:100]
    folder = [f"{stem}-{wanted.default_path.replace('/', '-')}"[:128]] * (
        wanted.default_path != "."
    )
    choices = chain([wanted.name], folder, (f"{stem}-{number}" for number in count(2)))
    return next(name for name in choices if name not in taken)


class SourcePatch(Closed):
    name: Name | None = None
    default_ref: GitRef | None = None
    default_path: RelativePath | None = None
    auth_connection_id: Id | None = Field(None, description="null removes the credential.")
    status: SourceStatus | None = None
    auto_sync: Flag | None = None


class SourceEnvelope(Wire):
    source: Source


class SourceCreated(SourceEnvelope):
    hook_secret: str | None = Field(None, description="Not shown to an app's token.")


class HookSecretRequest(Closed):
    signing_token: Annotated[str, AfterValidator(_signing_token)] | None = Field(
        None, repr=False, description="One that GitLab has made. Without it, a secret is made here."
    )


class SourcePage(Page):
    sources: list[Source]


class SyncRequest(Wire):
    intent: SyncIntent = "observe"
    expected_ref: GitRef | None = None
    capsule_id: Id | None = Field(None, description="Sync the ref and path that it follows.")
    ref: GitRef | None = Field(None, description="Sync this ref instead. No default changes.")
    trial: Literal[True] | None = Field(
        None, description="For a trial or a check's rules. No Capsule learns of the commit."
    )


class SourceSnapshot(Wire):
    id: str
    origin: Literal["git"] = "git"
    workspace_id: str
    source_id: str
    url: str
    ref: str
    resolved_commit: str
    commit_subject: str
    path: str
    archive_ref: str
    archive_digest: str
    archive_size_bytes: int
    repository_manifest: ManifestStatus
    fetched_by_run_id: str
    fetched_at: datetime
    files_removed: Literal[True] | None = None


class SnapshotPage(Page):
    snapshots: list[SourceSnapshot]


class SnapshotFile(Wire):
    source_snapshot_id: str
    path: str
    text: str
    digest: str
    size_bytes: int


class StableTagRequest(Wire):
    url: GitUrl


class StableTag(Wire):
    tag: str
    commit: str


class WebhookDelivery(Wire):
    accepted: Literal[True] = True
    run_id: str | None = None
    run_ids: list[str]
    pull_request_id: str | None = Field(None, description="Such an event starts no sync.")
