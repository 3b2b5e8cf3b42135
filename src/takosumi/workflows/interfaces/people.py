"""Granting, revoking and listing by person, although each app knows them by another subject.

The Binding under a person's own account id speaks for them. While a member has revoked it, no app
gets one in their name.
"""

from contextlib import suppress

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, NotFound
from takosumi.base.ids import now
from takosumi.base.paging import Window
from takosumi.ledger import access, interfaces, oidc
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.access.oauth import grant_is_valid
from takosumi.ledger.interfaces import bindings
from takosumi.ledger.tables.accounts import AccountRow
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.interfaces import BindingRow, InterfaceRow
from takosumi.ledger.tables.oidc import ClientRow, GrantRow
from takosumi.ledger.tables.workspaces import MemberRow
from takosumi.schemas import interfaces as wire
from takosumi.schemas.profiles import PROFILES
from takosumi.schemas.selection import full_name
from takosumi.workflows.interfaces import consumers, declare, resolve
from takosumi.workflows.services import Services


def _apps(db: Session, workspace_id: str) -> list[CapsuleRow]:
    """Destroyed ones too: their Bindings stay on record."""
    signs_in = CapsuleRow.id.in_(sa.select(ClientRow.capsule_id))
    return db.all(sa.select(CapsuleRow).filter_by(workspace_id=workspace_id).where(signs_in))


def _theirs(db: Session, s: Services, workspace_id: str, account_id: str) -> sa.ColumnElement[bool]:
    apps = [None, *(app.id for app in _apps(db, workspace_id))]
    subjects = [oidc.principal_id(s.vault, app, account_id) for app in apps]
    return (BindingRow.subject_kind == "Principal") & BindingRow.subject_id.in_(subjects)


def _is_person(db: Session, workspace_id: str, subject: wire.SubjectRef) -> bool:
    """Also a former member, who may be added again."""
    member = sa.select(MemberRow).filter_by(workspace_id=workspace_id, account_id=subject.id)
    return subject.kind == "Principal" and db.first(member) is not None


def _holders(
    db: Session, s: Services, workspace_id: str, subjects: set[str]
) -> dict[str, wire.Holder]:
    apps, found = _apps(db, workspace_id), dict[str, wire.Holder]()
    members = sa.select(MemberRow.account_id).filter_by(workspace_id=workspace_id)
    for person in db.all(sa.select(AccountRow).where(AccountRow.id.in_(members))):
        for app in (None, *apps):
            app_id = app.id if app else None
            if (subject := oidc.principal_id(s.vault, app_id, person.id)) in subjects:
                found[subject] = wire.Holder(
                    account_id=person.id,
                    email=person.email,
                    capsule_id=app_id,
                    capsule_name=full_name(app) if app else None,
                )
        if len(found) == len(subjects):
            break
    return found


def _name_holders(
    db: Session, caller: Caller, s: Services, listed: list[wire.InterfaceBinding]
) -> None:
    """An app is never told who is behind a subject: it could match its users with another's."""
    held = [binding for binding in listed if binding.spec.subject_ref.kind == "Principal"]
    if held and not caller.oauth:
        subjects = {binding.spec.subject_ref.id for binding in held}
        holders = _holders(db, s, held[0].metadata.workspace_id, subjects)
        for binding in held:
            binding.holder = holders.get(binding.spec.subject_ref.id)


def _view(db: Session, caller: Caller, s: Services, row: BindingRow) -> wire.InterfaceBinding:
    _name_holders(db, caller, s, [shown := interfaces.binding_view(row)])
    return shown


def get_binding(
    db: Session, caller: Caller, s: Services, id: str, binding_id: str, permission: str | None
) -> wire.InterfaceBinding:
    return _view(db, caller, s, interfaces.load_binding(db, caller, id, binding_id, permission))


