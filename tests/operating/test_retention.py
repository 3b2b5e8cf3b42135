from dataclasses import replace
from datetime import timedelta

import pytest
import sqlalchemy as sa
from dbos import DBOSClient, DBOSPortableJSONSerializer

from takosumi.base.database import Database, sqlite_url
from takosumi.base.ids import now
from takosumi.base.jobs import Jobs
from takosumi.base.settings import Retention
from takosumi.ledger import runs
from takosumi.ledger.runs import logs
from takosumi.ledger.tables.activity import ActivityRow
from takosumi.ledger.tables.discards import DiscardRow
from takosumi.ledger.tables.documents import PlanOptions
from takosumi.ledger.tables.runs import RunEventRow, RunRow
from takosumi.workflows import run_lifecycle
from takosumi.workflows.maintenance import retention, stats
from tests.operating.services import services
from tests.support.in_process import run_here
from tests.support.inside import Cut, CuttableDatabase
from tests.support.ledger import Team, race
from tests.support.programs import eventually
from tests.support.repository import echo


def ago(days):
    return now() - timedelta(days=days)


def prune(s):
    for chore in retention.CHORES:
        chore(s)


@pytest.mark.parametrize("engine", ["sqlite", "postgresql"])
@pytest.mark.slow
def test_workers_together_prune_only_what_nobody_can_come_back_to(engine, request, tmp_path):
    url = request.getfixturevalue("postgres").new_database() if engine == "postgresql" else None
    s = services(tmp_path, database_url=url, retention=Retention(log_days=1, plan_days=1))
    applied = {"applied_by": "a", "apply_started_at": ago(9)}
    spared = [
        {"finished_at": ago(0.9)},
        {"stage": "planned", "planned_at": ago(6)},
        {"stage": "awaiting_approval", "planned_at": ago(6)},
        {"stage": "applying"} | applied,
        {"stage": "failed", "collected": True, "needs_acknowledgement": True} | applied,
        {"stage": "failed", "collected": False} | applied,  # its node may return
        {"stage": "failed", "alert": "failure"},
    ]
    due = [{"stage": "planned"}, {"collected": True} | applied, *[{}] * 45]
    workspace, ids = Team(s.database).id, []
    old = {"stage": "succeeded", "planned_at": ago(9), "finished_at": ago(2), "plan_digest": "d"}
    with s.database.write() as db:
        for facts in spared + due:
            run = db.update(
                RunRow,
                runs.create(db, "plan", workspace, "a", PlanOptions(runner_id="r")).id,
                **old | facts,
            )
            run_lifecycle.log_message(s, db, run, "at work")
            ids.append(run.id)

    def pruned():
        with s.database.read() as db:
            assert db.count(sa.select(RunEventRow)) == len(ids)
            lines = [logs.read_lines(db, s.vault, id, None)[0] for id in ids]
            plans = [db.get(RunRow, id).plan_pruned for id in ids]
        assert ["was removed" in line.message for (line,) in lines] == plans
        return plans

    for_ever = s.settings.model_copy(update={"retention": Retention(log_days=0, plan_days=0)})
    prune(replace(s, settings=for_ever))
    assert not any(pruned())
    race(*[lambda: prune(s)] * 3)
    assert pruned() == [False] * len(spared) + [True] * len(due)
    with s.database.read() as db:
        left = stats.collect(db)
    assert (left.unacknowledged, left.runs["awaiting_approval"], left.runs["applying"]) == (1, 1, 1)


@pytest.mark.slow
def test_scheduled_runs_that_found_nothing_are_forgotten_and_all_that_mattered_stay(
    new_server, repository
):
    server, code = new_server().start(), repository(echo('"one"'))
    api = server.api()
    capsule = api.deploy(code)

    def sync():
        return api.sync(capsule.sourceId, intent="observe")

    def check():
        return api.wait(api.post(f"/capsules/{capsule.id}/drift-check").run)

    planned_from = sync()
    api.plan(capsule, sync=False)
    idle_sync, by_a_person, idle_check, last_check = sync(), sync(), check(), check()
    code.commit({"main.tf": echo('"two"')})
    new_commit, last_sync = sync(), sync()
    idle = {idle_sync.id, idle_check.id}
    scheduled = idle | {run.id for run in (planned_from, last_check, new_commit, last_sync)}

    def on_record():
        snapshots = api.get(f"/sources/{capsule.sourceId}/snapshots").snapshots
        return (
            {run.id for run in api.get(f"{api.home}/runs").runs},
            {snapshot.fetchedByRunId for snapshot in snapshots},
            {event.get("runId") for event in api.get(f"{api.home}/activity").events},
        )

    before, s = on_record(), services(server.data)
    with s.database.write() as db:
        db.execute(sa.update(RunRow).where(RunRow.id.in_(scheduled)).values(created_by="system"))
        checks = sa.update(ActivityRow).filter_by(run_id=idle_check.id)
        db.execute(checks.values(action="run.drift_check_scheduled"))
        for table in (RunRow, ActivityRow):
            for row in db.all(sa.select(table)):
                times = {n: at for n, at in row._asdict().items() if n.endswith("_at") and at}
                db.update(table, row.id, **{n: at - timedelta(91) for n, at in times.items()})
    prune(s)
    with s.database.write() as db:
        db.execute(sa.update(DiscardRow).values(created_at=ago(2)))
    prune(s)

    assert on_record() == tuple(ids - idle for ids in before) and by_a_person.id in before[0]
    assert len(list((server.data / "blobs" / "plans").iterdir())) == 1  # the applied diff
    assert api.wait(api.post(f"/capsules/{capsule.id}/drift-check").run).status == "succeeded"


