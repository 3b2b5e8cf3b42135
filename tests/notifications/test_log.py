"""A notification's end, on both databases. The test decides when each attempt is due."""

import pytest

from takosumi.base.errors import Failure
from takosumi.base.ids import now
from takosumi.ledger import runs
from takosumi.ledger.notifications import log
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.documents import PlanOptions
from takosumi.ledger.tables.notifications import NotificationRow
from takosumi.workflows import run_lifecycle
from takosumi.workflows.jobs import run_job
from takosumi.workflows.maintenance.sweep import sweep
from tests.support.repository import echo


@pytest.mark.slow
def test_attempts_keep_their_pause_and_come_to_an_end_and_old_entries_are_pruned(
    inside, repository, receiver
):
    def entries():
        return api.get(f"{api.home}/notifications").notifications

    def change(**values):
        with inside.database.write() as db:
            db.update(NotificationRow, first.id, **values)

    api = inside.api()
    plan = inside.install(api, repository(echo()))
    api.post(f"/runs/{plan.planRunId}/apply")
    inside.work(api)
    hook = {"name": "x", "kind": "webhook", "url": receiver.url}
    channel = api.post(f"{api.home}/notification-channels", hook).channel
    with inside.database.write() as db:
        of_a_pull_request = runs.create(
            db,
            "trial",
            api.workspace.id,
            runs.SYSTEM,
            PlanOptions(runner_id="r"),
            capsule=db.get(CapsuleRow, plan.capsuleId),
        )
    run_lifecycle.fail_or_cancel(
        inside.services, of_a_pull_request.id, Failure.of("plan_failed", "It failed.")
    )
    assert api.events("run.failed") and entries() == []
    api.set_policy(approvalRules=[{"alwaysRequire": True}])
    route = f"/capsules/{plan.capsuleId}/state-versions?generation=1"
    for _ in range(2):
        api.post(route, api.state(plan.capsuleId) | {"resources": []}, 202)
    second, first = entries()
    assert (first.event.type, first.event.data.run.type) == ("plan.needs_review", "restore")

    receiver.answers += [(500, {})] * 2
    change(attempts=6)
    for _ in range(2):  # as after a crash
        run_job(inside.services, "notify", first.id)
    assert (len(receiver.received), entries()[1].status) == (1, "pending")
    change(next_attempt_at=now())
    run_job(inside.services, "notify", first.id)
    assert (entries()[1].attempts, entries()[1].status) == (8, "failed")

    retry = f"/notifications/{first.id}/retry"
    api.call("PATCH", f"/notification-channels/{channel.id}", {"enabled": False})
    assert "turned off" in api.refused(409, "POST", retry).message
    api.call("PATCH", f"/notification-channels/{channel.id}", {"enabled": True})
    assert [api.post(retry, status=202).notification.status for _ in range(2)] == ["pending"] * 2
    run_job(inside.services, "notify", first.id)
    assert (entries()[1].attempts, entries()[1].status) == (9, "delivered")
    assert api.refused(409, "POST", retry).details.reason == "notification_delivered"
    assert len(api.events("notification_channel.retried")) == 1

    api.call("DELETE", f"/notification-channels/{channel.id}", status=204)
    run_job(inside.services, "notify", second.id)
    change(created_at=now() - log.RETENTION)
    sweep(inside.services)
    assert [(entry.id, entry.status) for entry in entries()] == [(second.id, "dropped")]
    assert "removed" in api.refused(409, "POST", f"/notifications/{second.id}/retry").message
    assert [request.headers["webhook-id"] for request in receiver.received] == [first.id] * 3
