"""The order in which jobs are given to DBOS, and what we assume of its table."""

import json
import subprocess
import sys
from threading import Thread

import pytest
import sqlalchemy as sa
from sqlalchemy.exc import OperationalError

from takosumi.base.database import Database
from takosumi.base.jobs import Jobs, dbos_table, fair_queue, migrate_queue, system_url
from takosumi.base.jobs.fair_queue import JobRow
from takosumi.base.migrations import migrate
from takosumi.base.postgres import limit_stalls
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.server.active_jobs import ActiveJobs
from tests.support.ledger import race
from tests.support.programs import eventually

# A process has one DBOS, so this worker gets its own. It takes five jobs, one at a time.
WORKER = """
import json, os, sys, time
from takosumi.base.database import Database
from takosumi.base.jobs import engine, fair_queue

database, seen = Database(sys.argv[1]), []

def work(job_id, name, subject):
    with database.read() as db:
        holders = [node for node in ("mine", "other") if fair_queue.is_held_by(db, job_id, node)]
        seen.append([subject, holders, job_id in fair_queue.abandoned(db)])

def ended():
    with database.read() as db:
        return len(fair_queue.abandoned(db))

engine.launch(database, "mine", {"runs": engine.Queue(1, poll_seconds=0.05)}, ["plan"], work)
while ended() < 5:
    time.sleep(0.05)
print(json.dumps(seen), flush=True)
os._exit(0)
"""


def test_jobs_that_join_while_others_end_leave_exactly_one_first(database, team):
    jobs, ended = Jobs(database), []

    def join():
        for pool in "abcde":
            team.do(
                jobs.enqueue_ordered, f"runs.{pool}", "plan", "x", key=team.id, workspace_id=team.id
            )

    def end_first():
        with database.write() as db:
            if first := db.first(sa.select(JobRow).filter_by(first_of=team.id)):
                jobs.finish(db, first.id)
                ended.append(first.id)
        return first

    race(join, join, join, lambda: [end_first() for _ in range(15)])
    while end_first():
        pass

    assert len(set(ended)) == 15
    assert not team.do(fair_queue.abandoned)


def test_a_job_that_dbos_gave_up_is_given_to_it_again_and_keeps_its_place(database, team):
    jobs = Jobs(database)
    for subject in ("first", "second"):
        team.do(jobs.enqueue_ordered, "runs", "plan", subject, key=team.id, workspace_id=team.id)

    with database.write() as db:
        first, known = sa.select(JobRow).filter_by(first_of=team.id), dbos_table.workflow_status(db)
        lost = db.first(first).id
        db.execute(sa.update(known).where(known.c.workflow_uuid == lost).values(status="ERROR"))
        assert fair_queue.abandoned(db) == [lost]
        for _ in range(2):
            jobs.requeue(db, lost)
        assert (fair_queue.abandoned(db), db.first(first).subject_id) == ([], "first")


def test_dbos_has_the_columns_that_we_read(database, team):
    team.do(Jobs(database).enqueue_ordered, team.id, "plan", "x", key=team.id, workspace_id=team.id)

    with database.read() as db:
        job = db.first(sa.select(JobRow).filter_by(key=team.id))
        known = dbos_table.workflow_status(db)
        row = db.execute(sa.select(known).where(known.c.workflow_uuid == job.id)).one()

    assert row._asdict() == {
        "workflow_uuid": job.id,
        "queue_name": team.id,
        "status": "ENQUEUED",
        "priority": job.turn,
        "executor_id": None,
    }


def test_dbos_has_a_partial_index_with_the_condition_that_we_repeat(database):
    with database.write() as db:
        known = dbos_table.workflow_status(db)
        if not database.is_sqlite:  # the table is too small for an index to pay
            db.execute(sa.text("SET LOCAL enable_seqscan = off"))

        def plan(*where):
            query = sa.select(sa.func.min(known.c.priority)).filter_by(queue_name="runs")
            text = query.where(*where).compile(db.connection, compile_kwargs={"literal_binds": 1})
            explain = "EXPLAIN QUERY PLAN" if database.is_sqlite else "EXPLAIN"
            return str(db.execute(sa.text(f"{explain} {text}")).all())

        assert "idx_workflow_status_in_flight" in plan(dbos_table.is_open(known))
        assert "idx_workflow_status_in_flight" not in plan()


@pytest.fixture(scope="module")
def worked_off(new_database):
    """A real worker's account of four jobs of one Workspace, and a later one of another."""
    database = new_database()
    migrate(database)
    migrate_queue(database)
    jobs = Jobs(database)
    for name in ("a1", "a2", "a3", "a4", "b2"):  # a Workspace and a turn
        with database.write() as db:
            jobs.enqueue_ordered(db, "runs", "plan", name, key=name, workspace_id=name[0])
    argv = [sys.executable, "-c", WORKER, system_url(database)]
    done = subprocess.run(argv, stdout=subprocess.PIPE, check=True, timeout=120)
    return database, json.loads(done.stdout)


@pytest.mark.slow
def test_dbos_runs_a_lower_priority_first(worked_off):
    _, seen = worked_off

    assert [subject[1] for subject, _, _ in seen] == ["1", "2", "2", "3", "4"]


def test_dbos_calls_a_job_pending_while_its_node_works_and_no_longer(worked_off):
    database, seen = worked_off

    assert [(holders, is_abandoned) for _, holders, is_abandoned in seen] == [(["mine"], False)] * 5
    with database.read() as db:
        known = dbos_table.workflow_status(db)
        assert db.execute(sa.select(known.c.status)).scalars().all() == ["SUCCESS"] * 5
        assert not any(fair_queue.is_held_by(db, id, "mine") for id in fair_queue.abandoned(db))


def test_a_job_that_waits_for_its_run_is_not_taken_for_dropped():
    """After a restart, an apply's job waits for hours behind the thread that picked it up."""
    busy, entered = ActiveJobs(), []

    def job():
        with busy.on("job_1", "run_1"):
            entered.append(True)

    with busy.on("run_1", "run_1"):
        (waiting := Thread(target=job)).start()
        eventually(lambda: "job_1" in busy.jobs)
        assert not entered
    waiting.join()

    assert entered and not busy.jobs and not busy.subjects


@pytest.mark.slow
def test_a_stalled_process_loses_its_locks_and_takes_that_for_an_outage(database, team):
    if database.is_sqlite:
        pytest.skip("one machine")
    stalled = Database(database.engine.url.render_as_string(hide_password=False))
    limit_stalls(stalled, 1)

    with pytest.raises(OperationalError), stalled.write() as db:
        db.get(WorkspaceRow, team.id, lock=True)
        team.do(lambda other: other.get(WorkspaceRow, team.id, lock=True))
        db.get(WorkspaceRow, team.id)