@pytest.mark.slow
def test_old_runs_still_answer_everywhere_and_a_crash_leaves_no_blob_behind(
    new_server, repository, capsys
):
    server, code = new_server().start(), repository(echo('"first-value"'))
    api = server.sign_up(operator=True, session=True).new_workspace()
    applied = api.apply(api.install(code))
    capsule = api.capsule(applied.capsuleId)
    code.commit({"main.tf": echo('"two"')})
    unapplied = api.plan(capsule)
    check = api.wait(api.post(f"/capsules/{capsule.id}/drift-check").run)
    fresh = api.plan(capsule, sync=False)
    events = api.get(f"/runs/{unapplied.id}/logs").auditEvents
    with server.database.write() as db:
        db.execute(sa.update(RunRow).where(RunRow.id != fresh.id).values(finished_at=ago(91)))
    server.restart()
    eventually(lambda: api.run(unapplied.id).get("diffRemoved"), "the worker's sweep")
    assert {run.id for run in api.runs(capsule) if "diffRemoved" in run} == {unapplied.id, check.id}

    def stored():
        return len(list((server.data / "blobs" / "plans").iterdir()))

    assert stored() == 4 * 6  # a backup that is under way may still want them
    s, url = services(server.data), sqlite_url(server.data / "takosumi.db")
    with s.database.write() as db:
        db.execute(sa.update(DiscardRow).values(created_at=ago(2)))
    crashing = CuttableDatabase(url)
    crashing.commits_left = 0
    with pytest.raises(Cut):
        retention.delete_discarded(replace(s, database=crashing))
    prune(s)
    with s.database.read() as db:
        assert (stored(), db.count(sa.select(DiscardRow))) == (6 + 1, 0)

    def page(path):
        return api.http.get(server.url + path, headers={"Cookie": cookie}).raise_for_status().text

    cookie = f"takosumi_session={api.token}"
    for run in (unapplied, check):
        assert api.refused(409, "GET", f"/runs/{run.id}/plan").details.reason == "plan_removed"
        assert "no longer kept" in page(f"/runs/{run.id}")
    for run in (applied, unapplied):
        refusal = api.refused(409, "POST", f"/runs/{run.id}/policy-tests", {})
        assert refusal.details.reason == "plan_removed"
        assert "90 day" in api.log(run) and "90 day" in page(f"/runs/{run.id}/log")
        assert "90 day" in api.request("GET", f"/runs/{run.id}/stream").text
    assert api.get(f"/runs/{unapplied.id}/logs").auditEvents == events
    assert api.run(unapplied.id).planResources == unapplied.planResources
    assert api.diff(applied).resources and "first-value" in page(f"/runs/{applied.id}")
    assert "first-value" in page(f"/capsules/{capsule.id}/compare?first=0&second=1")
    env = server.env | {
        "TAKOSUMI_DEPLOY_CONTROL_URL": server.url,
        "TAKOSUMI_DEPLOY_CONTROL_TOKEN": api.token,
    }
    assert "no longer kept" in run_here(env, capsys, "status", unapplied.id).expect(0).err

    saved, elsewhere = server.folder / "saved.tar", {"TAKOSUMI_DATA_DIR": str(server.folder / "b")}
    run_here(env, capsys, "admin", "backup", saved).expect(0)
    key = ("--key-file", server.data / "master.key")
    run_here(env | elsewhere, capsys, "admin", "restore", saved, *key).expect(0)
    api.apply(fresh)
    back = api.post(f"/state-versions/{applied.stateVersionId}/rollback-plan").run
    assert api.wait(back).hasChanges

    server.stop()
    jobs = Jobs(database := Database(url))
    with database.write() as db:
        jobs.enqueue(db, "outbound", "notify", "msg_waiting", key="k")
    assert (jobs.forget(ago(1), 100), jobs.forget(now(), 2)) == (0, 2)
    assert jobs.forget(now(), 100) > 0
    queue = DBOSClient(
        system_database_engine=database.engine, serializer=DBOSPortableJSONSerializer()
    )
    assert [job.status for job in queue.list_workflows()] == ["ENQUEUED"]
