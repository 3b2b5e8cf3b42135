"""Drift checks, from the policy to the correction."""

from collections import Counter
from datetime import timedelta

import pytest

from takosumi.base.ids import now
from takosumi.ledger.tables.drift import ScheduleRow
from takosumi.ledger.workspaces.drift import next_check
from tests.support.programs import eventually
from tests.support.receivers import http_receiver
from tests.support.repository import block, echo


def test_turns_are_spread_evenly_and_keep_their_place():
    start, day = now(), timedelta(hours=24)
    turns = {id: next_check(id, 24, start) for id in (f"cap_{n:024x}" for n in range(10_000))}

    by_hour = Counter(turn.hour for turn in turns.values())
    assert len(by_hour) == 24 and max(by_hour.values()) < 500
    for id, turn in turns.items():
        assert start < turn <= start + day and next_check(id, 24, turn) == turn + day


@pytest.mark.slow
def test_scheduled_checks_tell_of_each_drift_once_and_the_deployed_commit_corrects_it(
    server, api, cli, repository
):
    def check():
        return api.wait(api.post(f"/capsules/{capsule.id}/drift-check").run)

    def scheduled():
        with server.database.write() as db:
            before = db.update(ScheduleRow, capsule.id, due_at=now(), run_id=None)
        with server.database.read() as db:
            return api.wait(api.run(eventually(lambda: db.get(ScheduleRow, before.id).run_id)))

    def told():
        return [entry.event for entry in api.get(f"{api.home}/notifications").notifications]

    paths = {name: server.world / f"{api.workspace.id}-{name}" for name in "ab"}
    files = "".join(
        block(f'resource "local_file" "{name}"', filename=f'"{path}"', content='"x"')
        for name, path in paths.items()
    )
    code = repository(files)
    capsule = api.deploy(code)
    cli("policy", "drift", "--every", 720, "-e", "prod*")
    assert "app@production" in cli("policy", "drift").out
    with http_receiver() as receiver:
        hook = {"name": "x", "kind": "webhook", "url": f"http://{receiver.host}/"}
        api.post(f"{api.home}/notification-channels", hook | {"events": ["drift.appeared"]})
        paths["a"].unlink()

        run = scheduled()

        assert (run.type, run.createdBy, run.hasChanges) == ("drift_check", "system", True)
        (event,) = told()
        assert [item.address for item in event.data.changedOutside.resources] == ["local_file.a"]
        assert "takosumi plan app --deployed" in cli("drift", "app", code=3).err
        assert len(told()) == 1 and not paths["a"].exists()
        paths["b"].unlink()
        assert check().hasChanges and [e.data.changedOutside["count"] for e in told()] == [2, 1]

        code.commit({"main.tf": files + echo()})
        api.sync(capsule.sourceId)
        correction = cli("plan", "app", "--deployed", "--json").json.run
        assert api.apply(correction).summary.add == 2 and api.capsule(capsule.id).status == "stale"
        paths["a"].unlink()
        assert check().hasChanges and len(told()) == 3
        eventually(lambda: len(receiver.received) == 3)

    cli("policy", "drift", "--off", code=1)
    cli("policy", "drift", "--off", "-e", "prod*")
    assert api.get(f"{api.home}/drift-schedule").checks == []


@pytest.mark.slow
def test_a_drift_check_finds_a_change_and_neither_supersedes_nor_applies(server, api, repository):
    path = server.world / f"{api.workspace.id}.txt"
    file = block('resource "local_file" "f"', filename=f'"{path}"', content='"x"')
    capsule = api.deploy(repository(file))
    waiting = api.wait(api.call("DELETE", f"/capsules/{capsule.id}").run)
    path.unlink()

    group = api.post(f"{api.home}/drift-check", status=201)

    run = api.wait(group.runs[0])
    assert (run.type, run.status, run.summary.add) == ("drift_check", "succeeded", 1)
    assert [item.address for item in api.diff(run).drift] == ["local_file.f"]
    api.refused(409, "POST", f"/runs/{run.id}/apply")
    assert api.run(waiting.id).status == "waiting_approval" and not path.exists()
    assert api.get(f"/run-groups/{group.runGroup.id}").runGroup.finishedAt == run.finishedAt
