"""Pushes that overlap with plans, applies and people."""

from datetime import timedelta

import pytest

from takosumi.base.ids import now
from takosumi.base.jobs.fair_queue import JobRow
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.notifications import NotificationRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.sources import SnapshotRow
from takosumi.workflows import reconciler
from tests.support.repository import echo, shell, thing, variable

BAD_APPLY = thing("bad", "1", shell("false"))


def version(number, more=""):
    return {"main.tf": variable("word", default='"a"') + echo(number) + more}


def applied(team, capsule):
    runs = team.api.runs(capsule)[::-1]
    return [run.resolvedCommit for run in runs if run.get("stateVersionId")][1:]


@pytest.mark.parametrize("jobs", [0, 1], ids=["before its plan", "before its apply"])
@pytest.mark.parametrize("intent", ["observe", "manual_plan"])
@pytest.mark.slow
def test_a_commit_that_is_overtaken_is_never_applied(team, repository, jobs, intent):
    code = repository(version(1))
    capsule = team.deploy(code)
    team.push(code, capsule, version(2))
    overtaken = team.newest(capsule)
    for _ in range(jobs):
        assert team.step(overtaken).type == "apply"

    newest = code.commit(version(3))
    team.sync(capsule, intent)
    team.work()

    assert team.api.run(overtaken.id).errorCode == "plan_superseded"
    assert applied(team, capsule) == [newest] and team.stands(capsule) == ("active", None)


@pytest.mark.slow
def test_a_revert_while_it_plans_leaves_nothing_to_do(team, repository):
    code = repository(version(1))
    capsule = team.deploy(code)
    assert team.api.get(f"/sources/{capsule.sourceId}").source.autoSync
    team.push(code, capsule, version(2))
    assert team.stands(capsule) == ("stale", "planning")

    team.push(code, capsule, version(1))
    team.work()

    assert applied(team, capsule) == [] and team.stands(capsule) == ("active", None)


@pytest.mark.slow
def test_a_sync_by_hand_starts_nothing_and_an_empty_plan_is_adopted(team, repository):
    code = repository(version(1))
    capsule = team.deploy(code)
    commit = code.commit({"README": "It may be read by anything."})

    team.sync(capsule, "manual_plan")
    assert team.stands(capsule) == ("stale", "awaiting_sync") and len(team.api.runs(capsule)) == 1
    team.sync(capsule)
    team.work()

    assert team.api.capsule(capsule.id).adoptedSourceRevision.resolvedCommit == commit
    assert team.stands(capsule) == ("active", None)


@pytest.mark.slow
def test_a_failed_apply_is_tried_once_and_then_the_fix_is_taken(team, repository):
    code = repository(version(1))
    capsule = team.deploy(code)
    team.push(code, capsule, version(2, BAD_APPLY))
    team.work()
    team.sync(capsule)
    assert team.stands(capsule) == ("error", "apply_failed") and len(team.api.runs(capsule)) == 2

    team.push(code, capsule, version(3))
    team.work()
    assert team.stands(capsule) == ("error", "awaiting_review")  # it destroys what was left
    team.apply(team.newest(capsule))

    assert team.api.outputs(capsule) == {"it": 3} and team.stands(capsule) == ("active", None)


@pytest.mark.slow
def test_a_failed_plan_is_tried_again_later_but_not_for_ever(team, repository):
    code = repository(version(1))
    capsule = team.deploy(code)
    team.push(code, capsule, {"main.tf": "{"})
    counts = []
    for _ in range(4):
        team.work()
        team.sync(capsule)
        counts.append(len(team.api.runs(capsule)) - 1)
        earlier = now() - timedelta(minutes=11)
        team.edit(RunRow, RunRow.capsule_id == capsule.id, finished_at=earlier)
        due = (CapsuleRow.id == capsule.id) & CapsuleRow.recheck_at.is_not(None)
        team.edit(CapsuleRow, due, recheck_at=earlier)
        reconciler.recheck_due(team.inside.services)

    assert counts == [1, 2, 3, 3] and team.stands(capsule) == ("stale", "plan_failed")


@pytest.mark.slow
def test_a_cancelled_plan_stays_cancelled_until_there_is_another_commit(team, repository):
    code = repository(version(1))
    capsule = team.deploy(code)
    team.push(code, capsule, version(2))

    team.api.post(f"/runs/{team.newest(capsule).id}/cancel")
    team.sync(capsule)
    assert team.stands(capsule) == ("stale", "plan_cancelled")
    team.push(code, capsule, version(3))
    team.work()

    assert team.api.outputs(capsule) == {"it": 3}


@pytest.mark.slow
def test_a_rollback_says_that_it_changes_the_ref_and_pauses_auto_update(team, repository):
    code = repository(version(1))
    capsule = team.deploy(code)
    code.commit(version(2))
    code.git("tag", "v2")
    snapshot = team.sync(capsule, "manual_plan", ref="v2").sourceSnapshotId
    pinned = team.configure(capsule, sourceSnapshotId=snapshot)
    assert (pinned.previousRef, pinned.ref) == ("main", "v2") and "rollback" not in pinned
    team.apply(pinned)

    back = team.step(
        team.api.post(f"/state-versions/{capsule.currentStateVersionId}/rollback-plan").run
    )
    assert (back.previousRef, back.ref, back.rollback) == ("v2", "main", True)
    team.apply(back)
    team.push(code, capsule, version(3))
    team.work()

    assert team.stands(capsule) == ("stale", "auto_update_paused")
    assert team.api.outputs(capsule) == {"it": 1} and team.api.capsule(capsule.id).autoUpdatePaused
    resumed = team.api.call("PATCH", f"/capsules/{capsule.id}", {"autoUpdate": True}).capsule
    assert resumed.condition.reason == "planning" and "autoUpdatePaused" not in resumed
    team.work()
    assert team.api.outputs(capsule) == {"it": 3}


