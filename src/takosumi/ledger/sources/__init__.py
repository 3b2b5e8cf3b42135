"""Sources: the Git repositories that a Workspace deploys from."""

from datetime import datetime

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Invalid, NotFound
from takosumi.base.git_url import GitUrl
from takosumi.base.ids import new_id, new_secret, now
from takosumi.base.network import Guard
from takosumi.base.paging import Window, page
from takosumi.base.settings import Settings
from takosumi.base.vault import Vault
from takosumi.ledger import access, activity
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.capsules import CapsuleRow, DraftRow
from takosumi.ledger.tables.connections import ConnectionRow
from takosumi.ledger.tables.pull_requests import ForgeLinkRow
from takosumi.ledger.tables.sources import DeliveryRow, ScanRow, SnapshotRow, SourceRow
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.schemas.selection import full_name
from takosumi.schemas.sources import (
    Source,
    SourceCreate,
    SourceCreated,
    SourcePage,
    SourcePatch,
    best_source,
    free_name,
)

PRESENT = SourceRow.removed_at.is_(None)
_CREDENTIAL_KINDS = {
    "https": "source_git_https_token",
    "http": "source_git_https_token",
    "ssh": "source_git_ssh_key",
}


def guard_for(settings: Settings, by_operator: bool) -> Guard:
    """Who chose an address decides how far it is trusted."""
    folders = str(settings.data_dir), str(settings.demo_dir)
    return Guard(tuple(settings.git_allowed_hosts), by_operator, *folders)


def require_present(source: SourceRow) -> None:
    if source.removed_at:
        raise NotFound(f'The Source "{source.name}" was removed.')


def require_enabled(source: SourceRow) -> None:
    require_present(source)
    if source.status == "disabled":
        raise Conflict(
            f'The Source "{source.name}" is disabled. Enable it first.', reason="source_disabled"
        )


def _check_credential(db: Session, workspace_id: str, url: GitUrl, connection_id: str) -> None:
    connection = access.load_within(db, workspace_id, ConnectionRow, connection_id)
    named = f'The Connection "{connection.display_name or connection.id}"'
    if connection.kind is None or connection.kind != _CREDENTIAL_KINDS.get(url.scheme):
        raise Invalid(
            f"{named} cannot sign in to a {url.scheme} URL. "
            "https needs a Git token, and ssh a Git key."
        )
    settings = connection.scope_hints.provider_settings if connection.scope_hints else None
    home = (settings or {}).get("repositoryUrl")
    if home and (GitUrl.parse(home).host, GitUrl.parse(home).port) != (url.host, url.port):
        raise Invalid(f"{named} is for {home}, and is not sent to {url.host}.")


def create(
    db: Session, caller: Caller, settings: Settings, vault: Vault, request: SourceCreate
) -> SourceCreated:
    access.require(db, caller, Action.WRITE, request.workspace_id)
    url = GitUrl.parse(request.url)
    url.check(guard_for(settings, caller.is_operator))
    if request.auth_connection_id:
        _check_credential(db, request.workspace_id, url, request.auth_connection_id)
    source_id, secret = new_id("src"), new_secret("whk")
    source = db.insert(
        SourceRow,
        id=source_id,
        status="active",
        created_by=caller.account_id,
        by_operator=caller.is_operator,
        sealed_hook_secret=vault.seal(secret, source_id),
        workspace_id=request.workspace_id,
        name=request.name,
        url=request.url,
        default_ref=request.default_ref,
        default_path=request.default_path,
        auth_connection_id=request.auth_connection_id,
        auto_sync=request.auto_sync,
    )
    activity.record(db, caller.account_id, "source.created", source)
    return SourceCreated(source=Source.of(source), hook_secret=None if caller.oauth else secret)


def _all(db: Session, workspace_id: str) -> list[Source]:
    query = sa.select(SourceRow).where(SourceRow.workspace_id == workspace_id, PRESENT)
    return [Source.of(row) for row in db.all(query.order_by(SourceRow.id))]


def reuse_or_create(
    db: Session, caller: Caller, settings: Settings, vault: Vault, request: SourceCreate
) -> SourceRow:
    access.require(db, caller, Action.WRITE, request.workspace_id)
    db.get(WorkspaceRow, request.workspace_id, lock=True)
    found = _all(db, request.workspace_id)
    if (source := best_source(found, request)) is None:
        request = request.model_copy(update={"name": free_name(found, request)})
        source = create(db, caller, settings, vault, request).source
    return db.get(SourceRow, source.id)


def get(db: Session, caller: Caller, source_id: str) -> Source:
    return Source.of(access.load(db, caller, Action.READ, SourceRow, source_id))


