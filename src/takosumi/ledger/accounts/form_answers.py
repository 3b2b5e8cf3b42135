"""The last answer to each form of a page, kept for a moment so that a second click gets it too."""

from datetime import timedelta
from typing import Literal

from takosumi.base.database import Session
from takosumi.base.ids import now
from takosumi.ledger.tables.signin import FormAnswerRow

LIFE = timedelta(minutes=5)


def claim(db: Session, id: str, request_digest: str) -> bytes | Literal["mine", "busy"]:
    """The sealed answer, if the same has been sent and answered."""
    db.delete(FormAnswerRow, FormAnswerRow.expires_at <= now())
    db.delete(FormAnswerRow, FormAnswerRow.id == id, FormAnswerRow.request_digest != request_digest)
    if db.insert_new(FormAnswerRow, id=id, request_digest=request_digest, expires_at=now() + LIFE):
        return "mine"
    found = db.find(FormAnswerRow, id)
    return found.sealed if found and found.sealed else "busy"


def settle(db: Session, id: str, request_digest: str, sealed: bytes | None) -> None:
    """Without an answer, the next click starts afresh."""
    same = (FormAnswerRow.id == id) & (FormAnswerRow.request_digest == request_digest)
    if sealed:
        db.update_where(FormAnswerRow, same, sealed=sealed, expires_at=now() + LIFE)
    else:
        db.delete(FormAnswerRow, same)
