"""Each plan is also made by hand, from the same state, and compared with what `tofu show` says."""

import json
import re
from collections import Counter

import pytest

from takosumi.schemas.diff import first_step
from tests.dashboard.steps import signed_in
from tests.support import programs
from tests.support.aws import moto, provider
from tests.support.repository import block, output, shell, thing

__all__ = ["moto"]
FATES = {
    "will be created": "create",
    "will be updated in-place": "update",
    "must be replaced": "replace",
    "is tainted, so it must be replaced": "replace",
    "will be destroyed": "delete",
    "will be imported": "import",
    "will be removed from the OpenTofu state but will not be destroyed": "forget",
    "has moved to": "move",
    "will be read during apply": "read",
}
HEADING = re.compile(rf"^  # (\S+)(?: \(deposed object (\w+)\))? ({'|'.join(FATES)}) ?(\S*)$", re.M)


class ByHand:
    def __init__(self, api, mirror, code, folder):
        self.api, self.mirror, self.folder = api, mirror, folder
        self.code = code
        folder.mkdir()

    def show(self, capsule_id):
        (self.folder / "main.tf").write_bytes((self.code.path / "main.tf").read_bytes())
        if version := self.api.capsule(capsule_id).get("currentStateVersionId"):
            state = self.api.http.get(f"/state-versions/{version}/state").content
            (self.folder / "terraform.tfstate").write_bytes(state)
        if not (self.folder / ".terraform").exists():
            programs.by_hand(self.folder, self.mirror, "init")
        programs.by_hand(self.folder, self.mirror, "plan", "-out=plan")
        text = programs.by_hand(self.folder, self.mirror, "show", "-no-color", "plan")
        return text.rpartition("OpenTofu will perform the following actions:")[2]

    def agrees_with(self, run):
        """Returns OpenTofu's text."""
        diff, text = self.api.diff(run), self.show(run.capsuleId)
        _, *parts = HEADING.split(text.partition("\nPlan:")[0])
        theirs = {
            (moved_to or address, deposed): (FATES[fate], body)
            for address, deposed, fate, moved_to, body in zip(*[iter(parts)] * 5, strict=True)
        }
        ours = {(item.address, item.get("deposed")): item for item in diff.resources}
        assert {k: v.action for k, v in ours.items()} == {k: v[0] for k, v in theirs.items()}
        for key, (action, body) in theirs.items():
            changed = [a for a in ours[key].attributes if not a.get("unchanged")]
            # OpenTofu leaves out blocks and attributes that are empty.
            blank = [a for a in changed if a.get("before", a.get("after", 1)) in ([], {})]
            named = {first_step(a.path) for a in changed if a not in blank}
            signed = (
                set(re.findall(r"^      [-+~] (\w+)", body, re.M)) if action != "forget" else set()
            )
            assert named <= signed <= {first_step(a.path) for a in changed}, (key, body)
            unknown = set(re.findall(r"^      [+~] (\w+) .*\(known after apply\)", body, re.M))
            assert unknown <= {a.path for a in changed if a.get("unknown")}, key
            forcing = any(a.get("forcesReplacement") for a in changed)
            assert forcing == ("# forces replacement" in body), key
            imported = re.search(r'imported from "(.*)"', body)
            assert not imported or imported[1] == ours[key].importId
        totals = re.search(r"^Plan: (.*)", text, re.M)
        counts = Counter(
            {k: int(n) for n, k in re.findall(r"(\d+) to (\w+)", totals[1] if totals else "")}
        )
        mine = run.changes
        assert run.summary == {key: counts[key] for key in ("add", "change", "destroy")}
        assert (mine.create + mine.replace, mine.destroy + mine.replace, mine["update"]) == (
            counts["add"],
            counts["destroy"],
            counts["change"],
        )
        assert (mine["import"], mine.forget) == (counts["import"], counts["forget"])
        outputs = re.findall(r"^  [-+~] (\w+)", text.partition("Changes to Outputs:")[2], re.M)
        assert {first_step(item.path) for item in diff.outputs} == set(outputs)
        assert mine.outputs == len(outputs) and diff.changes == mine
        return text


def moved(old, new):
    return block("moved", **{"from": old, "to": new})


def removed(address):
    return block("removed", block("lifecycle", destroy="false"), **{"from": address})


def replaced(name, version, *body):
    first = block("lifecycle", create_before_destroy="true")
    return thing(name, 1, first, *body, triggers_replace=version)


