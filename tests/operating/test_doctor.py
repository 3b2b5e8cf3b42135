import base64

import pytest
import sqlalchemy as sa

from takosumi.ledger import nodes
from tests.support.in_process import run_here
from tests.support.programs import free_port
from tests.support.repository import echo


@pytest.fixture
def doctor(capsys):
    def run(server, code, **settings):
        env = server.env | {f"TAKOSUMI_{name.upper()}": str(v) for name, v in settings.items()}
        result = run_here(env, capsys, "doctor", "--json").expect(code)
        assert result.json.ok is (code == 0) and "marker" not in result.out + result.err
        return {check.name: check for check in result.json.checks}

    return run


def having(status, found):
    return {name for name, check in found.items() if check.status == status} - {"free_space"}


def test_before_the_first_start_it_makes_and_installs_nothing(new_server, doctor):
    server = new_server()
    before = sorted(server.folder.rglob("*"))

    found = doctor(server, 0, bubblewrap="", pubic_url="x")

    assert {"data_folder", "database", "storage", "public_url"} <= having("warning", found)
    assert having("skipped", found) == {"master_key", "workers", "runs"}
    assert "TAKOSUMI_PUBIC_URL" in found["settings"].message
    assert sorted(server.folder.rglob("*")) == before


def test_it_names_each_wrong_setting_and_quotes_no_secret(new_server, doctor):
    server = new_server()
    assert list(doctor(server, 1, metrics_token="marker")) == ["settings"]
    found = doctor(
        server,
        1,
        database_url=f"postgresql://me:pw-marker-1@127.0.0.1:{free_port()}/db",
        master_key="key-marker",
        data_dir=server.folder / "server.toml" / "data",
        provider_mirror=server.folder / "absent",
        bubblewrap="/bin/false",
        public_url="http://0.0.0.0:1",
    )
    wrong = {"database", "master_key", "data_folder", "storage", "mirror", "sandbox", "public_url"}
    assert having("failed", found) == wrong


def test_it_agrees_with_the_server_on_another_pools_opentofu_and_on_moved_data(new_server, doctor):
    server = new_server(config={"runner_profiles": {"far": {"pool": "far", "tofu": "/absent"}}})
    server.data.mkdir(mode=0o700)
    (server.data / "takosumi.db").touch()
    (server.data / "takosumi.db.moved").write_text("postgresql://db.internal/takosumi")

    found = doctor(server, 1)

    assert found["opentofu"].status == "ok" and "has moved to" in found["database"].message


@pytest.mark.slow
def test_it_passes_a_working_server_and_finds_what_then_goes_wrong(
    new_server, doctor, repository, tmp_path
):
    server = new_server().start()
    api = server.api()
    capsule = api.deploy(repository(echo()))
    blobs = sorted((server.data / "blobs").rglob("*"))
    found = doctor(server, 0)
    assert having("ok", found) | {"git"} == found.keys() - {"free_space"}
    assert sorted((server.data / "blobs").rglob("*")) == blobs

    server.stop()
    server.start("--no-worker")
    api.post(f"/capsules/{capsule.id}/plan", {})
    with server.database.write() as db:
        nodes.forget_all(db)
        db.execute(sa.text("UPDATE runs SET created_at = '2020-01-01 00:00:00.000000'"))
    found = doctor(
        server,
        1,
        master_key=base64.b64encode(bytes(32)).decode(),
        storage_url=server.world.as_uri(),
        public_url=server.url.replace("127.0.0.1", "localhost"),
    )
    assert having("failed", found) == {"master_key", "storage", "public_url", "workers"}
    assert "1 queued, the oldest" in found["runs"].message

    with server.database.write() as db:
        db.execute(sa.text("UPDATE alembic_version SET version_num = 'later'"))
    plain = server.command("doctor")
    assert plain.returncode == 1 and "A newer Takosumi" in plain.stdout


@pytest.mark.slow
def test_it_fails_when_no_worker_serves_the_default_pool(new_server, doctor):
    server = new_server(config={"runner_profiles": {"far": {"pool": "far"}}}, pools="far").start()

    assert "pool default" in doctor(server, 1)["workers"].message
