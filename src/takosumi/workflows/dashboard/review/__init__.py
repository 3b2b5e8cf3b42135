"""What a person needs to know about a Run, besides its diff, to decide what to do with it."""

from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Refusal
from takosumi.ledger import access, capsules, runs, sources
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.dependencies import pins
from takosumi.ledger.runs import kinds, logs, reviews, views
from takosumi.ledger.runs.stages import REVIEWABLE
from takosumi.ledger.state import outputs
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.documents import PlanOptions
from takosumi.ledger.tables.runs import RunRow, Stage
from takosumi.ledger.tables.sources import SnapshotRow
from takosumi.ledger.tables.state import OutputRow, StateVersionRow
from takosumi.schemas.capsules import Capsule
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.runs import AuditEvent, Run
from takosumi.schemas.sources import Source
from takosumi.schemas.state import Output
from takosumi.workflows.run_requests import apply as applies
from takosumi.workflows.run_requests import replan
from takosumi.workflows.services import Services


@dataclass(frozen=True)
class Again:
    same_commit: str
    wants_newest: bool
    offers_newest: bool


@dataclass(frozen=True)
class Review:
    run: Run
    stage: Stage
    options: PlanOptions | None
    capsule: Capsule | None
    source: Source | None
    commit_subject: str
    before: Run | None  # the Run that left the state which this one starts from
    new_inputs: bool  # a Dependency gives other values than it gave that Run
    newer: Run | None  # the Capsule's latest plan, if this is not it
    takes_approval: bool  # as a pull request's plan
    again: Again | None  # what repeating it would plan
    obstacle: Refusal | None
    diagnostics: list[Diagnostic]
    events: list[AuditEvent]
    output: Output | None

    @property
    def is_open(self) -> bool:
        return self.stage in REVIEWABLE

    @property
    def checks_unapplied(self) -> bool:
        """A drift check plans with today's configuration and Dependencies, applied or not."""
        run, before = self.run, self.before
        is_new = self.new_inputs or (before and before.install_config_id != run.install_config_id)
        return bool(run.type == "drift_check" and run.has_changes and is_new)

    @property
    def history(self) -> list[tuple[AuditEvent, datetime]]:
        return [(event, datetime.fromtimestamp(event.at / 1000, UTC)) for event in self.events]


def _inputs(db: Session, run: RunRow) -> dict[str, dict[str, str]]:
    return pins.values(pins.of_run(db, run))


def _newer(db: Session, run: RunRow) -> Run | None:
    query = sa.select(RunRow).where(
        RunRow.capsule_id == run.capsule_id,
        RunRow.kind.in_(kinds.DEPLOYING),
        RunRow.stage != Stage.CANCELLED,
        RunRow.number > run.number,
    )
    found = db.first(query.order_by(RunRow.number.desc()))
    return views.brief(found) if found else None


def _again(db: Session, run: RunRow) -> Again:
    same = replan.same_snapshot(db, run).resolved_commit
    return Again(same, replan.wants_newest(db, run), replan.offers_newest(run))


def read(db: Session, caller: Caller, s: Services, run_id: str) -> Review:
    run = access.load(db, caller, Action.READ, RunRow, run_id)
    capsule, stage = db.find(CapsuleRow, run.capsule_id), reviews.stage_now(db, run)
    base = db.find(StateVersionRow, run.base_state_version_id)
    before = db.find(RunRow, base.created_by_run_id) if base else None
    before = before if before and kinds.of(before).deploys else None
    output, is_planned = db.find(OutputRow, run.output_id), kinds.of(run).plans
    snapshot = db.find(SnapshotRow, run.source_snapshot_id)
    return Review(
        run=views.view(db, run),
        stage=stage,
        options=runs.plan_options(run) if is_planned else None,
        capsule=capsules.view(capsule) if capsule else None,
        source=sources.get(db, caller, run.source_id) if run.source_id else None,
        commit_subject=(snapshot and snapshot.commit_subject) or "",
        before=views.brief(before) if before else None,
        new_inputs=bool(before and run.plan_digest and _inputs(db, before) != _inputs(db, run)),
        newer=_newer(db, run) if is_planned and not kinds.of(run).is_trial else None,
        takes_approval=reviews.is_open_pull_request(db, run)
        and reviews.lacks_approvals(reviews.current(db, run)),
        again=_again(db, run) if is_planned else None,
        obstacle=applies.why_not_applicable(db, s, run) if stage in REVIEWABLE else None,
        diagnostics=logs.diagnostics(db, s.vault, run.id),
        events=views.audit_events(db, caller, run.id),
        output=outputs.view(s.vault, output) if output else None,
    )
