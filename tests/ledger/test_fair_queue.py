"""The order in which jobs are given to DBOS."""

from threading import Thread

import pytest
import sqlalchemy as sa
from sqlalchemy.exc import OperationalError

from takosumi.base.database import Database
from takosumi.base.jobs import Jobs, dbos_table, fair_queue
from takosumi.base.jobs.fair_queue import JobRow
from takosumi.base.postgres import limit_stalls
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.server.active_jobs import ActiveJobs
from tests.support.ledger import race
from tests.support.programs import eventually


def test_jobs_that_join_while_others_end_leave_exactly_one_first(database, team):
    jobs, ended = Jobs(database), []

    def join():
        for pool in "abcde":
            team.do(jobs.line_up, f"runs.{pool}", "plan", "x", key=team.id, workspace_id=team.id)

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
        team.do(jobs.line_up, "runs", "plan", subject, key=team.id, workspace_id=team.id)

    with database.write() as db:
        first, known = sa.select(JobRow).filter_by(first_of=team.id), dbos_table.workflow_status(db)
        lost = db.first(first).id
        db.execute(sa.update(known).where(known.c.workflow_uuid == lost).values(status="ERROR"))
        assert fair_queue.abandoned(db) == [lost]
        for _ in range(2):
            jobs.requeue(db, lost)
        assert (fair_queue.abandoned(db), db.first(first).subject_id) == ([], "first")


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
