import json
from datetime import UTC, datetime, timedelta

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from takosumi.ledger.tables.connections import ConnectionRow
from tests.support.in_process import run_here
from tests.support.repository import DICE, echo, variable

SECRET = "marker-5be1d0c2"


def create(api, status=201, **body):
    return api.post("/connections", {"workspaceId": api.workspace.id} | body, status)


def listed(api):
    return api.get("/connections", workspaceId=api.workspace.id).connections


def test_a_connection_is_made_tested_and_revoked_and_never_read(api, server):
    file = {"path": "a/key.json", "content": SECRET, "envName": "KEY_FILE"}
    made = create(api, provider="Acme/Cloud", values={"TOKEN": SECRET}, files=[file]).connection
    assert (made.status, made.provider) == ("pending", "registry.opentofu.org/acme/cloud")
    assert (made.envNames, made.fileEnvNames) == (["TOKEN"], ["KEY_FILE"])
    route = f"/connections/{made.id}"

    stranger, viewer = server.sign_up(), server.member(api, "viewer")
    for action in ("test", "revoke"):
        assert stranger.refused(404, "POST", f"{route}/{action}").code == "connection_not_found"
        viewer.refused(403, "POST", f"{route}/{action}")
    tested = api.post(f"{route}/test")
    assert (tested.status, tested.checked) == ("verified", "shape")
    assert "not the service" in tested.detail
    assert [item.status for item in listed(viewer)] == ["verified"]

    api.post(f"{route}/revoke", status=204)
    assert listed(api) == []
    api.refused(404, "POST", f"{route}/test")
    actions = {event.action for event in api.get(f"{api.home}/activity").events}
    assert {"connection.created", "connection.tested", "connection.revoked"} <= actions
    assert SECRET not in "".join(api.seen + viewer.seen)


def ssh_key(encryption):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return Ed25519PrivateKey.generate().private_bytes(*form, encryption).decode()


def test_a_wrong_connection_is_refused_by_its_cause_without_its_values(api):
    def aws(mode=None, **values):
        return {"credentialRecipe": {"id": "aws", "authMode": mode}, "values": values}

    def ssh(key):
        return {"kind": "source_git_ssh_key", "values": {"GIT_SSH_PRIVATE_KEY": key}}

    def files(*paths):
        return {"files": [{"path": path, "content": SECRET} for path in paths]}

    one = {"values": {"TOKEN": SECRET}}
    pair = {"AWS_ACCESS_KEY_ID": SECRET, "AWS_SECRET_ACCESS_KEY": SECRET}
    both_names = {"CF_API_TOKEN": SECRET, "CLOUDFLARE_API_TOKEN": SECRET}
    whole_key = ssh_key(serialization.NoEncryption())
    cases = [
        ({}, "values or files"),
        ({"values": {"token": SECRET}}, "token"),
        ({"values": {"TOKEN": ""}}, "values.TOKEN"),
        ({"values": {"TOKEN": [SECRET]}}, "values.TOKEN"),
        ({"values": {"TOKEN": f"{SECRET}\0"}}, "NUL"),
        *(({"values": {name: SECRET}}, "reserved") for name in ("PATH", "LD_PRELOAD", "TF_LOG")),
        (files("../a"), "path"),
        (files("/a"), "path"),
        (files("a", "a/b"), "path"),
        (one | {"credentialRecipe": {"id": "nope"}}, "generic-env"),
        (one | {"expiresAt": "2020-01-01T00:00:00Z"}, "future"),
        (one | {"expiresAt": "9999-12-31T23:59:59-10:00"}, "expiresAt"),
        (one | {"scopeHints": {"providerConfig": {"password": SECRET}}}, "providerConfig.password"),
        (one | {"scopeHints": {"moduleInputDefaults": {"a": {"token": SECRET}}}}, "a.token"),
        (one | {"scopeHints": {"providerConfig": {"alias": "b"}}}, "alias"),
        (aws(AWS_ACCESS_KEY_ID=SECRET), "AWS_SECRET_ACCESS_KEY"),
        (aws(**pair, AWS_TYPO=SECRET), "AWS_TYPO"),
        (aws("assume_role", **pair), "AWS_ROLE_ARN"),
        (aws("magic", **pair), "static_keys"),
        (aws(**pair) | {"provider": "hashicorp/google"}, "hashicorp/aws"),
        ({"credentialRecipe": {"id": "cloudflare"}, "values": both_names}, "twice"),
        (one | {"kind": "source_git_https_token"}, "GIT_HTTPS_TOKEN"),
        (ssh(f"ssh-ed25519 {SECRET}"), ".pub"),
        (ssh(whole_key[:60]), "cut short"),
        (ssh(ssh_key(serialization.BestAvailableEncryption(b"open"))), "passphrase"),
        (ssh(whole_key), "knownHostsEntry"),
    ]
    for body, cause in cases:
        assert cause in create(api, 400, **body).error.message, body

    assert listed(api) == []
    assert SECRET not in "".join(api.seen)


