"""Equal files are stored once, and files that nothing needs expire."""

import os
import threading
from datetime import timedelta

import pytest
import sqlalchemy as sa

from takosumi.base.errors import Conflict, Unavailable
from takosumi.base.ids import now
from takosumi.ledger import runs
from takosumi.ledger.tables.discards import DiscardRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.sources import SnapshotRow, SourceRow
from takosumi.workflows.maintenance import old_snapshots, retention
from takosumi.workflows.updates import sync
from tests.operating.services import services
from tests.support.in_process import run_here
from tests.support.repository import echo


def age(s, days, *tables):
    with s.database.write() as db:
        for table in tables:
            for row in db.all(sa.select(table)):
                times = {n: at for n, at in row._asdict().items() if n.endswith("_at") and at}
                db.update(table, row.id, **{n: at - timedelta(days) for n, at in times.items()})


def sweep_two_days(s):
    for _ in range(2):
        for chore in retention.CHORES:
            chore(s)
        age(s, 2, DiscardRow)


def stored(server):
    return {f"snapshots/{path.name}" for path in (server.data / "blobs/snapshots").iterdir()}


@pytest.mark.slow
def test_equal_files_are_stored_once_in_a_workspace_and_never_shared_with_another(
    api, server, repository, cli
):
    code = repository({"infra/main.tf": echo(), "infra/data/big": os.urandom(1 << 20)})
    capsule = api.deploy(code, path="infra")
    for number in range(3):
        code.commit({"README": str(number)})
        api.sync(capsule.sourceId)
    cli("plan", "app", "--local", code.path)
    theirs = server.api()
    their_source = theirs.capsule(theirs.install(code, path="infra").capsuleId).sourceId
    (apart,) = theirs.get(f"/sources/{their_source}/snapshots").snapshots

    listed = api.get(f"/sources/{capsule.sourceId}/snapshots").snapshots
    assert len({it.resolvedCommit for it in listed}) == 4
    assert {it.archiveDigest for it in listed} == {apart.archiveDigest}
    with server.database.read() as db:
        own = db.all(sa.select(SnapshotRow).filter_by(workspace_id=api.workspace.id))
    ((archive_ref, _),) = {(row.archive_ref, row.tree_ref) for row in own}
    assert len(own) == 5 and archive_ref != apart.archiveRef


@pytest.mark.slow
def test_only_files_that_nothing_needs_expire_and_a_rollback_and_a_destroy_still_work(
    new_server, repository, capsys
):
    server, code = new_server().start(), repository(echo('"first"'))
    api = server.sign_up(operator=True, session=True).new_workspace()
    first = api.apply(api.install(code))
    capsule = api.capsule(first.capsuleId)
    source = f"/sources/{capsule.sourceId}"

    def push(value):
        code.commit({"main.tf": echo(f'"{value}"'), "a.json": "{}"})
        return api.sync(capsule.sourceId)

    env = server.env | {
        "TAKOSUMI_DEPLOY_CONTROL_URL": server.url,
        "TAKOSUMI_DEPLOY_CONTROL_TOKEN": api.token,
    }
    only_fetched, planned = push("last"), push("planned")
    unapplied = api.plan(capsule, sync=False)
    report = api.post(f"{source}/compatibility-check", {"capsuleId": capsule.id}).report
    rules = push("rules")
    check = {
        "name": "c",
        "command": ["true"],
        "effect": "deny",
        "rules": {"sourceSnapshotId": rules.sourceSnapshotId},
    }
    push("second")
    api.apply(api.plan(capsule, sync=False))
    (code.path / "main.tf").write_text(echo('"local"'))
    tried = run_here(env, capsys, "plan", "app", "--local", code.path, "--json").expect(0).json.run
    api.set_policy(checks=[check])
    push("last")
    before, s = stored(server), services(server.data)

    age(s, 29, RunRow, SnapshotRow)
    sweep_two_days(s)
    assert stored(server) == before
    age(s, 2, RunRow, SnapshotRow)
    sweep_two_days(s)

    listed = api.get(f"{source}/snapshots").snapshots
    removed = {it.id for it in listed if "filesRemoved" in it}
    assert removed == {only_fetched.sourceSnapshotId, planned.sourceSnapshotId}
    # The plan's and the working tree's. The head shares those that were only fetched.
    assert len(before - stored(server)) == 4
    old, its = {"sourceSnapshotId": planned.sourceSnapshotId}, f"/capsules/{capsule.id}"
    for request in (
        ("GET", f"{source}/snapshots/{planned.sourceSnapshotId}/install-modules"),
        ("GET", f"{source}/snapshots/{planned.sourceSnapshotId}/file?path=a.json"),
        ("POST", f"{source}/compatibility-check", old),
        ("POST", f"{its}/plan", {"compatibilityReportId": report.id}),
        ("POST", f"{its}/destroy-plan", old),
        ("POST", f"{its}/trials", {"sourceSnapshotId": tried.sourceSnapshotId}),
        ("POST", f"{its}/working-trees?base={planned.sourceSnapshotId}"),
    ):
        assert api.refused(409, *request).details.reason == "snapshot_removed", request
    for page in (f"/runs/{unapplied.id}", f"/runs/{tried.id}", f"/runs/{planned.id}", its, source):
        cookie = {"Cookie": f"takosumi_session={api.token}"}
        api.http.get(server.url + page, headers=cookie).raise_for_status()

    again = api.sync(capsule.sourceId, ref=planned.resolvedCommit)
    assert api.get(f"{source}/snapshots/{again.sourceSnapshotId}/file", path="a.json").text == "{}"
    assert api.plan(capsule, sync=False).policyStatus == "pass"
    api.apply(api.wait(api.post(f"/state-versions/{first.stateVersionId}/rollback-plan").run))
    assert [*api.outputs(capsule).values()] == ["first"]
    api.apply(api.wait(api.post(f"{its}/destroy-plan").run))
    assert api.capsule(capsule.id).status == "destroyed"


