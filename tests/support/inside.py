"""The product inside the test's own process, without a worker: the test decides when jobs run."""

from contextlib import contextmanager
from dataclasses import replace

import pytest
import sqlalchemy as sa
from fastapi.testclient import TestClient

from takosumi.base.database import Database
from takosumi.base.settings import Settings
from takosumi.ledger.runs.stages import WORKING
from takosumi.ledger.tables.runs import RunRow
from takosumi.server import admin
from takosumi.server.compose import build_services
from takosumi.web.app import create_app
from takosumi.workflows import reconciler
from takosumi.workflows.jobs import run_job
from tests.support import programs
from tests.support.api import Api, unique


class Cut(BaseException):
    """Nothing in the product catches it, so nothing after the commit happens."""


class CuttableDatabase(Database):
    commits_left = None

    @contextmanager
    def write(self):
        if self.commits_left == 0:
            raise Cut
        with super().write() as db:
            yield db
        if self.commits_left is not None:
            self.commits_left -= 1
            if self.commits_left == 0:
                raise Cut


class Inside:
    def __init__(self, folder, mirror, database_url=None):
        found = programs.as_settings()
        settings = Settings(
            data_dir=folder, provider_mirror=mirror, database_url=database_url, **found
        )
        services = build_services(settings, "http://testserver")
        self.database = CuttableDatabase(services.database.engine.url.render_as_string(False))
        self.services = reconciler.attach(replace(services, database=self.database))
        self.app = create_app(self.services)

    def client(self, token):
        api = Api("http://testserver", token)
        api.http = TestClient(self.app, f"{api.url}/api/v1", headers=api.http.headers)
        return api

    def api(self):
        email = f"{unique()}@example.test"
        session = admin.issue_token(self.database, email, operator=True, session=True)
        return self.client(session).new_workspace()

    def rows(self, table, **where):
        with self.database.read() as db:
            return db.all(sa.select(table).filter_by(**where).order_by(table.id))

    def waiting(self, api):
        return [
            run for run in self.rows(RunRow, workspace_id=api.workspace.id) if run.stage in WORKING
        ]

    def run(self, run):
        job = "sync" if run.kind == "source_sync" else "apply" if run.applied_by else "plan"
        run_job(self.services, job, run.id)

    def work(self, api):
        while waiting := self.waiting(api):
            self.run(waiting[0])

    def finish(self, api, answer):
        """Takes an install or revision plan to its end."""
        while answer.nextAction == "reconcile":
            self.work(api)
            answer = api.post(answer.links.reconcile.removeprefix("/api/v1"))
        return answer.get("installPlan") or answer.revisionPlan

    def install(self, api, repository, **rest):
        body, once = api.install_body(repository, **rest), {"Idempotency-Key": unique()}
        return self.finish(api, api.post(f"{api.home}/install-plans", body, headers=once))

    @contextmanager
    def statements(self):
        seen = []

        def note(connection, cursor, statement, *_):
            seen.append(statement)

        sa.event.listen(self.database.engine, "before_cursor_execute", note)
        try:
            yield seen
        finally:
            sa.event.remove(self.database.engine, "before_cursor_execute", note)


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def inside(request, tmp_path_factory, mirror):
    on_postgres = request.param == "postgresql"
    url = request.getfixturevalue("postgres").new_database() if on_postgres else None
    return Inside(tmp_path_factory.mktemp("inside"), mirror, url)
