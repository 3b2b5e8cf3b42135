"""Module code can write the files from which an apply's result is read."""

import json

import pytest

from takosumi.ledger import runs
from takosumi.ledger.tables.runs import PlanRow, RunRow, Stage
from takosumi.runner.supervisor.folder import Job
from takosumi.runner.tofu.state import empty_state
from takosumi.workflows.apply.job import attach
from tests.support.repository import echo


@pytest.mark.slow
def test_an_apply_ends_and_keeps_both_states_whatever_its_files_hold(inside, repository):
    s, api = inside.services, inside.api()
    run = api.post(f"/runs/{inside.install(api, repository(echo())).planRunId}/apply").run
    no_zip, saved = s.blobs.put("plans", b"no zip"), json.loads(empty_state())
    checkpoint = s.blobs.put("checkpoints", json.dumps(saved).encode())
    with inside.database.write() as db:
        runs.move(db, runs.assign(db, runs.lock(db, run.id), s.node_id), Stage.APPLYING)
        db.update(RunRow, run.id, checkpoint_ref=checkpoint)
        db.update(PlanRow, run.id, plan_ref=no_zip)
    (folder := s.job_folder(run.id)).create()
    folder.describe(Job([], True, 1, 1, 1))
    folder.started_file.touch()
    instance = {"attributes": {"n": "HUGE"}, "sensitive_attributes": [[{"value": "n"}]]}
    resource = {"mode": "managed", "type": "t", "name": "n", "instances": [instance]}
    strange = json.dumps(saved | {"resources": [resource]}).replace('"HUGE"', "1e" + "9" * 20)
    folder.state_file.write_text(strange)

    attach(s, run.id)

    run = api.run(run.id)
    assert run.errorCode == "interrupted"
    assert [(item.action, item.outcome) for item in run.unsettledResources] == [
        ("create", "unknown")
    ]
    kept = {
        version.get("beside", False): api.request("GET", f"/state-versions/{version.id}/state").text
        for version in api.state_versions(run.capsuleId)
    }
    assert kept == {True: strange, False: json.dumps(saved)}