def update(db: Session, caller: Caller, source_id: str, patch: SourcePatch) -> Source:
    source = access.load(db, caller, Action.WRITE, SourceRow, source_id, lock=True)
    if patch.name not in (None, source.name):
        db.get(WorkspaceRow, source.workspace_id, lock=True)
        if any(other.name == patch.name for other in _all(db, source.workspace_id)):
            raise Conflict("There is already a Source of this name. Choose another.")
    changes = {name for name, value in patch if value is not None}
    changes |= patch.model_fields_set & {"auth_connection_id"}  # null removes it
    if patch.auth_connection_id:
        url = GitUrl.parse(source.url)
        _check_credential(db, source.workspace_id, url, patch.auth_connection_id)
    before = Source.of(source)
    if changes:
        source = db.update(
            SourceRow,
            source.id,
            name=patch.name or source.name,
            default_ref=patch.default_ref or source.default_ref,
            default_path=patch.default_path or source.default_path,
            auth_connection_id=(
                patch if "auth_connection_id" in changes else source
            ).auth_connection_id,
            status=patch.status or source.status,
            auto_sync=source.auto_sync if patch.auto_sync is None else patch.auto_sync,
        )
        activity.record(
            db,
            caller.account_id,
            "source.updated",
            source,
            fields=sorted(changes),
            changed=activity.changed(before, Source.of(source), *sorted(changes)),
        )
    if "auth_connection_id" in changes:
        db.changed.update(row.id for row in _users(db, source))
    return Source.of(source)


def _users(db: Session, source: SourceRow) -> list[CapsuleRow]:
    query = sa.select(CapsuleRow).filter_by(source_id=source.id)
    return db.all(query.where(CapsuleRow.status != "destroyed").order_by(CapsuleRow.name))


def remove(db: Session, caller: Caller, source_id: str) -> None:
    source = access.load(db, caller, Action.WRITE, SourceRow, source_id, lock=True)
    remove_unused(db, source, caller.account_id)


def remove_unused(db: Session, source: SourceRow, actor: str | None) -> None:
    """With its pull-request settings and the drafts that were begun from it."""
    users = [full_name(capsule) for capsule in _users(db, source)]
    for check in access.policy_of(db, source.workspace_id).checks or []:
        snapshot = db.find(SnapshotRow, check.rules.source_snapshot_id if check.rules else None)
        users += [f"the check {check.name}"] if snapshot and snapshot.source_id == source.id else []
    if users:
        named = ", ".join(users[:20]) + (f" and {len(users) - 20} more" if users[20:] else "")
        raise Conflict(f'The Source "{source.name}" is used by {named}.', reason="source_in_use")
    db.delete(ForgeLinkRow, ForgeLinkRow.id == source.id)
    db.delete(DraftRow, DraftRow.source_id == source.id)
    db.update(
        SourceRow,
        source.id,
        removed_at=now(),
        status="disabled",
        auto_sync=False,
        auth_connection_id=None,
    )
    activity.record(db, actor, "source.removed", source)


def list_sources(db: Session, caller: Caller, workspace_id: str, window: Window) -> SourcePage:
    access.require(db, caller, Action.READ, workspace_id)
    rows, cursor = page(db, SourceRow, window, SourceRow.workspace_id == workspace_id, PRESENT)
    return SourcePage(sources=[Source.of(row) for row in rows], next_cursor=cursor)


def rotate_hook_secret(
    db: Session, caller: Caller, vault: Vault, source_id: str, given: str | None = None
) -> SourceCreated:
    source = access.load(db, caller, Action.WRITE, SourceRow, source_id)
    access.refuse_apps(caller)
    secret = given or new_secret("whk")
    source = db.update(SourceRow, source.id, sealed_hook_secret=vault.seal(secret, source.id))
    activity.record(db, caller.account_id, "source.hook_secret_rotated", source)
    return SourceCreated(source=Source.of(source), hook_secret=None if given else secret)


def hook_secret(db: Session, vault: Vault, source_id: str) -> str | None:
    source = db.find(SourceRow, source_id)
    return (
        str(vault.open(source.sealed_hook_secret, source.id))
        if source and not source.removed_at
        else None
    )


def turn_on_auto_sync(db: Session, actor: str, source_id: str) -> None:
    if not db.get(SourceRow, source_id).auto_sync:
        source = db.update(SourceRow, source_id, auto_sync=True)
        activity.record(db, actor, "source.updated", source, fields=["auto_sync"])


def mark_observed(db: Session, source: SourceRow) -> None:
    db.update(SourceRow, source.id, observed_at=now(), updated_at=source.updated_at)


def record_delivery(db: Session, workspace_id: str, key: str, run_ids: list[str]) -> bool:
    """Whether it is the first with this key."""
    return bool(db.insert_new(DeliveryRow, id=key, workspace_id=workspace_id, run_ids=run_ids))


def forget_deliveries_and_scans(db: Session, before: datetime) -> None:
    db.delete(DeliveryRow, DeliveryRow.created_at < before)
    db.delete(ScanRow, ScanRow.created_at < before)