def test_a_connection_serves_only_while_it_is_tested_and_in_date(api, server, repository):
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    made = create(api, values={"KEY": SECRET}, expiresAt=tomorrow.isoformat()).connection
    code = repository(variable("key") + echo("var.key"))
    options = {"secretVariables": {"key": {"connectionId": made.id, "key": "KEY"}}}

    assert "is pending. Test it" in api.refusal_to_install(code, **options)
    api.post(f"/connections/{made.id}/test")
    run = api.install(code, **options)
    with server.database.write() as db:
        db.update(ConnectionRow, made.id, expires_at=tomorrow - timedelta(days=2))

    assert [item.status for item in listed(api)] == ["expired"]
    assert api.post(f"/connections/{made.id}/test").status == "expired"
    refusal = api.refused(409, "POST", f"/runs/{run.id}/apply")
    assert refusal.details.reason == "provider_connection_changed"
    assert "expired" in refusal.message
    api.post(f"/connections/{made.id}/revoke")
    assert "revoked" in api.refused(409, "POST", f"/runs/{run.id}/apply").message
    assert "revoked" in api.refused(409, "POST", f"/capsules/{run.capsuleId}/plan", {}).message


@pytest.mark.slow
def test_connections_from_the_command_line(api, server, repository, tmp_path, capsys):
    def cli(*arguments, **env):
        env |= {
            "TAKOSUMI_DEPLOY_CONTROL_URL": server.url,
            "TAKOSUMI_DEPLOY_CONTROL_TOKEN": api.token,
        }
        result = run_here(server.env | env, capsys, *arguments, "--workspace", api.workspace.id)
        said = " ".join((result.out + result.err).split())
        assert SECRET not in said
        return result.code, said

    (tmp_path / "key.json").write_text(SECRET)
    add = [
        "connection",
        "add",
        "db",
        "--env",
        "PGPASSWORD",
        "--file",
        f"KEY_FILE={tmp_path}/key.json",
    ]
    add += ["--default", "size=3", "--default", "region=eu", "--expires", "2099-01-01"]

    assert cli(*add) == (
        2,
        "Error: Put the value of PGPASSWORD in the environment variable PGPASSWORD.",
    )
    code, said = cli(*add, PGPASSWORD=SECRET)
    assert code == 0
    assert "is verified. Only its shape" in said
    (shown,) = json.loads(cli("connection", "list", "--json")[1])
    assert (shown["envNames"], shown["fileEnvNames"]) == (["PGPASSWORD"], ["KEY_FILE"])
    assert shown["expiresAt"].startswith("2099-01-01")
    assert shown["scopeHints"] == {"moduleInputDefaults": {"size": 3, "region": "eu"}}
    module = repository(DICE + variable("region") + variable("pin") + echo("[var.region, var.pin]"))
    install = ["install", module.url, "--connection", "random=db", "--secret-var", "pin"]
    code, said = cli(*install, "--no-apply", TF_VAR_pin=SECRET)
    assert code == 0, said
    assert '["eu","[REDACTED]"]' in said.replace(" ", "")
    assert cli("connection", "revoke", "db")[0] == 1  # it is in use
    assert cli("connection", "revoke", "db", "--force")[0] == 0
    assert [item.envNames for item in listed(api)] == [["VAR_PIN"]]
