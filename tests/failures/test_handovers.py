"""A job passes from one worker to another, and the first may come back."""

from dataclasses import replace

import pytest
import sqlalchemy as sa

from takosumi.base.errors import Cancelled
from takosumi.base.jobs import dbos_table
from takosumi.base.jobs.fair_queue import JobRow
from takosumi.ledger import runs
from takosumi.ledger.tables.runs import RunRow, Stage
from takosumi.runner.supervisor.folder import Job
from takosumi.workflows import run_lifecycle
from takosumi.workflows.jobs import JOBS, run_to_completion
from takosumi.workflows.maintenance.sweep import sweep
from tests.support.repository import echo, variable

pytestmark = pytest.mark.slow


def take_job(inside, run):
    """As the queue hands it to this node."""
    (job,) = inside.rows(JobRow, subject_id=run.id)
    with inside.database.write() as db:
        known, held = dbos_table.workflow_status(db), {"executor_id": inside.services.node_id}
        mine = sa.update(known).where(known.c.workflow_uuid == job.id)
        assert db.execute(mine.values(status="PENDING", **held)).rowcount
    return job


def test_a_lost_workers_plan_that_can_no_longer_begin_still_ends(inside, repository):
    s, api = inside.services, inside.api()
    code = repository(variable("given", default='"none"') + echo("var.given"))
    producer, consumer = (inside.install(api, code, name=name).capsuleId for name in "ab")
    with inside.database.write() as db:
        db.delete(JobRow, JobRow.key == consumer)  # the install's, which no worker has ended
    run = api.post(f"/capsules/{consumer}/plan").run
    with inside.database.write() as db:
        run_lifecycle.claim(replace(s, node_id="node_lost"), db, run.id)
    takes = {"producerCapsuleId": producer, "outputs": {"given": {"from": "it", "to": "given"}}}
    api.post(f"/capsules/{consumer}/dependencies", takes)

    run_to_completion(s, take_job(inside, run).id, "plan", run.id)

    assert api.run(run.id).get("errorCode") == "dependency_outputs_unavailable"
    assert not inside.rows(JobRow, subject_id=run.id)


def test_a_worker_that_stalled_neither_ends_an_apply_nor_answers_for_it(inside, repository):
    s, api = inside.services, inside.api()
    run = api.post(f"/runs/{inside.install(api, repository(echo())).planRunId}/apply").run

    JOBS["plan"].give_up(s, run.id, Cancelled())  # it finds that the plan is no longer its own
    assert api.run(run.id).status == "queued"

    # It has prepared the apply, but another node claims it, and is lost.
    (folder := s.job_folder(run.id)).create()
    folder.describe(Job([], True, 1, 1, 1))
    with inside.database.write() as db:
        runs.move(db, runs.assign(db, runs.lock(db, run.id), "node_lost"), Stage.APPLYING)
    inside.work(api)
    sweep(s, records=False)

    (row,) = inside.rows(RunRow, id=run.id)
    assert (row.error_code, row.collected) == ("interrupted", False)  # its state may yet arrive
    assert not folder.path.exists()
