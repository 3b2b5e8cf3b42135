from datetime import timedelta
from functools import partial
from typing import get_args

import pytest

from takosumi.base.errors import Conflict, Forbidden, Refusal
from takosumi.base.ids import now
from takosumi.base.paging import Window
from takosumi.ledger import runs, workspaces
from takosumi.ledger.runs import kinds, listing, reviews, views
from takosumi.ledger.tables.documents import PlanOptions
from takosumi.ledger.tables.runs import Kind, RunRow, Stage
from takosumi.ledger.workspaces import members
from takosumi.schemas.runs import ApproveRequest, RunPage
from takosumi.schemas.workspaces import WorkspacePatch
from takosumi.workflows.jobs import JOBS
from tests.support.ledger import race

DIGEST = "sha256:reviewed"


def run_at(team, stage, mode="plan", **values):
    def make(db):
        options = PlanOptions(mode=mode, runner_id="opentofu-default")
        run = runs.create(db, "plan", team.id, team.owner.account_id, options=options)
        return db.update(RunRow, run.id, stage=stage, **values)

    return team.do(make)


def waiting(team, age=timedelta(0)):
    review = {"required": 1, "given": 0, "notByRequester": False, "reasons": ["destructive"]}
    facts = {"plan_digest": DIGEST, "review": review, "planned_at": now() - age}
    return run_at(team, Stage.AWAITING_APPROVAL, **facts)


def events(team, run):
    return [event.type for event in team.do(views.audit_events, team.owner, run.id)]


@pytest.mark.parametrize(("mode", "prefix"), [("plan", ""), ("destroy", "destroy_")])
def test_one_run_reads_as_a_plan_and_then_as_its_apply(team, mode, prefix):
    run, seen = run_at(team, Stage.QUEUED, mode), []
    for stage in (
        "running",
        "awaiting_approval",
        "planned",
        "apply_queued",
        "applying",
        "succeeded",
    ):
        if stage == "apply_queued":
            run = team.do(runs.queue_apply, run, team.owner.account_id, None)
        else:
            run = team.do(runs.move, run, Stage(stage))
        view = views.brief(run)
        seen.append((view.type, view.status, view.finished_at is not None))

    assert seen == [
        (f"{prefix}plan", "running", False),
        (f"{prefix}plan", "waiting_approval", True),
        (f"{prefix}plan", "succeeded", True),
        (f"{prefix}apply", "queued", False),
        (f"{prefix}apply", "running", False),
        (f"{prefix}apply", "succeeded", True),
    ]
    assert len(events(team, run)) == 7


def test_only_a_planned_run_reaches_an_apply_and_an_ended_one_never_moves(database, team):
    possible = set()
    for start in Stage:
        run = run_at(team, start)
        for end in Stage:
            with database.write() as db:
                try:
                    runs.move(db, run, end)
                except RuntimeError:
                    continue
                possible.add((start.value, end.value))
                db.update(RunRow, run.id, stage=start)

    assert {start for start, end in possible if end == "apply_queued"} == {"planned"}
    assert {start for start, end in possible if end == "applying"} == {"apply_queued"}
    assert {end for start, end in possible if start == "applying"} == {
        "succeeded",
        "failed",
        "cancelled",
    }
    assert not {start for start, _ in possible} & {"succeeded", "failed", "cancelled", "expired"}


def test_of_workers_that_claim_an_apply_at_once_one_gets_it(team):
    run = run_at(team, Stage.APPLY_QUEUED, applied_by=team.owner.account_id)

    def claim():
        try:
            return team.do(runs.move, run, Stage.APPLYING).stage
        except RuntimeError:
            return "refused"

    assert sorted(race(*[claim] * 6)) == ["applying", *["refused"] * 5]
    assert events(team, run).count("apply.started") == 1


def test_an_approval_needs_the_role_and_the_plan_and_counts_once(team):
    run, request = waiting(team), ApproveRequest(plan_digest=DIGEST)
    with pytest.raises(Forbidden):
        team.do(runs.approve, team.join("member"), run.id, request)
    with pytest.raises(Conflict, match="Review it again"):
        team.do(runs.approve, team.owner, run.id, ApproveRequest(plan_digest="sha256:other"))

    results = race(*[partial(team.do, runs.approve, team.owner, run.id, request)] * 4)

    assert {result.stage for result in results} == {"planned"}
    assert len(team.do(reviews.approvals, run)) == events(team, run).count("plan.approved") == 1


def test_lists_notice_an_approver_who_leaves_and_a_rule_that_tightens(team):
    approved, admin = waiting(team), team.join("admin")
    team.do(runs.approve, admin, approved.id, ApproveRequest())
    run_at(team, Stage.PLANNED, plan_digest=DIGEST, planned_at=now(), environment="production")

    def statuses():
        sent = team.do(views.list_runs, team.owner, team.id, Window()).runs
        shown, _ = team.do(listing.runs, team.owner, team.id, Window(), listing.Filter())
        assert [run.status for run in sent] == [entry.run.status for entry in shown]
        return [run.status for run in sent]

    assert statuses() == ["succeeded", "succeeded"]
    team.do(members.remove, team.owner, team.id, admin.account_id)
    assert statuses() == ["succeeded", "waiting_approval"]
    rules = {"approvalRules": [{"environments": ["production"], "alwaysRequire": True}]}
    team.do(workspaces.update, team.owner, team.id, WorkspacePatch(policy=rules))
    assert statuses() == ["waiting_approval", "waiting_approval"]


def test_the_runs_of_an_unknown_capsule_are_none_and_a_cursor_is_still_checked(team):
    waiting(team)
    assert team.do(views.list_runs, team.owner, team.id, Window(), "cap_none") == RunPage(runs=[])
    with pytest.raises(Refusal, match="cursor"):
        team.do(views.list_runs, team.owner, team.id, Window(1, "junk"), "cap_none")


def test_a_plan_expires_after_a_week(team):
    assert views.brief(waiting(team, timedelta(days=6, hours=23))).status == "waiting_approval"
    old = waiting(team, timedelta(days=7))
    assert views.brief(old).status == "expired"
    with pytest.raises(Conflict, match="more than a week old"):
        team.do(runs.approve, team.owner, old.id, ApproveRequest())


def test_cancelling_ends_a_waiting_run_but_only_asks_a_working_one_to_stop(team):
    idle, busy = waiting(team), run_at(team, Stage.APPLYING, applied_by=team.owner.account_id)

    assert team.do(runs.cancel, team.owner, idle.id).stage == "cancelled"
    with pytest.raises(Conflict, match="already ended"):
        team.do(runs.cancel, team.owner, idle.id)
    asked = team.do(runs.cancel, team.owner, busy.id)
    assert asked.stage == "applying" and asked.cancel_requested_at
    assert team.do(runs.cancel, team.owner, busy.id) == asked


def test_every_kind_is_in_the_table_and_its_job_exists():
    assert kinds.KINDS.keys() == set(get_args(Kind))
    assert {kind.job for kind in kinds.KINDS.values()} - {None} <= JOBS.keys()


def test_a_run_cannot_be_made_with_the_options_of_another_kind(team):
    with pytest.raises(TypeError, match="has no SyncOptions"):
        team.do(runs.create, "source_sync", team.id, "a", PlanOptions(runner_id="r"))
