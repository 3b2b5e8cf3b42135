"""OutputShares: one Workspace offers named Outputs, and another accepts them."""

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Invalid, NotFound
from takosumi.base.ids import new_id, now
from takosumi.base.paging import Window, page
from takosumi.ledger import access, activity
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.dependencies import offered
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.dependencies import DependencyRow, ShareRow
from takosumi.ledger.tables.state import OutputRow
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.schemas.dependencies import (
    OutputShare,
    OutputShareCreate,
    OutputSharePage,
    SharedOutput,
)
from takosumi.schemas.selection import full_name


def _views(db: Session, rows: list[ShareRow]) -> list[OutputShare]:
    """An offer tells the giver's names. The receiver tells its own only by accepting."""
    ends = {id for row in rows for id in (row.workspace_id, row.to_workspace_id)}
    homes = db.all(sa.select(WorkspaceRow).where(WorkspaceRow.id.in_(ends)))
    producers = sa.select(CapsuleRow).where(
        CapsuleRow.id.in_({r.producer_capsule_id for r in rows})
    )
    names = {it.id: it.handle for it in homes} | {it.id: full_name(it) for it in db.all(producers)}
    return [
        OutputShare.of(
            row,
            from_workspace_id=row.workspace_id,
            from_workspace_handle=names[row.workspace_id],
            to_workspace_handle=names[row.to_workspace_id] if row.accepted_at else None,
            producer_name=names[row.producer_capsule_id],
            status="revoked" if row.revoked_at else "active" if row.accepted_at else "pending",
        )
        for row in rows
    ]


def _record(db: Session, caller: Caller, event: str, share: ShareRow, **facts: str | None) -> None:
    consumers = sa.select(DependencyRow.consumer_capsule_id).filter_by(
        producer_capsule_id=share.producer_capsule_id, workspace_id=share.to_workspace_id
    )
    db.changed.update(db.execute(consumers).scalars())
    for workspace_id in (share.workspace_id, share.to_workspace_id):
        action = f"output_share.{event}"
        activity.record(db, caller.account_id, action, share, None, workspace_id, **facts)


def shared_with(db: Session, workspace_id: str, producer_id: str) -> dict[str, SharedOutput]:
    """By the name that the receiver knows."""
    query = sa.select(ShareRow).where(
        ShareRow.to_workspace_id == workspace_id,
        ShareRow.producer_capsule_id == producer_id,
        ShareRow.accepted_at.is_not(None),
        ShareRow.revoked_at.is_(None),
    )
    rows = db.all(query.order_by(ShareRow.id))
    return {entry.received_as: entry for row in rows for entry in row.outputs}


def _check_outputs(db: Session, producer: CapsuleRow, request: OutputShareCreate) -> None:
    output = db.find(OutputRow, producer.output_id)
    if len({entry.received_as for entry in request.outputs}) < len(request.outputs):
        raise Invalid("outputs: two are shared under one name.")
    for entry in request.outputs:
        if (facts := offered.fact(db, output, entry.name)) is None:
            raise Conflict(f'"{full_name(producer)}" has no Output "{entry.name}". Apply it first.')
        if entry.type and entry.type not in facts.types:
            raise Invalid(f'The Output "{entry.name}" is not a {entry.type}.')
        allowed = entry.sensitive and request.sensitive_policy and request.sensitive_policy.allow
        if (facts.sensitive or entry.sensitive) and not allowed:
            raise Invalid(
                f'The Output "{entry.name}" is sensitive. To share it all the same, mark it '
                "sensitive and set sensitivePolicy.allow (--sensitive)."
            )


def create(db: Session, caller: Caller, request: OutputShareCreate) -> OutputShare:
    giver, receiver = request.from_workspace_id, request.to_workspace_id
    access.require(db, caller, Action.WRITE, giver)
    producer = access.load_within(db, giver, CapsuleRow, request.producer_capsule_id)
    if giver == receiver:
        raise Invalid("Within one Workspace no share is needed. Add a Dependency.")
    if db.find(WorkspaceRow, receiver) is None:
        raise NotFound(f"There is no Workspace {receiver}.")
    _check_outputs(db, producer, request)
    share = db.insert(
        ShareRow,
        id=new_id("oshare"),
        workspace_id=giver,
        to_workspace_id=receiver,
        producer_capsule_id=producer.id,
        outputs=request.outputs,
    )
    policy = request.sensitive_policy
    _record(db, caller, "created", share, reason=policy.reason if policy else None)
    return _views(db, [share])[0]


def _received(db: Session, caller: Caller, share_id: str) -> ShareRow:
    share = db.find(ShareRow, share_id, lock=True)
    if share is None:
        raise NotFound(f"There is no OutputShare {share_id}.")
    access.require(db, caller, Action.WRITE, share.to_workspace_id)
    return share


def approve(db: Session, caller: Caller, share_id: str) -> OutputShare:
    share = _received(db, caller, share_id)
    if share.revoked_at:
        raise Conflict("The share was revoked. Ask for a new one.", reason="output_share_revoked")
    if share.accepted_at is None:
        share = db.update(ShareRow, share.id, accepted_at=now())
        _record(db, caller, "approved", share)
    return _views(db, [share])[0]


def decline(db: Session, caller: Caller, share_id: str) -> OutputShare:
    share = _received(db, caller, share_id)
    if share.revoked_at is None:
        if share.accepted_at:
            message = "The share is already accepted. Ask its giver to revoke it."
            raise Conflict(message, reason="output_share_accepted")
        share = db.update(ShareRow, share.id, revoked_at=now())
        _record(db, caller, "declined", share)
    return _views(db, [share])[0]


def revoke(db: Session, caller: Caller, share_id: str) -> OutputShare:
    share = access.load(db, caller, Action.WRITE, ShareRow, share_id, lock=True)
    if share.revoked_at is None:
        share = db.update(ShareRow, share.id, revoked_at=now())
        _record(db, caller, "revoked", share)
    return _views(db, [share])[0]


def open_offers(db: Session, caller: Caller, workspace_id: str) -> list[OutputShare]:
    """The newest hundred that wait for this Workspace's answer."""
    access.require(db, caller, Action.READ, workspace_id)
    query = sa.select(ShareRow).filter_by(
        to_workspace_id=workspace_id, accepted_at=None, revoked_at=None
    )
    return _views(db, db.all(query.order_by(ShareRow.id.desc()).limit(100)))


def list_shares(db: Session, caller: Caller, workspace_id: str, window: Window) -> OutputSharePage:
    access.require(db, caller, Action.READ, workspace_id)
    ours = (ShareRow.workspace_id == workspace_id) | (ShareRow.to_workspace_id == workspace_id)
    rows, cursor = page(db, ShareRow, window, ours)
    return OutputSharePage(shares=_views(db, rows), next_cursor=cursor)
