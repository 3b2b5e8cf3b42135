"""The scheduler after downtime, with several workers, on both databases."""

from dataclasses import replace
from datetime import timedelta

import pytest
import sqlalchemy as sa

from takosumi.base.errors import Failure
from takosumi.base.ids import new_id, now
from takosumi.base.settings import RunnerProfile
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.drift import ScheduleRow
from takosumi.workflows import run_lifecycle
from takosumi.workflows.updates import drift_schedule
from tests.support.ledger import race
from tests.support.repository import echo


@pytest.mark.slow
def test_overdue_checks_start_a_few_at_a_time_once_each_and_a_lasting_failure_is_told_once(
    inside, repository, receiver
):
    def fall_behind(*where):
        with inside.database.write() as db:
            late = sa.update(ScheduleRow).filter_by(workspace_id=api.workspace.id).where(*where)
            db.execute(late.values(due_at=now() - timedelta(days=30)))

    def look():
        workers = [replace(inside.services, node_id=f"node-{n}") for n in range(3)]
        race(*(lambda s=s: drift_schedule.check_due(s) for s in workers))
        return inside.waiting(api)

    def fail(runs):
        for run in runs:
            run_lifecycle.fail_or_cancel(
                inside.services, run.id, Failure.of("plan_failed", "It failed.")
            )
        return [run.capsule_id for run in runs]

    api = inside.api()
    api.set_policy(driftChecks=[{"everyHours": 720}])
    plan = inside.install(api, repository(echo()))
    api.post(f"/runs/{plan.planRunId}/apply")
    fall_behind()
    assert [run.kind for run in look()] == ["plan"]
    inside.work(api)
    with inside.database.write() as db:
        model = db.get(CapsuleRow, plan.capsuleId)._asdict()
        odd = [{"environment": "dev"}, {"status": "error"}, {"status": "destroyed"}]
        for n, own in enumerate([*odd, *[{}] * 9]):
            db.insert(CapsuleRow, **model | {"id": new_id("cap"), "name": f"copy-{n}"} | own)
    rules = [{"environments": ["prod*"], "everyHours": hours} for hours in (720, 700)]
    api.set_policy(driftChecks=rules)
    checks = api.get(f"{api.home}/drift-schedule").checks
    assert [check.everyHours for check in checks] == [700] * 11
    hook = {"name": "x", "kind": "webhook", "url": receiver.url}
    api.post(f"{api.home}/notification-channels", hook)

    for _ in range(2):
        fall_behind()
        first = look()
        assert len(first) == 6 and look() == first
        fall_behind(ScheduleRow.id == first[0].capsule_id)  # it falls due again while it waits
        checked = fail(first[1:]) + fail(look())
        assert len(checked) == len({*checked}) == 10 and look() == []
        assert len(api.get(f"{api.home}/notifications").notifications) == 10

    # The checks of a pool without a worker neither pile up nor keep the others from their turns.
    far = {"opentofu-default": RunnerProfile(pool="far")}
    settings = inside.services.settings.model_copy(update={"runner_profiles": far})
    fall_behind()
    for _ in range(2):
        drift_schedule.check_due(replace(inside.services, settings=settings))
    assert len(inside.waiting(api)) == 2
    fall_behind()
    drift_schedule.check_due(inside.services)
    assert len(inside.waiting(api)) == 4
    fail(inside.waiting(api))
    while waiting := look():
        fail(waiting)

    with inside.statements() as statements:
        drift_schedule.check_due(inside.services)
    assert len(statements) == 1
    api.set_policy()
    assert inside.rows(ScheduleRow, workspace_id=api.workspace.id) == []
