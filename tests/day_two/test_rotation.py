"""Rotating, revoking and outliving Connections that Capsules use."""

from datetime import UTC, datetime, timedelta

import pytest

from takosumi.ledger.tables.connections import ConnectionRow
from takosumi.schemas.env_file import read_env
from takosumi.workflows.connections import expiry
from tests.support.api import unique
from tests.support.programs import eventually
from tests.support.receivers import http_receiver
from tests.support.repository import echo, shell, thing, variable

OLD, NEW = "old-Zq7Xv91kd3Lm", "new-Hw4Tb62pe8Rs"
SECRET = variable("password", sensitive="true") + echo("var.password").replace(
    "value =", "sensitive = true\nvalue ="
)


def deploy(inside, api, code, **rest):
    api.start_apply(api.run(inside.install(api, code, **rest).planRunId))
    inside.work(api)
    return api.get(f"{api.home}/capsules").capsules[-1]


def planned(inside, api, capsule):
    run = api.post(f"/capsules/{capsule.id}/plan").run
    inside.work(api)
    return api.run(run.id)


@pytest.mark.slow
def test_a_rotation_expires_old_plans_at_every_stage_and_the_next_has_the_new_values(
    inside, repository
):
    api = inside.api()
    cloud = api.connect({"TOKEN": OLD, "REGION": "north"}, displayName="cloud")
    check = shell('test "$REGION" = north && test -n "$TOKEN"')
    code = repository(thing("a", "timestamp()", check, triggers_replace="timestamp()"))
    capsule = deploy(inside, api, code, environmentConnections=[cloud.id])

    def rotate(value):
        return api.post(f"/connections/{cloud.id}/rotate", {"values": {"TOKEN": value}})

    run = planned(inside, api, capsule)
    assert rotate(OLD).expiredRunIds == []  # the same values
    done = rotate(NEW)
    assert (done.connection.id, done.expiredRunIds) == (cloud.id, [run.id])
    assert [user.name for user in done.connection.usedBy] == ["app@production"]
    assert '"cloud" was rotated' in api.refused(409, "POST", f"/runs/{run.id}/apply").message

    queued = api.start_apply(planned(inside, api, capsule))
    rotate(OLD)
    inside.work(api)
    assert api.run(queued.id).errorCode == "provider_connection_changed"

    run = api.start_apply(planned(inside, api, capsule))
    inside.work(api)
    assert api.run(run.id).status == "succeeded"
    assert "condition" not in api.capsule(capsule.id)
    assert api.events("connection.rotated")[0].metadata.names == ["TOKEN"]
    assert OLD not in "".join(api.seen) and NEW not in "".join(api.seen)


def test_an_apply_that_has_begun_ends_with_the_values_that_it_began_with(api, repository, server):
    cloud = api.connect({"TOKEN": OLD})
    gate = server.world / unique()
    script = f"touch {gate}.begun; until [ -e {gate} ]; do sleep 0.05; done; "
    script += 'test "$(printf %s "$TOKEN" | cut -c1-3)" = old'
    run = api.install(
        repository(thing("a", '"x"', shell(script))), environmentConnections=[cloud.id]
    )
    api.start_apply(run)
    eventually(gate.with_suffix(".begun").exists)
    api.post(f"/connections/{cloud.id}/rotate", {"values": {"TOKEN": NEW}})
    gate.touch()
    assert api.wait(run).status == "succeeded"


def test_values_that_fail_their_test_replace_nothing(api, repository):
    with http_receiver() as forge:
        hints = {"providerSettings": {"repositoryUrl": f"http://{forge.host}/team/infra.git"}}
        token = api.connect(
            {"GIT_HTTPS_TOKEN": OLD}, kind="source_git_https_token", scopeHints=hints
        )
        forge.answers += [(403, {})] * 3
        body = {"values": {"GIT_HTTPS_TOKEN": NEW}}
        refusal = api.refused(409, "POST", f"/connections/{token.id}/rotate", body)
    assert refusal.details.reason == "connection_test_failed"
    after = api.get(f"/connections/{token.id}").connection
    assert after.status == "verified" and "rotatedAt" not in after
    aws = api.connect({"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": OLD}, recipe="aws")
    for body in ({"remove": ["AWS_SECRET_ACCESS_KEY"]}, {"values": {"PATH": "x"}}, {}):
        api.refused(400, "POST", f"/connections/{aws.id}/rotate", body)