@pytest.fixture
def unneeded(new_server, repository, request):
    """An old snapshot that is no longer the head, with no worker that could sweep it."""
    is_shared = request.param == "postgresql"
    url = {"database_url": request.getfixturevalue("postgres").new_database()} if is_shared else {}
    server, code = new_server(**url).start(), repository(echo('"one"'))
    api = server.api()
    body = {"workspaceId": api.workspace.id, "name": "code", "url": code.url, "defaultRef": "main"}
    source_id = api.post("/sources", body).source.id
    old = api.sync(source_id)
    code.commit({"main.tf": echo('"two"')})
    api.sync(source_id)
    server.stop()
    s = services(server.data, **url)
    age(s, 31, RunRow, SnapshotRow)
    with s.database.read() as db:
        return s, db.get(SourceRow, source_id), db.get(SnapshotRow, old.sourceSnapshotId)


@pytest.mark.slow
@pytest.mark.parametrize("unneeded", ["sqlite", "postgresql"], indirect=True)
def test_a_sync_keeps_the_blob_that_it_takes_up_as_retention_lets_go_of_it(unneeded):
    s, source, old = unneeded

    def fetch():
        return sync.content_of(s, sync.mirror_named(s, source.id), source, old.resolved_commit, ".")

    def add(content):
        with s.database.write() as db:
            return sync.add_for_trial(db, source, "a", "main", content)

    content = fetch()
    retention.prune_snapshots(s)
    taken = add(content)
    sweep_two_days(s)
    assert taken.archive_ref == old.archive_ref and s.blobs.read(old.archive_ref)

    stalled = fetch()  # for days, so its job starts over
    age(s, 31, RunRow, SnapshotRow)
    sweep_two_days(s)
    assert not s.blobs.has(old.archive_ref)
    with pytest.raises(Unavailable):
        add(stalled)
    afresh = add(fetch())
    assert afresh.archive_digest == old.archive_digest and s.blobs.read(afresh.archive_ref)

    s.blobs.delete(afresh.archive_ref)  # as when only the database is restored
    assert s.blobs.read(add(fetch()).archive_ref)


@pytest.mark.slow
@pytest.mark.parametrize("unneeded", ["sqlite", "postgresql"], indirect=True)
def test_a_run_that_overlaps_retention_has_its_files_or_is_told_that_they_are_gone(unneeded):
    s, source, old = unneeded

    def ask(db):
        runs.complete(
            db, runs.create(db, "compatibility_check", source.workspace_id, "a", snapshot=old)
        )

    sweeping = threading.Thread(target=retention.prune_snapshots, args=[s])
    with s.database.write() as db:
        ask(db)
        sweeping.start()
        sweeping.join(0.5)  # on SQLite it waits for this transaction
    sweeping.join()
    sweep_two_days(s)
    assert s.blobs.has(old.archive_ref)

    def ask_too_late():
        with pytest.raises(Conflict) as refusal, s.database.write() as db:
            ask(db)
        reasons.append(refusal.value.reason)

    age(s, 31, RunRow, SnapshotRow)
    reasons, asking = [], threading.Thread(target=ask_too_late)
    with s.database.write() as db:
        assert old_snapshots.expire_some(db, now() - timedelta(30), 10)
        asking.start()
        asking.join(0.5)
    asking.join()
    assert reasons == ["snapshot_removed"]
