"""Workspaces. Their members and Projects have modules of their own."""

import re
from collections.abc import Sequence

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Forbidden, Refusal
from takosumi.base.ids import new_id, now
from takosumi.base.paging import Window, page
from takosumi.ledger import access, activity, approvers
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.accounts import AccountRow
from takosumi.ledger.tables.workspaces import MemberRow, WorkspaceRow
from takosumi.ledger.workspaces import drift, projects
from takosumi.schemas.activity import Changed
from takosumi.schemas.policy import Policy
from takosumi.schemas.workspaces import (
    Workspace,
    WorkspaceCreate,
    WorkspaceInventory,
    WorkspaceOrder,
    WorkspacePage,
    WorkspacePatch,
)


def _insert(db: Session, owner_id: str, request: WorkspaceCreate) -> WorkspaceRow | None:
    workspace = db.insert_new(
        WorkspaceRow,
        id=new_id("ws"),
        handle=request.handle,
        display_name=request.display_name or request.handle,
        type=request.type,
        owner_user_id=owner_id,
    )
    if workspace:
        db.insert(
            MemberRow,
            id=new_id("wsm"),
            workspace_id=workspace.id,
            account_id=owner_id,
            role="owner",
            status="active",
        )
        projects.create_default(db, workspace.id)
        activity.record(db, owner_id, "workspace.created", workspace)
    return workspace


def create(
    db: Session, caller: Caller, request: WorkspaceCreate, creators: Sequence[str]
) -> Workspace:
    access.require_scope(caller, Action.WRITE.scope)
    access.require_whole_account(caller)
    if not access.is_among(db, caller.account_id, creators):
        message = "On this server, only some people may make Workspaces. Ask an operator."
        raise Forbidden(message, reason="creating_limited")
    _insert(db, caller.account_id, request)
    found = db.all(sa.select(WorkspaceRow).where(WorkspaceRow.handle == request.handle))[0]
    wanted = caller.account_id, request.display_name or request.handle, request.type
    if (found.owner_user_id, found.display_name, found.type) != wanted:
        raise Conflict(f'The handle "{request.handle}" is taken. Choose another.')
    return Workspace.of(found)


def lacks_personal(db: Session, caller: Caller, creators: Sequence[str]) -> bool:
    mine = (WorkspaceRow.owner_user_id == caller.account_id, WorkspaceRow.type == "personal")
    lacks = not caller.workspace_id and db.first(sa.select(WorkspaceRow).where(*mine)) is None
    return lacks and access.is_among(db, caller.account_id, creators)


def ensure_personal(db: Session, caller: Caller, creators: Sequence[str]) -> None:
    account = db.get(AccountRow, caller.account_id, lock=True)
    name = re.sub(r"[^a-z0-9]+", "-", account.email.partition("@")[0]).strip("-")[:26] or "user"
    for handle in (name.ljust(2, "0"), f"{name}-{account.id[-11:]}", new_id("ws")[3:]):
        if lacks_personal(db, caller, creators):
            _insert(db, account.id, WorkspaceCreate(handle=handle))


def get(db: Session, caller: Caller, workspace_id: str) -> Workspace:
    access.require(db, caller, Action.READ, workspace_id)
    return Workspace.of(db.get(WorkspaceRow, workspace_id))


def _changed_rules(db: Session, caller: Caller, workspace_id: str, new: Policy) -> list[str]:
    """Rules bind the admins, so an admin must not be able to lift them."""
    db.get(WorkspaceRow, workspace_id, lock=True)
    old = access.policy_of(db, workspace_id)
    names = ("approval_rules", "rules", "checks")
    changed = [n for n in names if (getattr(old, n) or []) != (getattr(new, n) or [])]
    if changed:
        try:
            access.require(db, caller, Action.OWN, workspace_id)
        except Forbidden as refusal:
            advice = "Only an owner changes approvalRules, rules and checks: keep them as they are."
            raise Forbidden(f"{refusal.message} {advice}") from None
    return changed


def _set_archived(db: Session, caller: Caller, workspace_id: str, archived: bool) -> None:
    db.get(AccountRow, caller.account_id, lock=True)  # two archivings must see each other
    others = sa.select(WorkspaceRow).where(
        access.visible_workspaces(Caller(caller.account_id)),
        WorkspaceRow.archived_at.is_(None),
        WorkspaceRow.id != workspace_id,
    )
    if archived and db.first(others) is None:
        raise Conflict("This is your last active Workspace. Create another one first.")
    db.update(WorkspaceRow, workspace_id, archived_at=now() if archived else None)


def update(db: Session, caller: Caller, workspace_id: str, patch: WorkspacePatch) -> Workspace:
    access.require(db, caller, Action.WRITE, workspace_id)
    fields = sorted(name for name, value in patch if value is not None)
    if not fields:
        raise Refusal("Give at least one of displayName, policy and archived.")
    before = db.get(WorkspaceRow, workspace_id, lock=patch.archived is None)
    if patch.policy is not None:
        fields += _changed_rules(db, caller, workspace_id, patch.policy)
        db.update(WorkspaceRow, workspace_id, policy=patch.policy)
        drift.reschedule(db, workspace_id)
        approvers.mark_reported(db, workspace_id)
    if patch.archived is not None:
        _set_archived(db, caller, workspace_id, patch.archived)
    if patch.display_name is not None:
        db.update(WorkspaceRow, workspace_id, display_name=patch.display_name)
    workspace = db.get(WorkspaceRow, workspace_id)
    changed = activity.changed(Workspace.of(before), Workspace.of(workspace), "display_name")
    changed += activity.changed(before.policy or Policy(), workspace.policy or Policy())
    if (was := before.archived_at is not None) != (workspace.archived_at is not None):
        changed.append(Changed(field="archived", before=was, after=not was))
    activity.record(
        db, caller.account_id, "workspace.updated", workspace, fields=fields, changed=changed
    )
    return Workspace.of(workspace)


def list_workspaces(
    db: Session,
    caller: Caller,
    window: Window,
    order: WorkspaceOrder = "created_asc",
    *,
    include_archived: bool = False,
    include_total: bool = False,
    selected_id: str | None = None,
) -> WorkspacePage:
    visible = access.visible_workspaces(caller)
    where = [visible] if include_archived else [visible, WorkspaceRow.archived_at.is_(None)]
    newest = order == "updated_desc"
    by = WorkspaceRow.updated_at if newest else WorkspaceRow.created_at
    rows, cursor = page(db, WorkspaceRow, window, *where, by=by, descending=newest)
    pinned = None
    if selected_id and window.cursor is None and all(row.id != selected_id for row in rows):
        pinned = db.first(sa.select(WorkspaceRow).where(visible, WorkspaceRow.id == selected_id))
    listed = [Workspace.of(row) for row in ([pinned, *rows] if pinned else rows)]
    return WorkspacePage(
        workspaces=listed,
        returned=len(listed),
        limit=window.limit,
        truncated=cursor is not None,
        next_cursor=cursor,
        pinned_workspace_id=pinned.id if pinned else None,
        total=db.count(sa.select(WorkspaceRow.id).where(*where)) if include_total else None,
    )


def inventory(db: Session, caller: Caller, window: Window) -> WorkspaceInventory:
    access.require_whole_account(caller)
    found = list_workspaces(db, caller, window, include_archived=True, include_total=True)
    kind = {"kind": "takosumi.account-workspace-inventory@v1"}
    return WorkspaceInventory.model_validate(dict(found) | kind)
