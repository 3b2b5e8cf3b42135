"""Each request is cut after its first commit, then its second, and so on, until it gets through."""

import itertools
from collections import Counter

import pytest

from takosumi.base.jobs.fair_queue import JobRow
from takosumi.ledger.tables.capsules import CapsuleRow, ConfigRow, InstallPlanRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.sources import SnapshotRow, SourceRow
from tests.support.api import key, parse
from tests.support.inside import Cut
from tests.support.ledger import race
from tests.support.repository import echo, variable

APP = variable("word", default='"one"') + echo("var.word")


def despite_cuts(inside, attempt):
    commits = itertools.count(1)
    while True:
        inside.database.commits_left = next(commits)
        try:
            return attempt()
        except* Cut:
            pass
        finally:
            inside.database.commits_left = None


def coordinate(inside, api, route, body):
    once = key()
    answer = despite_cuts(inside, lambda: api.post(route, body, 200, headers=once))
    while answer.nextAction == "reconcile":
        for run in inside.waiting(api):
            despite_cuts(inside, lambda run=run: inside.run(run))
        step = answer.links.reconcile.removeprefix("/api/v1")
        answer = despite_cuts(inside, lambda step=step: api.post(step))
    assert answer.nextAction == "review_run"


def counted(inside, api):
    mine = {"workspace_id": api.workspace.id}
    tables = (SourceRow, SnapshotRow, CapsuleRow, ConfigRow)
    found = Counter({table.noun: len(inside.rows(table, **mine)) for table in tables})
    runs = inside.rows(RunRow, **mine)
    found.update(run.kind for run in runs)
    found["plan job"] = len(inside.rows(JobRow, name="plan", **mine))
    return found


ONE_PLAN = Counter(["plan", "plan job", "compatibility_check"])
ONE_SYNC = Counter(["source_sync", "SourceSnapshot"])
ONE_INSTALL = ONE_PLAN + ONE_SYNC + Counter(["Source", "Capsule", "InstallConfig"])


@pytest.mark.slow
def test_every_coordinator_does_its_work_once_however_many_answers_are_lost(inside, repository):
    api, code = inside.api(), repository(APP)

    coordinate(
        inside, api, f"{api.home}/install-plans", api.install_body(code, variables={"word": "a"})
    )

    assert counted(inside, api) == ONE_INSTALL
    (record,) = inside.rows(InstallPlanRow, workspace_id=api.workspace.id)
    assert record.sealed_variables is None
    capsule = api.capsule(record.capsule_id)

    coordinate(inside, api, f"/capsules/{capsule.id}/revision-plans", {"ref": "main"})

    before = counted(inside, api)
    assert before == ONE_INSTALL + ONE_SYNC + ONE_PLAN
    readoption = {"sourceSnapshotId": record.source_snapshot_id}
    for kind, more in ("configuration", {}), ("re-adoption", readoption):
        route, once = f"/capsules/{capsule.id}/{kind}-plans", key()
        body = api.change_body(capsule, {"word": kind}, **more)

        answer = despite_cuts(
            inside, lambda r=route, b=body, k=once: api.post(r, b, 200, headers=k)
        )

        assert answer.replayed and api.config(capsule).id == answer.target.installConfigId
        before += ONE_PLAN + Counter(["InstallConfig"])
        assert counted(inside, api) == before


def together(api, route, requests):
    calls = [
        lambda b=body, k=once: api.request("POST", route, b, headers=k) for body, once in requests
    ]
    responses = race(*calls)
    return sorted(r.status_code for r in responses), [
        parse(r.content) for r in responses if r.is_success
    ]


@pytest.mark.slow
def test_concurrent_identical_and_conflicting_requests_end_in_one_result(inside, repository):
    api, once = inside.api(), key()
    body, route = api.install_body(repository(APP)), f"{api.home}/install-plans"

    statuses, answers = together(api, route, [(body, once)] * 6)
    assert statuses == [200] * 5 + [201]
    rival = api.post(route, body, 201, headers=key())
    steps = [a.links.reconcile.removeprefix("/api/v1") for a in (answers[0], rival)] * 3
    for _ in range(4):
        inside.work(api)
        answers = race(*(lambda step=step: api.post(step).installPlan for step in steps))
    plans = [api.get(step.removesuffix("/reconcile")).installPlan for step in steps[:2]]
    assert sorted(plan.phase for plan in plans) == ["failed", "reviewable"]
    before = counted(inside, api)
    assert before == ONE_INSTALL + Counter(["compatibility_check"])

    (capsule,) = api.get(f"{api.home}/capsules").capsules
    route = f"/capsules/{capsule.id}/configuration-plans"
    statuses, answers = together(api, route, [(api.change_body(capsule, {"word": "a"}), once)] * 6)
    assert statuses == [200] * 5 + [201] and len({answer.planRunId for answer in answers}) == 1
    for keys in ([key()] * 6, [key() for _ in range(6)]):
        rivals = [(api.change_body(capsule, {"word": str(n)}), k) for n, k in enumerate(keys)]
        assert together(api, route, rivals)[0] == [201] + [409] * 5
    assert counted(inside, api) - before == dict.fromkeys([*ONE_PLAN, "InstallConfig"], 3)

    route = f"/capsules/{capsule.id}/revision-plans"
    assert together(api, route, [({"ref": "main"}, once)] * 6)[0] == [200] * 5 + [201]
    shared = key()
    assert (
        together(api, route, [({"ref": f"r{n}"}, shared) for n in range(6)])[0] == [201] + [409] * 5
    )
