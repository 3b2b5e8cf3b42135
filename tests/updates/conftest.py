"""A team's Workspace on a server without a worker, so that a test decides which job runs when."""

import pytest
import sqlalchemy as sa

from takosumi.base.settings import DEFAULT_POOL
from takosumi.ledger import nodes
from takosumi.ledger.tables.runs import RunRow
from tests.support.api import key
from tests.support.inside import Inside


class Team:
    def __init__(self, inside):
        self.inside, self.api = inside, inside.api()

    def work(self):
        self.inside.work(self.api)

    def step(self, run):
        """Runs that Run's job alone."""
        self.inside.run(self.inside.rows(RunRow, id=run.id)[0])
        return self.api.run(run.id)

    def install(self, code, name="app", auto=True, **rest):
        plan = self.inside.install(self.api, code, name=name, capsule={"autoUpdate": auto}, **rest)
        assert plan.phase == "reviewable", plan
        return self.api.run(plan.planRunId)

    def deploy(self, code, name="app", auto=True, **rest):
        return self.api.capsule(self.apply(self.install(code, name, auto, **rest)).capsuleId)

    def apply(self, run):
        return self.step(self.api.start_apply(run))

    def sync(self, capsule, intent="observe", **body):
        """Only the syncs run. What they start stays queued."""
        run = self.api.post(f"/sources/{capsule.sourceId}/sync", {"intent": intent} | body).run
        for row in self.inside.waiting(self.api):
            if row.kind == "source_sync":
                self.inside.run(row)
        return self.api.run(run.id)

    def push(self, code, capsule, files):
        commit = code.commit(files)
        self.sync(capsule)
        return commit

    def plan(self, capsule, **body):
        return self.step(self.api.post(f"/capsules/{capsule.id}/plan", body).run)

    def configure(self, capsule, set=None, remove=None, **rest):
        kind = "re-adoption" if "sourceSnapshotId" in rest else "configuration"
        body = self.api.change_body(capsule, set, remove, **rest)
        made = self.api.post(f"/capsules/{capsule.id}/{kind}-plans", body, headers=key())
        return self.step(self.api.run(made.planRunId))

    def newest(self, capsule):
        return self.api.runs(capsule)[0]

    def stands(self, capsule):
        found = self.api.capsule(capsule.id)
        return found.status, found.get("condition", {}).get("reason")

    def edit(self, table, where, **values):
        with self.inside.database.write() as db:
            db.execute(sa.update(table).where(where).values(**values))


@pytest.fixture(
    scope="session", params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)]
)
def unstaffed(request, tmp_path_factory, mirror):
    on_postgres = request.param == "postgresql"
    url = request.getfixturevalue("postgres").new_database() if on_postgres else None
    inside = Inside(tmp_path_factory.mktemp("unstaffed"), mirror, url)
    with inside.database.write() as db:
        nodes.renew(db, inside.services.node_id, 10**6, [DEFAULT_POOL])
    return inside


@pytest.fixture
def team(unstaffed):
    return Team(unstaffed)
