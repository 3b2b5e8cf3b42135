"""Sign-ins of the CLI, which a person confirms in a browser (RFC 8628)."""

import re
from datetime import timedelta

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import NotFound
from takosumi.base.ids import digest, new_id, now
from takosumi.ledger import access
from takosumi.ledger.access import Caller
from takosumi.ledger.tables.oidc import DeviceRow

LIFE = timedelta(minutes=10)
POLL_INTERVAL = timedelta(seconds=2)


def _code_digest(user_code: str) -> str:
    return digest(re.sub(r"[\W_]", "", user_code).upper().encode())


def start(db: Session, device_code: str, user_code: str, address: str) -> None:
    # Kept a while beyond its life, so that a waiting CLI is told that it expired.
    db.delete(DeviceRow, DeviceRow.expires_at <= now() - LIFE)
    db.insert(
        DeviceRow,
        id=new_id("dev"),
        device_code_digest=digest(device_code.encode()),
        user_code_digest=_code_digest(user_code),
        address=address,
        expires_at=now() + LIFE,
    )


def lock(db: Session, device_code: str) -> DeviceRow | None:
    query = sa.select(DeviceRow).filter_by(device_code_digest=digest(device_code.encode()))
    return db.first(query.with_for_update())


def admit_poll(db: Session, device: DeviceRow) -> bool:
    """False if it comes too soon after the last one."""
    if device.polled_at and now() - device.polled_at < POLL_INTERVAL / 2:
        return False
    db.update(DeviceRow, device.id, polled_at=now())
    return True


def delete(db: Session, device: DeviceRow) -> None:
    db.delete(DeviceRow, DeviceRow.id == device.id)


def find_pending(db: Session, user_code: str) -> DeviceRow:
    query = sa.select(DeviceRow).filter_by(user_code_digest=_code_digest(user_code), approved=None)
    device = db.first(query.where(DeviceRow.expires_at > now()).with_for_update())
    if device is None:
        raise NotFound("This code is unknown, used or expired. Run `takosumi login` again.")
    return device


def decide(db: Session, caller: Caller, user_code: str, *, approved: bool) -> None:
    access.require_session(caller)
    db.update(
        DeviceRow, find_pending(db, user_code).id, account_id=caller.account_id, approved=approved
    )