@pytest.mark.slow
def test_a_secret_variable_is_replaced_in_its_one_connection(cli, env, api, repository):
    code = repository(SECRET + variable("size", default=1))
    for environment in ("dev", "prod"):
        env["TF_VAR_password"] = OLD
        cli(
            "install",
            code.url,
            "--name",
            "shop",
            "-e",
            environment,
            "--secret-var",
            "password",
            "-y",
        )
    before = {it.displayName: it.id for it in cli("connection", "list", "--json").json}
    assert before.keys() == {"shop variables", "shop@prod variables"}

    env["TF_VAR_password"] = NEW
    cli(
        "configure",
        "shop@dev",
        "--secret-var",
        "password",
        "--var",
        "size=[",
        "--var",
        "x=1",
        code=1,
    )
    assert "rotatedAt" not in api.get(f"/connections/{before['shop variables']}").connection
    changed = cli("configure", "shop@dev", "--secret-var", "password")
    cli("cancel", "shop@dev")
    status = cli("status", "shop@dev").out  # the old value is gone, so this still waits
    assert "not applied" in status and "takosumi plan shop@dev" in status
    assert "--discard" not in status
    cli("apply", "shop@dev", "-y")

    assert {it.displayName: it.id for it in cli("connection", "list", "--json").json} == before
    assert cli("outputs", "shop@dev", "it", "--reveal").out == f"{NEW}\n"
    assert cli("outputs", "shop@prod", "it", "--reveal").out == f"{OLD}\n"
    assert "--reveal" in cli("outputs", "shop@dev", "it", code=1).err
    assert OLD not in changed.out + changed.err and NEW not in changed.out + changed.err
    assert [it.metadata for it in api.events("capsule.output_revealed")] == [{"output": "it"}] * 2


def test_only_an_owner_reveals_and_auto_update_does_not_deploy_a_rotated_secret(
    api, server, repository
):
    held, code = api.connect({"PASSWORD": OLD}), repository(SECRET)
    secret = {"password": {"connectionId": held.id, "key": "PASSWORD"}}
    capsule = api.deploy(code, secretVariables=secret, capsule={"autoUpdate": True})
    route = f"/capsules/{capsule.id}/reveal-output"
    server.member(api, "admin").refused(403, "POST", route, {"name": "it"})
    api.refused(404, "POST", route, {"name": "other"})
    api.refused(
        409,
        "POST",
        f"/connections/{held.id}/rotate",
        {"values": {"B": "b"}, "remove": ["PASSWORD"]},
    )

    api.post(f"/connections/{held.id}/rotate", {"values": {"PASSWORD": NEW}})
    code.commit({"other.tf": thing("b")})
    api.sync(capsule.sourceId, intent="observe")
    assert api.capsule(capsule.id).condition.reason == "configuration_not_applied"
    assert api.post(route, {"name": "it"}).value == OLD


