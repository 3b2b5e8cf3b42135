"""Notification channels. Their addresses can be written and used, but never read back."""

import base64
import secrets
from datetime import datetime, timedelta

import sqlalchemy as sa
from pydantic import Field

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, NotFound
from takosumi.base.ids import new_id, now
from takosumi.base.vault import Vault
from takosumi.ledger import access, activity
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.notifications import ChannelRow
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.schemas.common import Wire
from takosumi.schemas.notifications import (
    Channel,
    ChannelCreate,
    ChannelEnvelope,
    ChannelList,
    ChannelPatch,
    SecretRotation,
)

MOST_CHANNELS = 20


class Secrets(Wire):
    url: str = Field(repr=False)
    signing: str | None = Field(None, repr=False)
    former: str | None = Field(None, repr=False)
    former_until: datetime | None = None

    @property
    def signers(self) -> list[str]:
        overlaps = self.former_until and self.former_until > now()
        return list(filter(None, [self.signing, self.former if overlaps else None]))


def secrets_of(vault: Vault, channel: ChannelRow) -> Secrets:
    return Secrets.model_validate(vault.open(channel.sealed_secrets, channel.id))


def _new_signing_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


def of_workspace(db: Session, workspace_id: str) -> list[ChannelRow]:
    query = sa.select(ChannelRow).where(ChannelRow.workspace_id == workspace_id)
    return db.all(query.order_by(ChannelRow.id))


def require_manager(db: Session, caller: Caller, workspace_id: str) -> None:
    access.require(db, caller, Action.WRITE, workspace_id)
    access.refuse_apps(caller)


def lock(db: Session, caller: Caller, channel_id: str) -> ChannelRow:
    """The Workspace first, under whose lock names are unique."""
    workspace_id = access.load(db, caller, Action.WRITE, ChannelRow, channel_id).workspace_id
    access.refuse_apps(caller)
    db.get(WorkspaceRow, workspace_id, lock=True)
    if channel := db.find(ChannelRow, channel_id, lock=True):
        return channel
    raise NotFound("The channel has just been removed.")


def _require_free(others: list[ChannelRow], name: str | None) -> None:
    if any(other.name == name for other in others):
        raise Conflict("Another channel has this name. Choose a new one.", reason="name_taken")


def _record_activity(
    db: Session, actor: str | None, what: str, channel: ChannelRow, **facts: object
) -> None:
    activity.record(db, actor, f"notification_channel.{what}", channel, name=channel.name, **facts)


def create(
    db: Session,
    caller: Caller,
    vault: Vault,
    workspace_id: str,
    request: ChannelCreate,
    service: str,
) -> ChannelEnvelope:
    require_manager(db, caller, workspace_id)
    db.get(WorkspaceRow, workspace_id, lock=True)
    others = of_workspace(db, workspace_id)
    _require_free(others, request.name)
    if len(others) >= MOST_CHANNELS:
        raise Conflict(
            f"A Workspace can have {MOST_CHANNELS} notification channels. Remove one first."
        )
    id, signing = new_id("chan"), _new_signing_secret() if request.kind == "webhook" else None
    channel = db.insert(
        ChannelRow,
        id=id,
        workspace_id=workspace_id,
        name=request.name,
        kind=request.kind,
        service=service,
        events=request.events,
        environments=request.environments,
        by_operator=caller.is_operator,
        sealed_secrets=vault.seal(Secrets(url=request.url.strip(), signing=signing), id),
    )
    _record_activity(db, caller.account_id, "created", channel)
    return ChannelEnvelope(channel=Channel.of(channel), signing_secret=signing)


def update(
    db: Session, caller: Caller, vault: Vault, id: str, patch: ChannelPatch, service: str | None
) -> Channel:
    channel, changes = lock(db, caller, id), patch.model_dump(exclude_none=True)
    others = [other for other in of_workspace(db, channel.workspace_id) if other.id != id]
    _require_free(others, patch.name)
    if patch.environments == ["*"]:
        changes["environments"] = None
    fields = sorted(key for key, new in changes.items() if new != getattr(channel, key, None))
    if patch.url and service:
        held = secrets_of(vault, channel).model_copy(update={"url": patch.url.strip()})
        sealed, by_operator = vault.seal(held, id), caller.is_operator
        db.update(ChannelRow, id, sealed_secrets=sealed, service=service, by_operator=by_operator)
    if fields:
        before = Channel.of(channel)
        environments = patch.environments or channel.environments
        channel = db.update(
            ChannelRow,
            id,
            name=patch.name or channel.name,
            events=patch.events or channel.events,
            environments=None if patch.environments == ["*"] else environments,
            enabled=channel.enabled if patch.enabled is None else patch.enabled,
        )
        _record_activity(
            db,
            caller.account_id,
            "updated",
            channel,
            fields=fields,
            changed=activity.changed(before, Channel.of(channel), *fields),
        )
    return Channel.of(channel)


def rotate_secret(
    db: Session, caller: Caller, vault: Vault, id: str, request: SecretRotation
) -> ChannelEnvelope:
    old = secrets_of(vault, lock(db, caller, id))
    if old.signing is None:
        raise Conflict("Only a webhook has a signing secret.")
    until = now() + timedelta(hours=request.overlap_hours)
    new = Secrets(
        url=old.url, signing=_new_signing_secret(), former=old.signing, former_until=until
    )
    channel = db.update(ChannelRow, id, sealed_secrets=vault.seal(new, id))
    _record_activity(db, caller.account_id, "secret_rotated", channel)
    return ChannelEnvelope(channel=Channel.of(channel), signing_secret=new.signing)


def disable_gone_channel(db: Session, id: str) -> None:
    if (channel := db.find(ChannelRow, id, lock=True)) and channel.enabled:
        _record_activity(db, None, "lost", db.update(ChannelRow, id, enabled=False))


def remove(db: Session, caller: Caller, id: str) -> None:
    _record_activity(db, caller.account_id, "removed", lock(db, caller, id))
    db.delete(ChannelRow, ChannelRow.id == id)


def list_channels(db: Session, caller: Caller, workspace_id: str) -> ChannelList:
    access.require(db, caller, Action.READ, workspace_id)
    return ChannelList(channels=list(map(Channel.of, of_workspace(db, workspace_id))))
