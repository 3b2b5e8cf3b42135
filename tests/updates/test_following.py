import pytest

from takosumi.runner import tools
from tests.support.programs import eventually
from tests.support.repository import DICE, echo, module, variable

APP = variable("word", default='"a"')


def observe(api, capsule):
    api.sync(capsule.sourceId, intent="observe")
    return [event.metadata.reason for event in api.events("capsule.auto_update_failed")]


@pytest.mark.slow
def test_auto_update_applies_nothing_that_a_person_has_left_open(server, api, repository):
    code = repository({"infra/main.tf": APP + echo("1")})
    capsule, admin = api.deploy(code, path="infra"), server.member(api, "admin")
    admin.call("PATCH", f"/capsules/{capsule.id}", {"autoUpdate": True})
    code.commit({"README": "outside its path"})
    assert observe(api, capsule) == [] and api.capsule(capsule.id).status == "active"

    pending = api.configure(capsule, {"word": "unreviewed"})
    code.commit({"infra/main.tf": APP + echo("2")})
    assert observe(api, capsule) == ["configuration_not_applied"]
    api.apply(pending)
    assert api.wait(api.runs(capsule)[0]).appliedBy == admin.member.accountId

    api.call("DELETE", f"{api.home}/members/{admin.member.accountId}")
    code.commit({"infra/main.tf": APP + echo("3")})
    assert observe(api, capsule)[0] == "forbidden" and len(api.runs(capsule)) == 3
    api.call("PATCH", f"/capsules/{capsule.id}", {"autoUpdate": True})
    eventually(lambda: api.outputs(capsule) == {"it": 3})


@pytest.mark.slow
def test_an_operators_settings_give_a_schedule_another_opentofu_and_extension_scopes(
    new_server, repository
):
    old = {"tofu": str(tools.install("opentofu=1.9.1") / "bin/tofu")}
    extension = {"path": "/ai", "selfServicePatScopes": ["ai.chat"]}
    config = {
        "auto_sync_seconds": 1,
        "runner_profiles": {"old": old},
        "extension_routes": [extension],
    }
    api = new_server(config=config).start().sign_up(operator=True, session=True).new_workspace()
    code = repository({"main.tf": DICE + module("child", "./child"), "child/main.tf": echo()})

    run = api.apply(api.install(code, runnerId="old"))

    assert run.opentofuVersion == "1.9.1"
    api.call("PATCH", f"/sources/{run.sourceId}", {"autoSync": True})
    code.commit({"more.tf": echo()})
    eventually(lambda: api.capsule(run.capsuleId).status == "stale")

    scopes = {
        item.scope: item.workspaceBinding for item in api.get("/account/tokens/scopes").scopes
    }
    assert scopes == {"read": "optional", "write": "optional", "ai.chat": "required"}
    api.refused(400, "POST", "/account/tokens", {"name": "t", "scopes": ["ai.chat"]})
    chat = api.with_token(["ai.chat"], workspace_id=api.workspace.id)
    assert chat.get("/account/tokens/current").scopes == ["ai.chat"]
    chat.refused(403, "GET", api.home)
