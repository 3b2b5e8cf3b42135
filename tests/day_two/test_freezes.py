"""Freezing, disabling and renaming."""

from datetime import UTC, datetime, timedelta

import pytest

from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.workflows import reconciler
from tests.dashboard.steps import signed_in
from tests.day_two.test_moves import move
from tests.day_two.test_rotation import deploy, planned
from tests.support.repository import block, echo, output, thing, variable


def push(inside, api, capsule, code, value):
    code.commit({"main.tf": echo(f'"{value}"')})
    api.post(f"/sources/{capsule.sourceId}/sync")
    inside.work(api)


@pytest.mark.slow
def test_a_freeze_shuts_every_door_but_plans_and_auto_update_catches_up_afterwards(
    inside, repository
):
    api, code = inside.api(), repository(echo())
    capsule = deploy(inside, api, code, capsule={"autoUpdate": True})
    free = deploy(inside, api, repository(thing("a")), capsule={"environment": "dev"})
    code.commit({"main.tf": echo('"queued"')})
    api.post(f"/sources/{capsule.sourceId}/sync")
    for _ in range(2):  # the sync and the plan, so that the apply is queued
        inside.run(inside.waiting(api)[0])

    api.refused(404, "POST", f"{api.home}/freezes", {"environments": ["prod"], "reason": "x"})
    until = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    api.post(f"{api.home}/freezes", {"capsules": ["*@prod*"], "reason": "Year end", "until": until})
    push(inside, api, capsule, code, "frozen")
    now = api.capsule(capsule.id)
    assert (now.condition.reason, now.freeze.reason, api.outputs(capsule).it) == (
        "frozen",
        "Year end",
        "one",
    )

    run, state = planned(inside, api, capsule), api.state(capsule.id)
    at = f"/capsules/{capsule.id}"
    for method, route, body in (
        ("POST", f"/runs/{run.id}/apply", None),
        ("POST", f"{at}/state-edits", {"generation": 1, "remove": ["terraform_data.it"]}),
        ("POST", f"{at}/state-versions?generation=1&force=true", state),
        ("POST", f"{at}/release", {"generation": 1}),
        ("POST", f"/capsules/{free.id}/state-edits", move(api, free, capsule)),
        ("PATCH", at, {"name": "elsewhere"}),
    ):
        refusal = api.refused(409, method, route, body)
        assert refusal.details.reason == "capsule_frozen"
        assert "Year end" in refusal.message and "@example.test" in refusal.message
    later = api.run(inside.install(api, code, name="later").planRunId)
    api.refused(409, "POST", f"/runs/{later.id}/apply")
    assert api.post(f"{api.home}/unfreeze", {"capsules": ["later"]}).capsuleIds == [later.capsuleId]
    assert [it.capsuleIds for it in api.get(f"{api.home}/freezes").freezes] == [[capsule.id]]

    api.post(f"/runs/{run.id}/cancel")
    with inside.database.write() as db:
        row = db.get(CapsuleRow, capsule.id)
        assert row.recheck_at <= row.freezes[0].until
        ended = row.freezes[0].model_copy(update={"until": datetime.now(UTC)})
        db.update(CapsuleRow, capsule.id, freezes=[ended], recheck_at=ended.until)
    reconciler.recheck_due(inside.services)
    inside.work(api)
    assert api.outputs(capsule).it == "frozen" and "freeze" not in api.capsule(capsule.id)


@pytest.mark.slow
def test_a_disabled_capsule_has_no_runs_and_comes_back_as_it_was(cli, api, repository):
    code = repository(echo())
    capsule = api.deploy(code)
    pending = api.install(code, name="new")
    for name in ("app", "new"):
        cli("disable", name)
    assert api.run(pending.id).status == "cancelled"
    assert "Enable it first" in cli("plan", "app", code=1).err
    assert "left out" in cli("update").err
    code.commit({"main.tf": echo('"two"')})
    api.sync(capsule.sourceId)
    assert api.capsule(capsule.id).status == "disabled"
    assert "and stale" in cli("enable", "app").out and "and pending" in cli("enable", "new").out