@pytest.mark.slow
def test_revoking_names_the_capsules_which_then_say_what_to_mend(
    cli, env, api, repository, tmp_path
):
    (tmp_path / ".env").write_bytes(
        b'\xef\xbb\xbf# keys\r\nexport PASSWORD="a $b"\r\n\r\nOTHER = x # y\r\n'
    )
    cli("connection", "add", "vault", "--env-file", tmp_path / ".env")
    assert "already" in cli("connection", "add", "vault", "--env", "A=b", code=1).err
    cli(
        "install",
        repository(SECRET + variable("other", sensitive="true")).url,
        "--name",
        "shop",
        "--secret-var",
        "other=vault:PASSWORD",
        "--secret-var",
        "password=vault:PASSWORD",
        "-y",
    )
    assert cli("outputs", "shop", "it", "--reveal").out == "a $b\n"
    assert "shop@production" in cli("connection", "list").out
    assert "vault, for the secret variable other and the" in cli("status", "shop").out

    refused = cli("connection", "revoke", "vault", code=1)
    assert "shop@production" in refused.err
    cli(*refused.suggestion())
    status = cli("status", "shop").out
    assert 'The Connection "vault" was revoked' in status and "conn_" not in status
    assert '"vault" was revoked' in cli("plan", "shop", code=1).err
    env["TF_VAR_password"] = env["TF_VAR_other"] = NEW
    cli(*status.rpartition("takosumi ")[2].split())
    cli("apply", "shop", "-y")
    assert "condition" not in cli("status", "shop", "--json").json.capsule


@pytest.mark.slow
def test_an_expiry_is_told_once_beforehand_and_then_by_its_capsules(inside, repository):
    api = inside.api()
    channel = {"name": "team", "kind": "webhook", "url": "http://127.0.0.1:9/hook"}
    api.post(f"{api.home}/notification-channels", channel)
    soon = (datetime.now(UTC) + timedelta(days=3)).isoformat()
    cloud = api.connect({"TOKEN": OLD}, displayName="cloud", expiresAt=soon)
    capsule = deploy(inside, api, repository(echo()), environmentConnections=[cloud.id])
    for _ in range(2):
        expiry.tell_due(inside.services)
    sent = [it.event for it in api.get(f"{api.home}/notifications").notifications]
    (told,) = [event.data.connection for event in sent if event.type == "connection.expiring"]
    assert (told.name, told.userCount) == ("cloud", 1)

    with inside.database.write() as db:
        db.update(ConnectionRow, cloud.id, expires_at=datetime.now(UTC))
    expiry.tell_due(inside.services)
    condition = api.capsule(capsule.id).condition
    assert (condition.reason, condition.connectionName) == ("connection_expired", "cloud")
    api.post(f"/connections/{cloud.id}/rotate", {"values": {"TOKEN": NEW}})
    assert "condition" not in api.capsule(capsule.id)


@pytest.mark.parametrize(
    "text", ["A=1\n\nsecret-alone", "A=1\n\nlower=x", 'A=1\n\nB="open', "A=1\n\nQUJD=="]
)
def test_a_bad_line_of_an_env_file_is_named_and_not_quoted(text):
    with pytest.raises(ValueError, match=r"^line 3 is not NAME=value, with a name in capitals$"):
        read_env(text)


@pytest.mark.parametrize("fate", ["was revoked", "has expired"])
@pytest.mark.slow
def test_open_plans_end_with_their_connection_and_a_group_goes_on_once_it_is_mended(
    fate, inside, repository
):
    api = inside.api()
    cloud = api.connect({"TOKEN": OLD}, displayName="cloud")
    capsule = deploy(inside, api, repository(echo()), environmentConnections=[cloud.id])
    group = api.post(f"{api.home}/plan-update", {"includeCurrent": True})
    inside.work(api)
    if fate == "was revoked":
        api.post(f"/connections/{cloud.id}/revoke")
    else:
        with inside.database.write() as db:
            db.update(ConnectionRow, cloud.id, expires_at=datetime.now(UTC))
        expiry.tell_due(inside.services)

    run = api.runs(capsule)[0]
    assert (run.id, run.status) == (group.runs[0].id, "expired")
    assert run.error == f'The Connection "cloud" {fate}.'
    if fate == "has expired":
        api.post(f"/connections/{cloud.id}/rotate", {"values": {"TOKEN": NEW}})
        inside.work(api)
        assert api.get(f"/run-groups/{group.runGroup.id}").runs[0].status == "succeeded"
