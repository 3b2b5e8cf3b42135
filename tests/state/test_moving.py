"""A team arrives with its state, edits it, and leaves with it."""

import json

import pytest

from takosumi.runner.tofu.state import empty_state
from tests.support.api import key
from tests.support.programs import by_hand
from tests.support.repository import DICE, echo, module, thing, variable

STATE = {"version": 4, "terraform_version": "1.5.7", "serial": 5, "lineage": "one", "resources": []}


def upload(api, document, route=None, **query):
    content = document if isinstance(document, bytes) else json.dumps(document).encode()
    return api.request("POST", route or f"{api.home}/state-imports", content=content, params=query)


@pytest.mark.slow
def test_a_team_moves_in_edits_its_state_and_moves_out(api, cli, repository, mirror, tmp_path):
    main = DICE + variable("keys", type="set(string)") + module("m", "./m", for_each="var.keys")
    code = repository({"main.tf": main + thing("spare"), "m/main.tf": echo()})
    values, theirs, ours = tmp_path / "prod.tfvars", tmp_path / "theirs.json", code.path / "o.json"
    values.write_bytes('\ufeff# prod\r\nkeys = ["a b", "é"]\r\nunused = 1'.encode())
    by_hand(code.path, mirror, "init")
    by_hand(code.path, mirror, "apply", "-auto-approve", f"-var-file={values}")
    addresses = by_hand(code.path, mirror, "state", "list").splitlines()
    # As Terraform would have written it, and PowerShell saved it.
    pulled = by_hand(code.path, mirror, "state", "pull")
    theirs.write_text(pulled.replace("registry.opentofu.org", "registry.terraform.io"), "utf-16")

    cli("install", code.url, "--name=app", "--state", theirs, "--var-file", values, "--no-apply")

    (capsule,) = api.get(f"{api.home}/capsules").capsules
    plan = api.plan(capsule, sync=False)
    assert plan.hasChanges is False
    assert sorted(cli("state", "list", "app").strip().splitlines()) == sorted(addresses)

    cli("state", "mv", "app", 'module.m["é"]', 'module.m["moved"]')
    cli("state", "rm", "app", "terraform_data.spare")
    assert "state list" in cli("state", "rm", "app", "terraform_data.typo", fails=True)
    assert api.addresses(capsule.id) == {
        "random_integer.dice",
        'module.m["a b"].terraform_data.it',
        'module.m["moved"].terraform_data.it',
    }
    assert api.run(plan.id).status == "expired"

    assert "older" in cli("state", "push", "app", theirs, fails=True)
    cli("state", "push", "app", theirs, "--force")
    cli("state", "pull", "app", "--output", ours)
    assert ours.stat().st_mode & 0o777 == 0o600
    ours.replace(code.path / "terraform.tfstate")
    assert "No changes" in by_hand(code.path, mirror, "plan", f"-var-file={values}")
    origins = [version.origin for version in api.state_versions(capsule.id)]
    assert origins == ["import", "edit", "edit", "push"]

    # Now only the imported state names the provider, and by Terraform's registry.
    (code.path / "main.tf").write_text(main.replace(DICE, "") + thing("spare"))
    code.git("commit", "-qam", "Drop the dice")
    assert api.plan(capsule).summary.destroy == 1

    left = json.loads((code.path / "terraform.tfstate").read_text())
    ours.write_text(json.dumps(left | {"resources": []}))
    assert "takosumi release app" in cli("state", "push", "app", ours)
    assert "is removed" in cli("destroy", "app")


@pytest.mark.parametrize(
    ("document", "advice"),
    [
        (b"", "tofu state pull"),
        (json.dumps(STATE).encode()[:-5], "truncated"),
        (b"PK\x03\x04\xff", "tofu state pull"),
        (STATE | {"version": 3}, "version 4"),
        (STATE | {"terraform_version": ""}, "no terraform_version"),
        ({"format_version": "1.0", "values": {}}, "no lineage"),
        ({"serial": 1, "lineage": "one", "encrypted_data": "AA=="}, "It is encrypted"),
    ],
    ids=["empty", "cut short", "a plan", "old", "no writer", "tofu show", "encrypted"],
)
def test_what_is_not_a_state_is_refused(api, document, advice):
    answer = upload(api, document)

    assert answer.status_code == 400 and advice in answer.json()["error"]["message"]


def test_raw_state_is_for_owners_fenced_and_audited(server, api, repository):
    code, imported = repository(echo()), upload(api, STATE).json()["stateImport"]["id"]
    capsule = api.capsule(api.install(code, initialStateId=imported).capsuleId)
    push, member = f"/capsules/{capsule.id}/state-versions", server.member(api, "admin")
    download = f"/state-versions/{capsule.currentStateVersionId}/state"

    refusals = [
        upload(member, STATE),
        upload(member, STATE, push, generation=1),
        member.request("GET", download),
        upload(api, STATE, push, generation=0),
        upload(api, STATE | {"lineage": "another"}, push, generation=1),
    ]

    assert [answer.status_code for answer in refusals] == [403, 403, 403, 409, 409]
    again = api.install_body(code, name="again", initialStateId=imported)
    api.refused(404, "POST", f"{api.home}/install-plans", again, headers=key())
    answer = api.request("GET", download)
    assert (answer.json(), answer.headers["cache-control"]) == (STATE, "no-store")
    assert "state_version.downloaded" in api.request("GET", f"{api.home}/activity").text


def test_opentofu_reads_the_state_that_we_store_for_an_apply_that_saved_none(mirror, tmp_path):
    (tmp_path / "terraform.tfstate").write_bytes(empty_state())

    assert by_hand(tmp_path, mirror, "state", "list") == ""


def test_of_two_edits_with_one_serial_the_second_is_refused_as_by_hand(
    api, repository, mirror, tmp_path
):
    imported = upload(api, STATE).json()["stateImport"]["id"]
    capsule = api.capsule(api.install(repository(echo()), initialStateId=imported).capsuleId)
    route = f"/capsules/{capsule.id}/state-versions"
    edits = [
        STATE | {"serial": 6, "outputs": {name: {"value": 1, "type": "number"}}} for name in "ab"
    ]

    assert upload(api, edits[0], route, generation=1).status_code == 201
    refused = upload(api, edits[1], route, generation=2)

    assert refused.json()["error"]["details"]["reason"] == "state_serial_taken"
    assert upload(api, dict(reversed(edits[0].items())), route, generation=2).status_code == 201
    assert upload(api, edits[1], route, generation=3, force=True).status_code == 201
    (tmp_path / "terraform.tfstate").write_text(json.dumps(edits[0]))
    (tmp_path / "second.json").write_text(json.dumps(edits[1]))
    with pytest.raises(AssertionError, match="same serial"):
        by_hand(tmp_path, mirror, "state", "push", "second.json")