def list_bindings(
    db: Session,
    caller: Caller,
    s: Services,
    id: str,
    window: Window,
    permission: str | None = None,
    account_id: str | None = None,
) -> wire.BindingPage:
    home, where = access.load(db, caller, Action.READ, InterfaceRow, id).workspace_id, []
    if account_id is not None:
        access.refuse_apps(caller)
        where.append(_theirs(db, s, home, account_id))
    page = interfaces.list_bindings(db, caller, id, window, permission, *where)
    _name_holders(db, caller, s, page.bindings)
    return page


def _readmit(db: Session, s: Services, own: BindingRow) -> None:
    """The apps that they are signed in to get what a new sign-in would give them."""
    theirs = _theirs(db, s, own.workspace_id, own.subject_id)
    bindings.lift_revocations(db, own, theirs)
    sign_ins = sa.select(GrantRow).filter_by(
        account_id=own.subject_id, workspace_id=own.workspace_id, revoked_at=None
    )
    apps = {
        db.get(ClientRow, sign_in.client_id).capsule_id: sign_in.principal_id
        for sign_in in db.all(sign_ins.where(GrantRow.expires_at > now()))
        if grant_is_valid(db, sign_in)
    }
    for capsule_id, principal_id in apps.items():
        # An app that lacks another Interface says so at its next sign-in.
        with suppress(Conflict), db.connection.begin_nested():
            if capsule_id:
                consumers.grant(db, s, capsule_id, principal_id, own.subject_id)


def create_binding(
    db: Session, caller: Caller, s: Services, id: str, request: wire.BindingCreate
) -> wire.InterfaceBinding:
    interface = declare.lock_live(db, caller, id)
    binding = bindings.create(db, interface, request, caller.account_id)
    if _is_person(db, interface.workspace_id, request.subject_ref):
        _readmit(db, s, binding)
    return _view(db, caller, s, resolve.refresh_binding(db, s, interface, binding))


def _revoke_all(
    db: Session, caller: Caller, s: Services, interface: InterfaceRow, account_id: str
) -> list[BindingRow]:
    theirs = _theirs(db, s, interface.workspace_id, account_id)
    held = interfaces.live_bindings(db, BindingRow.interface_id == interface.id, theirs)
    person = wire.SubjectRef(kind="Principal", id=account_id)
    own = bindings.newest(db, interface.id, person)
    if own is None or (own.phase == "Revoked" and not own.revoked_by):
        profile = PROFILES.get((interface.type, interface.version))
        # Never in force: it is on record for the apps that they have yet to sign in to.
        record = wire.BindingCreate(
            subject_ref=person,
            permissions=[profile.permission if profile else "*"],
            delivery=wire.Delivery(type="none"),
        )
        held.append(bindings.insert(db, interface, record))
    why = "A member revoked it for this person, in every app."
    return [bindings.revoke(db, binding, why, caller.account_id) for binding in held]


def revoke_person(
    db: Session, caller: Caller, s: Services, id: str, account_id: str
) -> wire.Revocation:
    interface = declare.lock_live(db, caller, id)
    home = interface.workspace_id
    if not _is_person(db, home, wire.SubjectRef(kind="Principal", id=account_id)):
        raise NotFound(f"The Workspace has no member {account_id}.")
    ended = list(map(interfaces.binding_view, _revoke_all(db, caller, s, interface, account_id)))
    _name_holders(db, caller, s, ended)
    return wire.Revocation(bindings=ended)


def revoke_binding(
    db: Session, caller: Caller, s: Services, id: str, binding_id: str
) -> wire.InterfaceBinding:
    interface = declare.lock(db, caller, id)
    binding = interfaces.load_binding(db, caller, id, binding_id)
    subject = wire.SubjectRef(kind=binding.subject_kind, id=binding.subject_id)
    if binding.phase != "Revoked":
        if _is_person(db, interface.workspace_id, subject):
            _revoke_all(db, caller, s, interface, subject.id)
        else:
            bindings.revoke(db, binding, "A member revoked it.", caller.account_id)
    return _view(db, caller, s, db.get(BindingRow, binding.id))
