import json
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from threading import Thread

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.migration import MigrationContext
from alembic.operations import Operations

from takosumi.base.blobs import open_store
from takosumi.base.database import Database, sqlite_url
from takosumi.base.errors import SetupError
from takosumi.base.jobs import Jobs
from takosumi.base.migrations import alembic_config, changing_schema, migrate
from takosumi.base.settings import Settings
from takosumi.ledger import runs
from takosumi.ledger.runs import views
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.workspaces import ProjectRow
from takosumi.ledger.workspaces import projects
from tests.support.ledger import Team, race

FORMAT_1_RUN = {"kind": "restore", "stage": "succeeded", "created_by": "a"}
FORMAT_1_RUN |= dict.fromkeys(
    ("created_at", "updated_at"), sa.literal_column("'2026-01-01 00:00:00.000000'")
)
FORMAT_1_RUN |= dict.fromkeys(
    ("collected", "needs_acknowledgement", "log_pruned", "plan_pruned"), False
)


@pytest.mark.slow
def test_migrations_give_the_tables_and_an_older_version_refuses_a_newer_schema(new_database):
    database = new_database()
    migrate(database)
    migrate(database)
    with database.write() as db:
        command.check(alembic_config(db.connection))
        db.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))

    with pytest.raises(SetupError, match="Upgrade Takosumi"):
        migrate(database)


def test_a_state_edit_that_format_1_stored_as_a_restore_gets_its_own_kind(new_database):
    database = new_database()
    with changing_schema(database) as connection:
        command.upgrade(alembic_config(connection), "0001")
    made = {"created_at": FORMAT_1_RUN["created_at"]}
    account = {"id": "a", "email": "a@example.test", "email_verified": True, "is_operator": False}
    workspace = {"id": "ws", "handle": "ws", "display_name": "", "type": "organization"}
    workspace |= {"owner_user_id": "a", "updated_at": made["created_at"]}

    def store(db, table, row):
        db.execute(sa.table(table, *map(sa.column, row)).insert().values(row))

    stored = {"blobRef": "b", "digest": "d", "sizeBytes": 1, "lineage": "l", "serial": 1}
    edit = {"stored": stored | {"resourceCount": 0}, "origin": "push", "diffRef": "r"}
    with database.write() as db:
        store(db, "accounts", account | made)
        store(db, "workspaces", workspace | made)
        for id, digest, options in (("run_at_once", None, {}), ("run_held", "sha256:a", edit)):
            facts = {"id": id, "plan_digest": digest, "options": json.dumps(options)}
            store(db, "runs", FORMAT_1_RUN | facts | {"workspace_id": "ws"})

    migrate(database)

    with database.read() as db:
        at_once, held = db.all(sa.select(RunRow).order_by(RunRow.id))
    assert (at_once.kind, held.kind) == ("restore", "state_edit")
    assert held.options.stored.blob_ref == "b"
    assert [views.brief(run).type for run in (at_once, held)] == ["restore", "restore"]