@pytest.mark.slow
def test_a_capsule_that_was_let_out_of_a_freeze_stays_out_under_a_new_name(cli, api, repository):
    code = repository(echo())
    for name in ("cache", "db"):
        api.install(code, name=name)
    cli("freeze", "*", "--reason", "audit")
    cli("freeze", "db*", "--reason", "migration")
    cli("unfreeze", "cache")

    cli("rename", "cache", "redis")
    cli("rename", "redis", "db2")

    assert "migration" in cli("rename", "db2", "other", code=1).err


@pytest.mark.slow
def test_a_renamed_producer_still_feeds_a_remote_state_block(cli, api, server, repository):
    producer = api.deploy(repository(echo()), name="net")
    read = block(
        'data "terraform_remote_state" "net"', backend='"local"', config="{ path = var.net_state }"
    )
    code = repository(
        variable("net_state") + read + output("got", "data.terraform_remote_state.net.outputs.it")
    )
    consumer = api.deploy(
        code, dependencies=[{"producerCapsuleId": producer.id, "mode": "remote_state"}]
    )
    open_plan = api.plan(producer)

    assert "already" in cli("rename", "net", "app", code=1).err
    api.set_policy(
        rules=[{"name": "a", "effect": "deny", "when": "capsule.name == 'x'", "message": "No."}]
    )
    server.member(api, "admin").refused(403, "PATCH", f"/capsules/{producer.id}", {"name": "x"})
    cli("rename", "net", "network")
    assert api.run(open_plan.id).status == "expired"
    assert api.capsule(consumer.id).status == "active" and api.plan(consumer).hasChanges is False
    assert api.events("capsule.renamed")[0].metadata.changed == [
        {"field": "name", "before": "net", "after": "network"}
    ]


def test_no_change_is_accepted_and_ignored(api, repository):
    capsule = api.capsule(api.install(repository(echo())).capsuleId)
    for route, body in (
        (f"/capsules/{capsule.id}", {"environment": "dev"}),
        (f"/sources/{capsule.sourceId}", {"url": "https://example.test/other.git"}),
        (api.home, {"displayName": "x", "handle": "other"}),
        (
            f"{api.home}/members/{api.workspace.ownerUserId}",
            {"role": "owner", "status": "suspended"},
        ),
    ):
        assert [*body][-1] in api.refused(400, "PATCH", route, body).message


@pytest.mark.slow
def test_a_repository_has_one_source_which_goes_when_nothing_uses_it(cli, api, repository):
    code = repository(echo(), "infra")
    code.git("tag", "v1")
    cli("install", code.url, "--name", "a", "--no-apply")
    cli("source", "rename", "infra", "platform")
    cli("install", code.url, "--name", "b", "--ref", "v1", "--no-apply")
    third = api.install(code, name="c")
    (source,) = cli("source", "list", "--json").json
    assert (source.name, third.ref, third.sourceId) == ("platform", "main", source.id)

    assert (
        "a@production, b@production, c@production"
        in cli("source", "remove", "platform", code=1).err
    )
    for name in "abc":
        cli("destroy", name)
    cli("source", "remove", "platform")
    api.get(f"/sources/{source.id}", 404)
    assert cli("source", "list", "--json").json == [] and "destroyed" in cli("status", "a").out
    assert api.install(code).sourceId != source.id


@pytest.mark.slow
def test_a_group_names_frozen_members_first_and_plans_a_renamed_one_again(
    cli, api, server, repository
):
    code = repository(variable("size", type="number", default=1) + echo("var.size"))
    first, second = (api.deploy(code, name=name) for name in ("first", "second"))
    group = cli("configure", "*", "--var", "size=2", "--json").json.runGroup
    cli("freeze", "second", "--reason", "audit")
    cli("rename", "first", "renamed")

    stopped = cli("apply", group.id, "-y", code=1).err
    assert stopped.startswith("Frozen: second@production.")
    assert (api.outputs(first).it, api.outputs(second).it) == (2, 1)
    assert "Ready to apply" not in signed_in(server, api).get(f"/run-groups/{group.id}").text

    cli("unfreeze", "second")
    assert cli("status", api.runs(second)[0].id, "--json").json.warnings == []
    cli("cancel", "second")
    assert "takosumi plan second@production" in cli("apply", group.id, "-y", code=1).err
