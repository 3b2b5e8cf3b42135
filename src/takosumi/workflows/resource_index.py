"""Keeping the index of resources in step with each Capsule's current state."""

import structlog

from takosumi.base.database import Session
from takosumi.base.retry import is_transient, safe_summary
from takosumi.ledger import state
from takosumi.ledger.state import resources
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.runner.tofu.lockfile import on_our_registry
from takosumi.runner.tofu.state import State, read_state
from takosumi.workflows.execution.secrets import address_masker
from takosumi.workflows.services import Services

log = structlog.get_logger()


def _entries(
    db: Session, s: Services, capsule: CapsuleRow, parsed: State | None
) -> list[resources.Entry]:
    version = state.current(db, capsule)
    if version is None or capsule.status == "destroyed":
        return []
    masker, found = address_masker(db, s, version), []
    for resource, instance in (parsed or read_state(state.document(s.blobs, version))).managed():
        if instance.deposed is None:
            source = resource.provider_source
            texts = (
                masker.address(resource.address(instance)),
                resource.type[:200],
                masker.address(resource.module),
                on_our_registry(source[-200:]) if source else "",
            )
            address, kind, module, provider = (text.replace("\0", "") for text in texts)
            found.append(
                resources.Entry(address, kind, module, provider, instance.status == "tainted")
            )
    return found


def update(db: Session, s: Services, capsule_id: str, parsed: State | None = None) -> None:
    """A fault in here must not undo the StateVersion. The next search tries again."""
    capsule = db.get(CapsuleRow, capsule_id, lock=True)
    try:
        with db.connection.begin_nested():
            resources.write(db, capsule, _entries(db, s, capsule, parsed))
    except Exception as error:
        if is_transient(error):
            raise
        log.error("Indexing resources failed", capsule_id=capsule_id, error=safe_summary(error))


def catch_up(s: Services, workspace_id: str | None = None) -> None:
    """For states from before there was an index, and after a secret has become known."""
    with s.database.read() as db:
        due = resources.unindexed(db, workspace_id)
    for capsule_id in due:
        with s.database.write() as db:
            update(db, s, capsule_id)
