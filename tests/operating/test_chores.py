import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.ids import now
from takosumi.ledger import nodes, sources
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.schemas.sources import SourceCreate
from takosumi.server.lease import Lease
from takosumi.workflows.updates import observe
from tests.operating.services import services
from tests.support.ledger import Team


def test_the_first_worker_back_after_all_were_down_waits_for_the_others(tmp_path):
    s = services(tmp_path)
    with s.database.write() as db:
        for node_id in (s.node_id, "node_other"):
            nodes.renew(db, node_id, -3600, ["default"])

    lease = Lease(s)
    lease.renew()
    lease.take_over_lost_jobs()

    with s.database.read() as db:
        assert nodes.is_known(db, "node_other")


def test_an_archived_workspaces_sources_are_not_synced_on_schedule(tmp_path):
    s = services(tmp_path)
    active, archived = teams = [Team(s.database) for _ in range(2)]
    for team in teams:
        wanted = {"name": "code", "url": "https://git.example.test/a.git", "auto_sync": True}
        request = SourceCreate(workspace_id=team.id, **wanted)
        team.do(sources.create, team.owner, s.settings, s.vault, request)
    archived.do(lambda db: db.update(WorkspaceRow, archived.id, archived_at=now()))

    observe.sync_due_sources(s)

    assert [run.workspace_id for run in active.do(Session.all, sa.select(RunRow))] == [active.id]
