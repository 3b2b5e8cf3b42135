"""A deployment that someone is still describing. It ends as an install plan, and only as one."""

from contextlib import suppress
from dataclasses import dataclass

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Invalid
from takosumi.base.ids import digest, new_id, now
from takosumi.ledger import drafts, sources
from takosumi.ledger.access import Caller
from takosumi.ledger.capsules import install_plans
from takosumi.ledger.tables.capsules import DraftRow
from takosumi.ledger.tables.documents import StoredState
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.sources import SourceRow
from takosumi.ledger.tables.state import StateImportRow
from takosumi.schemas.capsules import DEFAULT_CONFIG_ID
from takosumi.schemas.installs import InstallRequest, Preflight
from takosumi.schemas.modules import CompatibilityRequest
from takosumi.schemas.selection import full_name
from takosumi.schemas.sources import SourceCreate, SourcePatch
from takosumi.workflows.capsules import coordinator, draft_sources, install, secret_variables
from takosumi.workflows.configuration import compatibility
from takosumi.workflows.services import Services
from takosumi.workflows.updates import sync


@dataclass(frozen=True)
class Draft:
    row: DraftRow
    source: SourceRow
    sync: RunRow
    answers: dict[str, str]
    state: StoredState | None  # the uploaded one, unless it has grown too old


def _view(db: Session, s: Services, row: DraftRow) -> Draft:
    upload = db.find(StateImportRow, row.state_import_id)
    state = upload.document if upload and upload.expires_at > now() else None
    return Draft(
        row,
        db.get(SourceRow, row.source_id),
        db.get(RunRow, row.sync_run_id),
        drafts.answers_of(s.vault, row),
        state,
    )


def get(db: Session, caller: Caller, s: Services, draft_id: str) -> Draft:
    return _view(db, s, drafts.load(db, caller, draft_id))


def unfinished(db: Session, caller: Caller, s: Services, workspace_id: str) -> list[Draft]:
    return [_view(db, s, row) for row in drafts.list_unfinished(db, caller, workspace_id)]


def _start_sync(db: Session, caller: Caller, s: Services, source: SourceRow, ref: str) -> str:
    return sync.start(db, s, source, ref, source.default_path, "manual_plan", caller.account_id).id


def _source_for(
    db: Session, caller: Caller, s: Services, wanted: SourceCreate
) -> tuple[SourceRow, bool]:
    """And whether it is new."""
    query = sa.select(SourceRow.id).filter_by(workspace_id=wanted.workspace_id)
    before = set(db.execute(query).scalars())
    source = sources.reuse_or_create(db, caller, s.settings, s.vault, wanted)
    return source, source.id not in before and source.created_by == caller.account_id


def begin(db: Session, caller: Caller, s: Services, key: str, wanted: SourceCreate) -> str:
    """The same key and Source give the same draft."""
    source, is_new = _source_for(db, caller, s, wanted)
    draft_id = (
        "draft_"
        + digest(f"{caller.account_id} {source.id} {wanted.default_ref} {key}".encode())[-24:]
    )
    if db.find(DraftRow, draft_id) is None:
        drafts.create(
            db, caller, draft_id, source, _start_sync(db, caller, s, source, wanted.default_ref)
        )
    if is_new:
        drafts.save_answers(db, caller, s.vault, draft_id, draft_sources.note(source))
    return draft_id


def fetch_again(
    db: Session, caller: Caller, s: Services, draft_id: str, wanted: SourceCreate | None = None
) -> None:
    """From the same Source or from another. The answers stay."""
    row = drafts.load(db, caller, draft_id, lock=True)
    source, ref = db.get(SourceRow, row.source_id), db.get(RunRow, row.sync_run_id).ref or ""
    is_new = False
    if wanted:
        ref = wanted.default_ref
        wanted = wanted.model_copy(update={"workspace_id": row.workspace_id})
        source, is_new = _source_for(db, caller, s, wanted)
    drafts.record_sync(db, row, source.id, _start_sync(db, caller, s, source, ref))
    is_gone = source.id != row.source_id and draft_sources.let_go(db, s, row, caller.account_id)
    if wanted and is_new:
        if is_gone and source.name != wanted.name:  # the one that has gone may have had that name
            with suppress(Conflict):
                sources.update(db, caller, source.id, SourcePatch(name=wanted.name))
        note = draft_sources.note(db.get(SourceRow, source.id))
        drafts.save_answers(db, caller, s.vault, row.id, note)


def widen(
    db: Session, caller: Caller, s: Services, draft_id: str, name: str, module: str | None
) -> None:
    """The same module, as one of the whole repository. `name` is for a new Source."""
    draft = get(db, caller, s, draft_id)
    source = draft.source
    if source.default_path != "." and not draft.row.install_plan_id:
        wanted = SourceCreate(
            workspace_id=source.workspace_id,
            name=name,
            url=source.url,
            default_ref=draft.sync.ref or source.default_ref,
            auth_connection_id=source.auth_connection_id,
        )
        fetch_again(db, caller, s, draft_id, wanted)
        drafts.save_answers(db, caller, s.vault, draft_id, {"module": module})


def discard(db: Session, caller: Caller, s: Services, draft_id: str) -> str:
    """Returns its Workspace's id."""
    row = drafts.load(db, caller, draft_id, lock=True)
    drafts.discard(db, row)
    draft_sources.let_go(db, s, row, caller.account_id)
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
        row = drafts.load(db, caller, draft.row.id, lock=True)
        if (plan_id := row.install_plan_id) is None:
            request.initial_state_id = row.state_import_id
            request.options.secret_variables = secret_variables.create(
                db, caller, s, row.workspace_id, full_name(request.capsule), secrets
            )
            made, _ = install.create(db, caller, s, row.workspace_id, new_id("try"), request)
            plan_id = made.install_plan.id
            drafts.mark_submitted(db, row, plan_id)
    return finish(s, caller, row.id, plan_id)


def finish(s: Services, caller: Caller, draft_id: str, plan_id: str) -> str:
    """Makes the Capsule, also after a crash. A refusal opens the draft again."""
    plan = coordinator.reconcile(s, caller, "install", plan_id, install.STEPS)
    request = install_plans.request_of(plan, InstallRequest)
    with s.database.write() as db:
        row = drafts.load(db, caller, draft_id, lock=True)
        if plan.plan_run_id:
            drafts.mark_installed(db, row, plan.plan_run_id)
            return plan.plan_run_id
        if row.install_plan_id == plan.id:
            drafts.reopen(db, row)
            secret_variables.drop(db, caller, request.options.secret_variables or {})
    why = plan.diagnostic
    raise Invalid(why.message, reason=why.code) if why else Invalid("It has not ended. Try again.")
