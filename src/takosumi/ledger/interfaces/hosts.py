"""Who has shown that they control a host, and which Interface is a resource URI's audience."""

from datetime import timedelta
from urllib.parse import urlsplit

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.ids import digest, new_id, now
from takosumi.base.vault import Vault
from takosumi.ledger import activity, interfaces
from takosumi.ledger.tables.interfaces import ClaimRow, HostProofRow, InterfaceRow
from takosumi.schemas.interfaces import HostProof

WELL_KNOWN = "/.well-known/takosumi-host-proof"
_SOONEST, _LATEST = timedelta(seconds=10), timedelta(hours=1)
_OUTAGE = timedelta(days=1)  # how long a proof outlasts a host that does not answer


def _host(interface: InterfaceRow) -> str:
    return urlsplit(interface.resource_uri or "").netloc


def challenge(vault: Vault, proof: HostProofRow) -> str:
    mark = vault.fingerprint(["host proof", proof.owner_id, proof.host]).removeprefix("sha256:")
    return f"takosumi-host-proof={mark[:40]}"


def instructions(vault: Vault, proof: HostProofRow) -> str:
    name = urlsplit(f"//{proof.host}").hostname
    return (
        f"Show that you control {proof.host}: publish {challenge(vault, proof)} in a DNS TXT "
        f"record at _takosumi.{name}, or as a line of https://{proof.host}{WELL_KNOWN}. "
        "An operator can also grant it."
    )


def find_proof(db: Session, interface: InterfaceRow) -> HostProofRow | None:
    query = sa.select(HostProofRow).filter_by(owner_id=interface.owner_id, host=_host(interface))
    return db.first(query)


def ensure_proof(db: Session, interface: InterfaceRow) -> HostProofRow:
    """Making one starts its checks."""
    return find_proof(db, interface) or db.insert(
        HostProofRow,
        id=new_id("proof"),
        workspace_id=interface.workspace_id,
        owner_id=interface.owner_id,
        host=_host(interface),
        check_at=now(),
    )


def is_proved(proof: HostProofRow) -> bool:
    return proof.granted or proof.proved_at is not None


def interfaces_using(db: Session, proof: HostProofRow) -> list[InterfaceRow]:
    on_host = InterfaceRow.resource_uri.startswith(f"https://{proof.host}/", autoescape=True)
    return interfaces.live(db, InterfaceRow.owner_id == proof.owner_id, on_host)


def _record_change(
    db: Session, before: HostProofRow, proof: HostProofRow, actor: str | None
) -> None:
    if is_proved(proof) != is_proved(before):
        event = "proved" if is_proved(proof) else "lost"
        activity.record(
            db, actor, f"host_proof.{event}", proof, host=proof.host, granted=proof.granted
        )


def record_check(db: Session, proof_id: str, found: bool | None) -> HostProofRow:
    """`found` is None if the host did not answer."""
    before = db.get(HostProofRow, proof_id)
    is_outage = found is None and before.proved_at and now() - before.proved_at < _OUTAGE
    proved_at = now() if found else before.proved_at if is_outage else None
    # Often while someone is setting it up, then ever less.
    pause = _LATEST if proved_at else min(max((now() - before.created_at) / 4, _SOONEST), _LATEST)
    proof = db.update(HostProofRow, proof_id, proved_at=proved_at, check_at=now() + pause)
    _record_change(db, before, proof, None)
    return proof


def record_grant(db: Session, before: HostProofRow, granted: bool, actor: str) -> HostProofRow:
    proof = db.update(HostProofRow, before.id, granted=granted, check_at=now())
    _record_change(db, before, proof, actor)
    return proof


def due_ids(db: Session) -> list[str]:
    due = sa.select(HostProofRow.id).where(HostProofRow.check_at <= now())
    return list(db.execute(due.order_by(HostProofRow.check_at).limit(64)).scalars())


def take_for_check(db: Session, ids: list[str]) -> list[HostProofRow]:
    """Those that are in use, and that no other worker has taken."""
    taken = []
    for id in sorted(ids):  # all workers lock in one order
        is_due = (HostProofRow.id == id) & (HostProofRow.check_at <= now())
        if not db.update_where(HostProofRow, is_due, check_at=now() + _LATEST):
            continue
        proof = db.get(HostProofRow, id)
        if interfaces_using(db, proof):
            taken.append(proof)
        elif proof.proved_at and proof.proved_at < now() - _OUTAGE:
            # A proof that nothing uses is not kept fresh, so it must be given again.
            db.update(HostProofRow, id, proved_at=None)
    return taken


def view(vault: Vault, proof: HostProofRow) -> HostProof:
    how = "An operator granted it." if proof.granted else "The challenge was found."
    return HostProof(
        host=proof.host,
        challenge=challenge(vault, proof),
        proved=is_proved(proof),
        detail=how if is_proved(proof) else instructions(vault, proof),
    )


def claim_audience(db: Session, interface: InterfaceRow, *, shared: bool) -> bool:
    """A `shared` URI tells Workspaces apart by itself, so each may have an Interface for it."""
    scope = interface.workspace_id if shared else ""
    key = digest(f"{scope} {interface.resource_uri}".encode())
    db.insert_new(ClaimRow, id=key, interface_id=interface.id)
    return db.get(ClaimRow, key).interface_id == interface.id


def release_audience(db: Session, interface_id: str) -> None:
    db.delete(ClaimRow, ClaimRow.interface_id == interface_id)
