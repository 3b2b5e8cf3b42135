"""Moving resources between Capsules, and finding them and their history afterwards."""

import itertools
import tarfile

import pytest
import sqlalchemy as sa

from takosumi.ledger.access import Caller
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.state import ResourceRow, ResourceTermRow
from takosumi.schemas.state import StateEdit
from takosumi.workflows import state_edits
from tests.day_two.test_rotation import OLD, deploy
from tests.support.inside import Cut
from tests.support.repository import block, module, thing, variable

A = "terraform_data.a"


def move(api, giver, receiver, source=A, destination=A):
    first, second = (api.capsule(it.id).currentStateGeneration for it in (giver, receiver))
    to = {"capsuleId": receiver.id, "generation": second}
    return {"generation": first, "move": {"source": source, "destination": destination, "to": to}}


def found(api, **query):
    listed = api.get(f"{api.home}/resources", **query).resources
    return [(it.capsuleName, it.address) for it in listed]


@pytest.mark.slow
def test_a_move_that_is_cut_off_at_any_statement_leaves_the_resource_in_one_place(
    inside, repository
):
    api = inside.api()
    giver = deploy(inside, api, repository(thing("a")), name="giver")
    receiver = deploy(inside, api, repository(thing("b")), name="receiver")
    edit, caller = (
        StateEdit.model_validate(move(api, giver, receiver)),
        Caller(api.workspace.ownerUserId),
    )
    engine, left = inside.database.engine, [None]

    def count_down(connection, cursor, statement, *_):
        if left[0] is not None and statement.startswith(("INSERT", "UPDATE", "DELETE", "BEGIN")):
            left[0] -= 1
            if left[0] < 0:
                left[0] = None
                raise Cut

    sa.event.listen(engine, "before_cursor_execute", count_down)
    try:
        for steps in itertools.count():
            left[0] = steps
            try:
                state_edits.edit(inside.services, caller, giver.id, edit)
                break
            except Cut:
                assert found(api, q=".a") == [("giver", A)], steps
                assert (A in api.addresses(giver.id), A in api.addresses(receiver.id)) == (
                    True,
                    False,
                )
    finally:
        sa.event.remove(engine, "before_cursor_execute", count_down)
    assert steps > 20
    assert found(api, q=".a") == [("receiver", A)]
    assert (api.addresses(giver.id), api.addresses(receiver.id)) == (set(), {A, "terraform_data.b"})


@pytest.mark.slow
def test_auto_update_does_not_make_again_what_has_moved_to_another_capsule(api, repository):
    code = repository(thing("a"))
    giver = api.deploy(code, name="giver")
    receiver = api.deploy(repository(thing("b")), name="receiver")
    for capsule in (giver, receiver):
        api.call("PATCH", f"/capsules/{capsule.id}", {"autoUpdate": True})

    api.post(f"/capsules/{giver.id}/state-edits", move(api, giver, receiver))
    code.commit({"more.tf": thing("c")})
    api.sync(giver.sourceId, intent="observe")

    assert [api.capsule(it.id).autoUpdatePaused for it in (giver, receiver)] == [True, True]
    assert api.capsule(giver.id).condition.reason == "auto_update_paused"
    assert api.addresses(giver.id) == set()


@pytest.mark.slow
def test_a_move_obeys_the_rules_of_both_and_its_history_follows_it(api, server, repository, cli):
    held = api.connect({"KEY": OLD})
    code = repository(variable("key") + thing("a", "{ size = 1, key = var.key }") + thing("c"))
    giver = api.deploy(
        code,
        name="giver",
        capsule={"environment": "dev"},
        secretVariables={"key": {"connectionId": held.id, "key": "KEY"}},
    )
    commit = code.commit(
        {"main.tf": variable("key") + thing("a", "{ size = 2, key = var.key }") + thing("c")},
        "Grow it",
    )
    api.apply(api.plan(giver))
    other = repository(thing("b"))
    receiver, admin = api.deploy(other, name="receiver"), server.member(api, "admin")
    route = f"/capsules/{giver.id}/state-edits"

    api.refused(400, "POST", route, move(api, giver, receiver, destination="terraform_data.b"))
    deny = {
        "name": "no",
        "effect": "deny",
        "when": "true",
        "message": "No.",
        "environments": ["prod*"],
    }
    api.set_policy(rules=[deny])
    assert (
        "receiver@production" in api.refused(409, "POST", route, move(api, giver, receiver)).message
    )
    removal = {"generation": 1, "remove": ["terraform_data.b"]}
    refusal = api.refused(409, "POST", f"/capsules/{receiver.id}/state-edits", removal)
    assert refusal.details.reason == "policy_denied"

    about_values = deny | {"when": "resource.after.acl == 'public'"}
    api.set_policy(
        rules=[about_values],
        approvalRules=[{"environments": ["production"], "notByRequester": True}],
    )
    called_off = api.post(route, move(api, giver, receiver), 202).run
    api.post(f"/runs/{called_off.counterpart.runId}/cancel")
    assert api.run(called_off.id).status == "expired"

    run = api.post(route, move(api, giver, receiver, destination="terraform_data.z"), 202).run
    assert api.refused(409, "POST", f"/runs/{run.id}/apply").details.reason == "approval_required"
    api.refused(403, "POST", f"/runs/{run.id}/approve")
    assert A in api.addresses(giver.id)
    admin.post(f"/runs/{run.id}/approve")
    api.post(f"/runs/{run.id}/apply")
    assert found(api, q="data.z") == [("receiver", "terraform_data.z")] and A not in api.addresses(
        giver.id
    )

    events = api.get(f"/capsules/{receiver.id}/resource-history", address="terraform_data.z").events
    assert [(it.capsuleId, it.change.action) for it in events] == [
        (receiver.id, "import"),
        (giver.id, "update"),
        (giver.id, "create"),
    ]
    assert len(events[0].approvedBy) == 1 and (events[1].commit, events[1].commitSubject) == (
        commit,
        "Grow it",
    )
    shown = cli("state", "history", "receiver", "terraform_data.z").out
    assert (
        "input.size = 1 -> 2" in " ".join(shown.split()) and f"approved by {admin.email}" in shown
    )

    api.set_policy()
    doomed = api.plan(receiver)  # its code lacks the resource, and it never knew that secret
    assert api.diff(doomed).resources[0].action == "delete"
    api.request("GET", f"/capsules/{receiver.id}/resource", params={"address": "terraform_data.z"})
    assert OLD not in "".join(api.seen) + shown


