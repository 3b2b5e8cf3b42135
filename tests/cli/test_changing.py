import json

import pytest

from takosumi.base.ids import file_digest
from tests.support.cli import on_terminal
from tests.support.repository import block, echo, variable

WORD = variable("word", default='"one"')


@pytest.mark.slow
def test_a_commit_that_adds_a_required_variable_is_taken_with_one_option(cli, env, repository):
    code = repository(WORD + echo("var.word"))
    cli("install", code.path, "--name", "app", "--var", "word=two", "--yes")
    code.commit({"main.tf": WORD + variable("size", type="number") + echo("[var.word, var.size]")})

    assert "--var" in cli("plan", "app", code=1).err
    cli(*cli("plan", "app", "--var", "size=3").suggestion(), "--yes")
    assert cli("outputs", "app", "--json").json == {"it": ["two", 3]}

    code.git("checkout", "-qb", "next")
    code.commit({"more.tf": variable("key", sensitive="true", description='"For the door"')})
    with on_terminal(env, "plan", "app", "--ref", "next") as terminal:
        terminal.expect("For the door")
        terminal.sendline("open-sesame")
    run = cli("configure", "app", "--unset", "word", "--json").json.run
    cli("apply", run.id, "--yes")

    assert run.ref == "next" and cli("outputs", "app", "--json").json == {"it": ["one", 3]}
    assert 'key = "[REDACTED]"' in cli("status", "app").out
    assert "re-adoption" in cli("rollback", "app", 1, "--yes", code=1).err
    cli("configure", "app", code=2)


@pytest.mark.slow
def test_a_workspace_is_updated_in_order_checked_for_drift_and_backed_up(
    cli, server, api, repository, tmp_path
):
    path = server.world / f"{api.workspace.id}.txt"
    code = repository(echo('"one"'))
    file = block('resource "local_file" "f"', filename=f'"{path}"', content="var.text")
    cli("install", code.path, "--name", "base", "--yes")
    cli("install", repository(variable("text") + file).path, "--input", "text=base.it", "--yes")
    assert "it -> text" in cli("dependency", "list").out
    code.commit({"main.tf": echo('"two"')})

    cli("update", "--yes", "--approve")

    assert path.read_text() == "two" and "No Capsule is stale" in cli("update").out
    path.unlink()
    assert "1 to create" in cli("drift", code=3).out

    api.call(
        "PATCH", f"/capsules/{api.get(f'{api.home}/capsules').capsules[0].id}", {"status": "error"}
    )
    assert '"base@production" failed' in cli("update", "--no-sync", code=1).err

    backup = cli("workspace", "backup", "--json").json
    assert [item.id for item in cli("workspace", "backups", "--json").json] == [backup.id]
    cli("admin", "export-backup", backup.id, tmp_path / "out", data_dir=server.data)
    assert backup.digest != file_digest(tmp_path / "out/records.json")  # or a viewer could guess
    saved = json.loads((tmp_path / "out/records.json").read_text())["capsules"]
    for id in (item["capsule"]["id"] for item in saved):
        assert json.loads((tmp_path / f"out/{id}.tfstate").read_text()) == api.state(id)
    assert len(saved) == 2


@pytest.mark.slow
def test_replacing_the_policy_names_what_it_loses(cli, tmp_path):
    document = tmp_path / "policy.json"
    cli("policy", "approvals", "--count=2")
    cli("policy", "add", "require-tags")

    document.write_text(cli("policy", "show").out)
    assert cli("policy", "set", document).err == ""
    document.write_text('{"quota": {"capsules": 3}}')
    assert "lacks: approvalRules, the rule require-tags." in cli("policy", "set", document).err


@pytest.mark.slow
def test_policy_webhooks_shares_and_tokens_have_commands(cli, server, api, repository, tmp_path):
    document = tmp_path / "policy.json"
    document.write_bytes('{\r\n"allowedProviders": ["hashicorp/aws"]}'.encode("utf-8-sig"))
    cli("policy", "set", document)
    assert cli("policy", "show").json.allowedProviders == ["registry.opentofu.org/hashicorp/aws"]
    document.write_text('{"outputAllowlist": {"shown": {"from": "it", "type": "string"}}}')
    assert "outputAllowlist" in cli("policy", "set", document, code=2).err

    installed = cli(
        "install", repository(echo(), "web").path, "--settings", document, "--yes", "--json"
    )
    assert installed.json.output.publicOutputs == {"shown": "one"}
    by_name = server.url.replace("127.0.0.1", "localhost")
    hook = cli("source", "webhook", "web", "--json", deploy_control_url=by_name).json
    assert hook.url.startswith(f"{server.url}/hooks/")
    assert api.http.post(hook.url, headers={"X-Gitlab-Token": hook.hookSecret}).status_code == 202
    signing = "source", "webhook", "web", "--signing-token"
    assert "whsec_" in cli(*signing, signing_token="mistyped", code=2).err
    assert hook.url in cli(*signing, signing_token="whsec_" + "A" * 43 + "=").out
    assert api.http.post(hook.url, headers={"X-Gitlab-Token": hook.hookSecret}).status_code == 401
    assert cli("auto-update", "web", "--json").json.capsule.autoUpdate
    assert cli("source", "update", "web", "--no-auto-sync", "--json").json.autoSync is False

    other = server.sign_up(session=True).new_workspace()
    theirs = {"deploy_control_token": other.token, "workspace": other.workspace.handle}
    share = cli("share", "create", "web", "it=web", "--to", other.workspace.id, "--json").json
    assert "web" in cli("share", "approve", share.id, **theirs).out
    assert "active" in cli("share", "list").out

    token = cli("token", "create", "ci", "--scope", "read", "--bind", **theirs).out.strip()
    assert token[:15] in cli("token", "list", **theirs).out
    cli("token", "revoke", "ci", **theirs)
    cli("capsules", code=4, deploy_control_token=token)
