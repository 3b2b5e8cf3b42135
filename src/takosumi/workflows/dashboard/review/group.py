"""Reviewing a RunGroup one layer at a time, producers first."""

from collections import Counter
from dataclasses import dataclass

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Refusal
from takosumi.ledger import access
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.runs import groups, listing, reviews, views
from takosumi.ledger.runs.stages import REVIEWABLE, WORKING
from takosumi.ledger.tables.runs import RunGroupRow, RunRow, Stage
from takosumi.schemas.runs import ApplyRequest
from takosumi.workflows.run_requests import apply as applies
from takosumi.workflows.services import Services

PAGE = 100


@dataclass(frozen=True)
class Member:
    layer: int
    entry: listing.Entry
    stage: Stage
    obstacle: Refusal | None
    awaits_caller: bool
    remarks: bool  # what its diff does not show


@dataclass(frozen=True)
class GroupReview:
    group: RunGroupRow
    counts: Counter[str]
    members: list[Member]  # of one page

    @property
    def turn(self) -> int | None:
        """A later layer is planned again when this one is applied, so it waits."""
        open_ = (m for m in self.members if m.stage in WORKING | REVIEWABLE and not m.obstacle)
        return next((member.layer for member in open_), None)

    @property
    def is_busy(self) -> bool:
        turn = self.turn
        return any(m.layer == turn and m.stage in WORKING for m in self.members)

    def due(self, stage: str) -> list[Member]:
        turn = self.turn
        return [m for m in self.members if (m.layer, m.stage, m.obstacle) == (turn, stage, None)]


def read(db: Session, caller: Caller, s: Services, group_id: str, page: int) -> GroupReview:
    group = access.load(db, caller, Action.READ, RunGroupRow, group_id)
    order = [(id, number) for number, layer in enumerate(group.layers, 1) for id in layer]
    layers = dict(order[(page - 1) * PAGE : page * PAGE])
    query = sa.select(RunRow).where(RunRow.run_group_id == group.id, RunRow.capsule_id.in_(layers))
    newest = {run.capsule_id: run for run in db.all(query.order_by(RunRow.number))}
    rows, members = [newest[id] for id in layers], []
    for layer, run, entry in zip(layers.values(), rows, listing.entries(db, rows), strict=True):
        stage = reviews.stage_now(db, run)
        obstacle = applies.why_not_applicable(db, s, run) if stage in REVIEWABLE else None
        whole = views.view(db, run) if stage in REVIEWABLE else entry.run
        remarks = bool(whole.policy_findings or whole.lifecycle_actions or whole.previous_ref)
        remarks |= any(use.changed for use in whole.consumed_interfaces or [])
        is_mine = reviews.awaits_approval_by(db, run, caller)
        members.append(Member(layer, entry, stage, obstacle, is_mine, remarks))
    return GroupReview(group, listing.status_counts(db, group), members)


def apply(db: Session, caller: Caller, s: Services, group_id: str, digests: dict[str, str]) -> None:
    for run in groups.seen(db, caller, group_id, digests):
        applies.request_apply(db, caller, s, run.id, ApplyRequest(plan_digest=digests[run.id]))