@pytest.mark.slow
def test_imports_moves_forgets_unknowns_and_deposed_objects(
    server, mirror, repository, tmp_path, capsys
):
    api = server.sign_up(operator=True, session=True).new_workspace()
    rules = '[{ name = "a", port = 1 }, { name = "b", port = 2 }]'
    dice = block('resource "random_integer" "dice"', min=1, max=9)
    start = dice + thing("rules", rules) + thing("old") + thing("lost") + thing("gone")
    code = repository(start + replaced("swap", 1) + output("a", 1) + output("b", "[1, 2]"))
    hand = ByHand(api, mirror, code, tmp_path / "by-hand")
    hand.agrees_with(run := api.install(code))
    capsule = api.capsule(api.apply(run).capsuleId)
    code.commit({"main.tf": start + replaced("swap", 2, shell("exit 1"))})
    api.apply(api.plan(capsule), expect="failed")  # which leaves a deposed object

    taken = block('resource "random_integer" "taken"', min=1, max=9)
    taken += block("import", to="random_integer.taken", id='"7,1,9"')
    rules = '[{ name = "new", port = random_integer.dice.result }, { name = "a", port = 1 }]'
    code.commit(
        {
            "main.tf": dice.replace("9", "8")
            + taken
            + thing("rules", rules)
            + (thing("new") + moved("terraform_data.old", "terraform_data.new"))
            + removed("terraform_data.lost")
            + replaced("swap", 2)
            + output("b", "[0, 1, 2]")
            + output("c", "random_integer.dice.result")
        }
    )
    api.sync(capsule.sourceId)
    run = api.run(api.revise(capsule, "main").planRunId)

    assert "deposed object" in hand.agrees_with(run)
    counts = {"update": 1, "replace": 2, "destroy": 2, "import": 1, "forget": 1, "move": 1}
    assert run.changes == counts | {"create": 0, "outputs": 2}
    found = {item.address.partition(".")[2]: item for item in api.diff(run).resources}
    assert found["taken"].importId == "7,1,9"
    assert {a.path: a.after for a in found["taken"].attributes}["result"] == 7
    assert [(a.action, a.get("before"), a.get("after")) for a in found["rules"].attributes[:2]] == [
        ("delete", {"name": "b", "port": 2}, None),
        ("create", None, {"name": "new", "port": "(known after apply)"}),
    ]
    browser = signed_in(server, api)
    assert "7,1,9" in browser.get(f"/runs/{run.id}").text
    listed = browser.get(f"/w/{api.workspace.handle}/runs").text
    assert all(f"1 {kind}" in listed for kind in ("import", "forget", "move"))

    api.apply(run)
    first, second = (version.generation for version in api.state_versions(capsule.id)[-2:])
    compared = browser.get(f"/capsules/{capsule.id}/compare?first={first}&second={second}").text
    badges = dict(re.findall(r'>(\w+)</span> <span class="datum">\w+\.(\w+)<', compared))
    assert {"Moved": "new", "Imported": "taken", "Forgotten": "lost"}.items() <= badges.items()


@pytest.mark.slow
def test_a_plan_that_only_forgets_says_so_and_a_check_block_is_no_drift(api, cli, repository):
    read = block('data "local_file" "it"', filename='"main.tf"')
    test = block("assert", condition='data.local_file.it.content != ""', error_message='"Empty."')
    check = block('check "healthy"', read, test)
    code = repository(check + thing("lost"))
    capsule = api.deploy(code)

    drift = api.wait(api.post(f"/capsules/{capsule.id}/drift-check").run)
    assert not drift.hasChanges and api.diff(drift).resources == []

    code.commit({"main.tf": check + removed("terraform_data.lost")})
    run = api.plan(capsule)
    assert run.summary == {"add": 0, "change": 0, "destroy": 0} and run.changes.forget == 1
    assert "1 to forget" in cli("runs").out
    assert "Applied: 1 forgotten." in cli("apply", run.id, "--yes", "--approve").out


def group(*rules):
    blocks = (
        block("ingress", from_port=port, to_port=port, protocol='"tcp"', cidr_blocks=f'["{net}"]')
        for port, net in rules
    )
    return block('resource "aws_security_group" "it"', *blocks, name='"web"')


def policy(last):
    actions = [*(f"s3:GetThing{number}" for number in range(150)), last]
    statement = {"Effect": "Allow", "Action": actions, "Resource": "*"}
    document = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    return block('resource "aws_iam_policy" "it"', name='"it"', policy=f"jsonencode({document})")


def table(*names):
    attributes = [block("attribute", name=f'"{name}"', type='"S"') for name in ("id", *names)]
    indexes = [
        block(
            "global_secondary_index", name=f'"by-{n}"', hash_key=f'"{n}"', projection_type='"ALL"'
        )
        for n in names
    ]
    facts = {"name": '"items"', "hash_key": '"id"', "billing_mode": '"PAY_PER_REQUEST"'}
    return block('resource "aws_dynamodb_table" "it"', *attributes, *indexes, **facts)


@pytest.mark.slow
@pytest.mark.timeout(900)  # the provider is fetched on first use, and slow to start
def test_sets_nested_blocks_and_policies_of_the_aws_provider(
    api, cli, mirror, moto, repository, tmp_path
):
    aws = provider(mirror, moto)
    rules = [(22, "10.0.0.0/8"), (443, "0.0.0.0/0"), (5432, "10.1.0.0/16")]
    code = repository(aws + group(*rules) + policy("iam:GetRole") + table("owner"))
    capsule = api.deploy(code)
    drift = api.wait(api.post(f"/capsules/{capsule.id}/drift-check").run)
    assert not drift.hasChanges and api.diff(drift).drift == []

    wider = group(*rules, (80, "0.0.0.0/0"))
    code.commit({"main.tf": aws + wider + policy("iam:PassRole") + table("age", "owner")})
    run = api.plan(capsule)

    theirs = ByHand(api, mirror, code, tmp_path / "by-hand").agrees_with(run)
    found = {item.type: item.attributes for item in api.diff(run).resources}
    (rule,) = found["aws_security_group"]
    assert (rule.action, rule.after.from_port, rule.after.cidr_blocks) == (
        "create",
        80,
        ["0.0.0.0/0"],
    )
    ports = Counter(re.findall(r"([-+]) from_port += (\d+)", theirs))
    assert [port for sign, port in ports if sign == "+" and ("-", port) not in ports] == ["80"]
    added = {a.after.name for a in found["aws_dynamodb_table"] if isinstance(a.get("after"), dict)}
    assert added == {"age", "by-age"}
    ours = cli("apply", run.id, code=3).out
    assert re.findall(r"([-+]) +\"(iam:\w+)", ours) == [("-", "iam:GetRole"), ("+", "iam:PassRole")]
    assert re.findall(r"([-+]) \"(iam:\w+)", theirs) == [
        ("-", "iam:GetRole"),
        ("+", "iam:PassRole"),
    ]
