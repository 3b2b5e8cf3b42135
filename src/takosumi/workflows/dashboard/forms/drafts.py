"""A deployment that someone is still describing. It ends as an install plan, and only as one."""

from dataclasses import dataclass

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Invalid, NotFound
from takosumi.base.ids import digest, new_id, now
from takosumi.ledger import access, sources
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.capsules import DraftRow
from takosumi.ledger.tables.documents import StoredState
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.sources import SourceRow
from takosumi.ledger.tables.state import StateImportRow
from takosumi.schemas.capsules import DEFAULT_CONFIG_ID
from takosumi.schemas.installs import InstallRequest, Preflight
from takosumi.schemas.modules import CompatibilityRequest
from takosumi.schemas.sources import SourceCreate, SourcePatch
from takosumi.workflows.capsules import coordinator, install
from takosumi.workflows.configuration import compatibility
from takosumi.workflows.dashboard.forms import secret_variables
from takosumi.workflows.services import Services
from takosumi.workflows.updates import sync


@dataclass(frozen=True)
class Draft:
    row: DraftRow
    source: SourceRow
    sync: RunRow
    answers: dict[str, str]
    state: StoredState | None  # the uploaded one, unless it has grown too old


def _load(db: Session, caller: Caller, draft_id: str, *, lock: bool = False) -> DraftRow:
    row = db.find(DraftRow, draft_id, lock=lock)
    if row is None or row.created_by != caller.account_id:
        raise NotFound("You have no such unfinished deployment. It may have been discarded.")
    access.require(db, caller, Action.WRITE, row.workspace_id)
    return row


def _answers(s: Services, row: DraftRow) -> dict[str, str]:
    return dict(s.vault.open(row.sealed_answers, row.id)) if row.sealed_answers else {}


def _view(db: Session, s: Services, row: DraftRow) -> Draft:
    upload = db.find(StateImportRow, row.state_import_id)
    state = upload.document if upload and upload.expires_at > now() else None
    return Draft(
        row,
        db.get(SourceRow, row.source_id),
        db.get(RunRow, row.sync_run_id),
        _answers(s, row),
        StoredState.model_validate(state) if state else None,
    )


def get(db: Session, caller: Caller, s: Services, draft_id: str) -> Draft:
    return _view(db, s, _load(db, caller, draft_id))


def unfinished(db: Session, caller: Caller, s: Services, workspace_id: str) -> list[Draft]:
    access.require(db, caller, Action.READ, workspace_id)
    query = sa.select(DraftRow).filter_by(
        workspace_id=workspace_id, created_by=caller.account_id, plan_run_id=None
    )
    rows = db.all(query.order_by(DraftRow.updated_at.desc()).limit(10))
    return [_view(db, s, row) for row in rows]


def _fetch(db: Session, caller: Caller, s: Services, source: SourceRow) -> dict[str, str]:
    lane = source.default_ref, source.default_path
    run = sync.start(db, s, source, *lane, "manual_plan", caller.account_id)
    return {"source_id": source.id, "sync_run_id": run.id}


def begin(db: Session, caller: Caller, s: Services, key: str, wanted: SourceCreate) -> str:
    """The same key and Source give the same draft."""
    source = sources.reuse_or_create(db, caller, s.settings, s.vault, wanted)
    draft_id = "draft_" + digest(f"{caller.account_id} {source.id} {key}".encode())[-24:]
    if db.find(DraftRow, draft_id) is None:
        owner = {"workspace_id": source.workspace_id, "created_by": caller.account_id}
        db.insert(DraftRow, id=draft_id, **owner, **_fetch(db, caller, s, source))
    return draft_id


def fetch_again(
    db: Session, caller: Caller, s: Services, draft_id: str, wanted: SourceCreate | None = None
) -> None:
    """From the same Source or from another. The answers stay."""
    row = _load(db, caller, draft_id, lock=True)
    source = db.get(SourceRow, row.source_id)
    if wanted:
        wanted = wanted.model_copy(update={"workspace_id": row.workspace_id})
        source = sources.reuse_or_create(db, caller, s.settings, s.vault, wanted)
    db.update(DraftRow, row.id, **_fetch(db, caller, s, source))


def save(db: Session, caller: Caller, s: Services, id: str, answers: dict[str, str | None]) -> None:
    """None forgets an answer. No secret belongs here."""
    row = _load(db, caller, id, lock=True)
    if row.plan_run_id is None:
        merged = {k: v for k, v in (_answers(s, row) | answers).items() if v is not None}
        db.update(DraftRow, row.id, sealed_answers=s.vault.seal(merged, row.id))


def attach_state(db: Session, caller: Caller, draft_id: str, import_id: str | None) -> None:
    db.update(DraftRow, _load(db, caller, draft_id, lock=True).id, state_import_id=import_id)


def discard(db: Session, caller: Caller, draft_id: str) -> str:
    """Returns its Workspace's id."""
    row = _load(db, caller, draft_id, lock=True)
    db.delete(DraftRow, DraftRow.id == row.id)
    return row.workspace_id


def submit(
    s: Services, caller: Caller, draft: Draft, request: InstallRequest, secrets: dict[str, str]
) -> str:
    """The first plan's Run. Of two submissions, the second finds the first one's install plan."""
    subject = CompatibilityRequest(
        source_snapshot_id=draft.sync.source_snapshot_id, module_path=request.options.module_path
    )
    checked = compatibility.check(s, caller, draft.source.id, subject)
    request.preflight = Preflight(
        source_id=draft.source.id,
        source_snapshot_id=checked.report.source_snapshot_id,
        compatibility_check_run_id=checked.run.id if checked.run else "",
        compatibility_report_id=checked.report.id,
        install_config_id=DEFAULT_CONFIG_ID,
    )
    with s.database.write() as db:
        row = _load(db, caller, draft.row.id, lock=True)
        if (plan_id := row.install_plan_id) is None:
            request.initial_state_id = row.state_import_id
            request.options.secret_variables = secret_variables.keep(
                db, caller, s, row.workspace_id, request.capsule.name, secrets
            )
            made, _ = install.create(db, caller, s, row.workspace_id, new_id("try"), request)
            plan_id = made.install_plan.id
            db.update(DraftRow, row.id, install_plan_id=plan_id)
    return finish(s, caller, row.id, plan_id)


def finish(s: Services, caller: Caller, draft_id: str, plan_id: str) -> str:
    """Makes the Capsule, also after a crash. A refusal opens the draft again."""
    plan = coordinator.reconcile(s, caller, "install", plan_id, install.STEPS)
    request = InstallRequest.model_validate(plan.request)
    with s.database.write() as db:
        row = _load(db, caller, draft_id, lock=True)
        if plan.plan_run_id:
            if request.capsule.auto_update and row.plan_run_id is None:
                sources.update(db, caller, row.source_id, SourcePatch(auto_sync=True))
            db.update(DraftRow, row.id, plan_run_id=plan.plan_run_id, sealed_answers=None)
            return plan.plan_run_id
        if row.install_plan_id == plan.id:
            db.update(DraftRow, row.id, install_plan_id=None)
            secret_variables.drop(db, caller, request.options.secret_variables or {})
    why = plan.diagnostic or {}
    raise Invalid(why["message"], reason=why["code"])