@pytest.mark.slow
def test_search_finds_any_part_of_an_address_and_holds_no_value(inside, repository):
    api = inside.api()
    keys = f'toset(["Ünï 100%", "web_0042", "{"k" * 3000}", var.key])'
    files = {
        "main.tf": variable("key")
        + thing("each", '"a-plain-value"', for_each=keys)
        + module("vpc", "./vpc")
        + module("vpc2", "./vpc"),
        "vpc/main.tf": thing("subnet"),
    }
    secret = {"key": {"connectionId": api.connect({"KEY": OLD}).id, "key": "KEY"}}
    code = repository(files)
    capsule = deploy(inside, api, code, secretVariables=secret)
    everything = [address for _, address in found(api)]
    assert len(everything) == 6 and {*everything} == api.addresses(capsule.id)
    for text in (
        "üNÏ",
        "100%",
        "042",
        "eb_00",
        "ubne",
        "vpc2 subnet",
        "%",
        "_d",
        "k" * 40,
        "nothing",
        OLD,
        ".",
    ):
        expected = [
            it for it in everything if all(part in it.lower() for part in text.lower().split())
        ]
        assert [address for _, address in found(api, q=text)] == expected, text
    assert found(api, module="vpc") == [("app", "module.vpc.terraform_data.subnet")]
    assert len(found(api, type="terraform_*", provider="builtin/terraform")) == 6
    assert found(api, type="terraform") == found(api, provider="form") == []
    page = api.get(f"{api.home}/resources", limit=4)
    assert len(api.get(f"{api.home}/resources", cursor=page.nextCursor).resources) == 2
    assert [it.name for it in api.get(f"{api.home}/versions").versions] == ["opentofu"]

    with inside.database.write() as db:  # as an earlier release left it
        rows = db.all(sa.select(ResourceRow).filter_by(capsule_id=capsule.id))
        for table in (ResourceRow, ResourceTermRow):
            db.delete(table, table.capsule_id == capsule.id)
        db.update(CapsuleRow, capsule.id, needs_index=True)
    assert "a-plain-value" not in str(rows) and OLD not in str(rows)
    assert len(found(api, q="subnet")) == 2
    api.post(f"/capsules/{capsule.id}/release", {"generation": 1})
    assert found(api) == []


def test_the_kept_files_that_a_resource_names_move_with_it_and_are_backed_up_and_released(
    api, server, repository, cli, tmp_path
):
    def file(name):
        path = f'"${{path.module}}/out/{name}.txt"'
        return block(f'resource "local_file" "{name}"', filename=path, content=f'"{name}"')

    giver = api.deploy(repository({"a/main.tf": file("a")}), name="giver", modulePath="a")
    code = repository({"deep/b/main.tf": file("b")})
    receiver = api.deploy(code, name="receiver", modulePath="deep/b")

    edit = move(api, giver, receiver, "local_file.a", "local_file.a")
    api.post(f"/capsules/{giver.id}/state-edits", edit)
    code.commit({"deep/b/main.tf": file("a") + file("b")})

    assert api.plan(receiver).hasChanges is False
    backup = cli("workspace", "backup", "--json").json
    cli("admin", "export-backup", backup.id, tmp_path / "out", data_dir=server.data)
    with tarfile.open(tmp_path / f"out/{receiver.id}.files.tar") as kept:
        assert kept.getnames() == ["deep/b/out/a.txt", "deep/b/out/b.txt"]

    cli("release", "receiver", "--yes", "--output", tmp_path / "taken.tfstate")
    with tarfile.open(tmp_path / "taken.files.tar") as kept:
        assert kept.extractfile("deep/b/out/a.txt").read() == b"a"
