"""The apps that a person is signed in to."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.ids import now
from takosumi.ledger import access
from takosumi.ledger.access import Caller
from takosumi.ledger.access.oauth import end_grants, grant_is_valid
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.oidc import ClientRow, GrantRow


@dataclass(frozen=True)
class App:
    client_id: str
    name: str
    scopes: list[str]
    signed_in_at: datetime


def list_apps(db: Session, caller: Caller) -> list[App]:
    """Each with all that its sign-ins hold between them, and the time of the newest."""
    access.require_session(caller)
    query = sa.select(GrantRow).filter_by(account_id=caller.account_id, revoked_at=None)
    apps = dict[str, App]()
    for grant in db.all(query.where(GrantRow.expires_at > now()).order_by(GrantRow.created_at)):
        if grant_is_valid(db, grant):
            id = grant.client_id
            capsule = db.find(CapsuleRow, db.get(ClientRow, id).capsule_id)
            name = f"{capsule.name}@{capsule.environment}" if capsule else id
            scopes = dict.fromkeys([*(apps[id].scopes if id in apps else []), *grant.scopes])
            apps[id] = App(id, name, list(scopes), grant.created_at)
    return list(apps.values())


def sign_out(db: Session, caller: Caller, client_id: str) -> None:
    access.require_session(caller)
    end_grants(db, GrantRow.account_id == caller.account_id, GrantRow.client_id == client_id)