@pytest.mark.slow
def test_servers_that_start_together_on_postgresql_migrate_it_once(postgres):
    url = postgres.new_database()
    script = (
        "import sys; from takosumi.base.migrations import Database, migrate\n"
        "print(flush=True); input(); migrate(Database(sys.argv[1]))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    argv = [sys.executable, "-c", script, url]
    with subprocess.Popen(argv, **pipes) as one, subprocess.Popen(argv, **pipes) as two:
        one.stdout.readline(), two.stdout.readline()
        one.stdin.write(b"\n"), two.stdin.write(b"\n")
    assert (one.returncode, two.returncode) == (0, 0)


def test_sqlite_is_the_named_file_and_is_set_up_to_survive_a_power_cut(tmp_path):
    database = Database(sqlite_url(tmp_path / "a b?c%41.db"))
    migrate(database)
    with database.read() as db:
        names = ("journal_mode", "synchronous", "foreign_keys")
        assert [db.execute(sa.text(f"PRAGMA {name}")).scalar() for name in names] == ["wal", 2, 1]
    assert (tmp_path / "a b?c%41.db").is_file()


def test_a_later_migration_can_rebuild_a_sqlite_table_but_not_orphan_a_row(tmp_path):
    database = Database(sqlite_url(tmp_path / "live.db"))
    migrate(database)
    team = Team(database)

    with changing_schema(database) as connection:
        operations = Operations(MigrationContext.configure(connection))
        with operations.batch_alter_table("workspaces") as table:
            table.alter_column("display_name", nullable=True)
    with pytest.raises(SetupError, match="not migrated"), changing_schema(database) as connection:
        connection.exec_driver_sql("DELETE FROM workspaces")
    with pytest.raises(sa.exc.IntegrityError):
        team.do(runs.create, "backup", "ws_missing", "a")

    database.checkpoint()  # now the one file is all of it
    copy = Database(sqlite_url(shutil.copy(tmp_path / "live.db", tmp_path / "copy.db")))
    with copy.read() as db:
        assert projects.list_projects(db, team.owner, team.id)


@pytest.mark.parametrize("url", ["memory:///", "https://127.0.0.1/blobs", "blobs", "file://a/b"])
def test_storage_is_a_folder_or_s3_and_nothing_that_forgets(url):
    with pytest.raises(SetupError, match="file:///FOLDER or s3://"):
        open_store(Settings(storage_url=url))


def test_times_and_json_come_back_as_they_went_in(database, team):
    moment = datetime(2030, 1, 1, 0, 30, 0, 123000, timezone(timedelta(hours=9)))
    value = {"n": Decimal("0.1000000000000000000001"), "big": 10**30, "text": "蛸\0"}
    with database.write() as db:
        db.update(ProjectRow, projects.default_id(team.id), created_at=moment, project_json=value)
    with database.read() as db:
        row = db.get(ProjectRow, projects.default_id(team.id))
    assert (row.created_at, row.created_at.tzinfo, row.project_json) == (moment, UTC, value)


def test_a_row_cannot_refer_to_nothing_and_the_error_quotes_no_value(team):
    with pytest.raises(sa.exc.IntegrityError) as error:
        team.do(runs.create, "backup", "ws_missing", "marker-c01d")
    assert "marker-c01d" not in str(error.value)


def test_a_locked_row_loses_no_update(team):
    project = projects.default_id(team.id)

    def count(db):
        counted = db.get(ProjectRow, project, lock=True).project_json.get("n", 0) + 1
        return db.update(ProjectRow, project, project_json={"n": counted}).project_json["n"]

    counted = race(*[lambda: [team.do(count) for _ in range(5)]] * 6)

    assert sorted(n for numbers in counted for n in numbers) == list(range(1, 31))


def test_a_job_exists_exactly_if_its_transaction_commits(database, team):
    jobs, woken = Jobs(database), []
    table = "workflow_status" if database.is_sqlite else "dbos.workflow_status"

    def stored():
        with database.read() as db:
            query = sa.text(f"SELECT status FROM {table} WHERE queue_partition_key = :key")
            statuses = db.execute(query.bindparams(key=team.id)).scalars().all()
            return statuses, db.count(sa.select(RunRow).where(RunRow.workspace_id == team.id))

    def request(db):
        run = runs.create(db, "backup", team.id, team.owner.account_id)
        jobs.enqueue(db, "outbound", "call", run.id, key=team.id)
        assert stored() == ([], 0)

    jobs.wake = lambda queue: woken.append((queue, stored()))
    with pytest.raises(ZeroDivisionError), database.write() as db:
        request(db)
        raise ZeroDivisionError
    assert stored() == ([], 0) and woken == []

    team.do(request)
    assert woken == [("outbound", (["ENQUEUED"], 1))]

    team.do(lambda db: jobs.enqueue(db, "outbound", "call", team.id, key=team.id, delay=3600))
    assert sorted(stored()[0]) == ["DELAYED", "ENQUEUED"]


def test_a_kept_connection_sees_later_writes_and_is_given_back_with_its_thread(team):
    database, names = team.database, []
    project_id, before = projects.default_id(team.id), team.database.engine.pool.checkedout()

    def look():
        database.keep_connection()
        for name in ("one", "two"):
            with database.write() as db:
                db.update(ProjectRow, project_id, name=name)
            with database.read() as db:
                names.append(db.get(ProjectRow, project_id).name)

    (thread := Thread(target=look)).start()
    thread.join()

    assert names == ["one", "two"] and database.engine.pool.checkedout() == before