@pytest.mark.slow
def test_it_neither_replaces_an_open_rollback_nor_undoes_a_failed_destroy(team, repository):
    sticky = thing("sticky", "1", shell("false", when="destroy"))
    code = repository(version(1, sticky))
    capsule = team.deploy(code)
    route = f"/state-versions/{capsule.currentStateVersionId}/rollback-plan"
    back = team.step(team.api.post(route).run)

    team.push(code, capsule, version(2, sticky))
    assert team.stands(capsule) == ("stale", "plan_open") and team.newest(capsule).id == back.id
    destroy = team.step(team.api.call("DELETE", f"/capsules/{capsule.id}").run)
    assert team.apply(destroy).status == "failed"
    team.push(code, capsule, version(3, sticky))

    assert (
        team.stands(capsule) == ("error", "apply_failed") and team.newest(capsule).id == destroy.id
    )


def test_the_order_of_commits_and_runs_survives_a_clock_that_steps_back(team, repository):
    code = repository(version(1))
    capsule = team.deploy(code)
    tomorrow = now() + timedelta(days=1)
    team.edit(SnapshotRow, SnapshotRow.source_id == capsule.sourceId, created_at=tomorrow)
    team.edit(RunRow, RunRow.capsule_id == capsule.id, created_at=tomorrow)

    commit = team.push(code, capsule, version(2))
    team.work()

    assert team.api.outputs(capsule) == {"it": 2} and team.newest(capsule).resolvedCommit == commit
    first = team.api.get(f"/sources/{capsule.sourceId}/snapshots", limit=1)
    rest = team.api.get(f"/sources/{capsule.sourceId}/snapshots", cursor=first.nextCursor)
    assert [snapshot.resolvedCommit for snapshot in rest.snapshots] == [commit]


@pytest.mark.slow
def test_a_plain_sync_fetches_every_lane_and_one_that_fails_says_so(team, repository):
    code = repository(version(1))
    capsule = team.deploy(code, auto=False)
    code.git("checkout", "-qb", "next")
    snapshot = team.sync(capsule, "manual_plan", ref="next").sourceSnapshotId
    team.apply(team.configure(capsule, sourceSnapshotId=snapshot))

    commit = code.commit(version(2))
    assert team.sync(capsule, "manual_plan").ref == "main"
    assert team.stands(capsule) == ("stale", "new_commit")
    assert team.apply(team.plan(capsule)).resolvedCommit == commit

    code.git("checkout", "-q", "main")
    code.git("branch", "-m", "next", "renamed")
    team.sync(capsule, "manual_plan")
    assert team.stands(capsule) == ("active", "sync_failed")
    code.git("branch", "-m", "renamed", "next")
    team.sync(capsule, "manual_plan")
    assert team.stands(capsule) == ("active", None)


@pytest.mark.slow
def test_a_capsule_that_waits_is_told_of_once_and_not_beside_its_run(team, repository):
    code = repository(version(1))
    capsule = team.deploy(code)
    channel = {"kind": "webhook", "url": "http://127.0.0.1:9/never-called"}
    for name, events in {"all": {}, "waits": {"events": ["capsule.waiting"]}}.items():
        team.api.post(f"{team.api.home}/notification-channels", channel | {"name": name} | events)

    def told(name):
        rows = team.inside.rows(
            NotificationRow, workspace_id=capsule.workspaceId, channel_name=name
        )
        return [
            row.event.data.waiting.reason if row.event.data.waiting else row.event.type
            for row in rows
        ]

    team.push(code, capsule, version(2))
    team.work()
    team.api.post(f"/runs/{team.configure(capsule, {'word': 'b'}).id}/cancel")
    assert told("all") == told("waits") == []
    team.push(code, capsule, {"main.tf": "{"})
    team.sync(capsule)
    assert told("all") == told("waits") == ["configuration_not_applied"]

    expected = {"expected": {"authorityGuard": team.api.capsule(capsule.id).authorityGuard}}
    team.api.post(f"/capsules/{capsule.id}/discard-configuration", expected)
    team.work()
    assert (told("all")[1:], told("waits")[1:]) == (["run.failed"], ["plan_failed"])


@pytest.mark.slow
def test_a_fault_in_the_reconciler_does_not_keep_an_apply_from_its_commit(team, repository):
    other = team.deploy(repository(version(1)), "other", auto=False)
    run = team.api.start_apply(team.install(repository(version(1))))
    need = {"producerCapsuleId": run.capsuleId, "outputs": {"word": {"from": "it", "to": "word"}}}
    team.api.post(f"/capsules/{other.id}/dependencies", need)
    lost = CapsuleRow.id == other.id
    team.edit(RunRow, RunRow.capsule_id == other.id, options={})  # it cannot be read as a plan

    assert team.step(run).status == "succeeded" and team.api.outputs(
        team.api.capsule(run.capsuleId)
    )
    assert team.inside.rows(JobRow, subject_id=other.id, name="reconcile")
    team.edit(CapsuleRow, lost, recheck_at=None)
