"""Plans of a working tree or another ref, and reading a plan or a state without its secrets."""

import io
import json
import shutil
import tarfile

import pytest

from tests.support import programs
from tests.support.repository import Link, Script, block, echo, module, output, thing, variable

PASSWORD = block('resource "random_password" "it"', length=20)


@pytest.mark.slow
def test_a_working_tree_is_planned_and_nothing_learns_of_it(api, repository, cli, tmp_path):
    main = variable("size", type="list(number)") + echo('[var.size, sort(fileset(".", "**.txt"))]')
    files = {"infra/main.tf": main, "infra/gone.txt": "", "infra/kept.txt": "", "README": ""}
    code = repository(files | {".gitignore": "ignored.txt\n", "infra/run": Script("true")})
    capsule = api.deploy(code, path="infra", variables={"size": [1]})
    reviewed, capsule = api.plan(capsule), api.capsule(capsule.id)
    clone = shutil.copytree(code.path, tmp_path / "clone")
    (clone / "infra/gone.txt").unlink()
    for name in ("new.txt", "ignored.txt"):
        (clone / "infra" / name).write_text("x")

    assert "differs: new.txt\nDeleted here: gone.txt\n" in cli("plan", "app", "--local", clone).err
    tried = cli("plan", "app", "--local", clone / "infra", "--var", "size=[2]", "--json").json
    code.git("checkout", "-qb", "idea")
    code.commit({"infra/more.tf": thing("more")})
    assert "1 to create" in cli("plan", "app", "--ref", "idea", "--trial").out

    plan = api.get(f"/runs/{tried.run.id}/plan", format="opentofu")
    assert plan.resource_changes[0].change.after.input == [[2], ["kept.txt", "new.txt"]]
    for verb in ("approve", "apply"):
        assert (
            api.refused(409, "POST", f"/runs/{tried.run.id}/{verb}").details.reason == "not_a_plan"
        )
    theirs = {"sourceSnapshotId": tried.run.sourceSnapshotId}
    api.refused(409, "POST", f"/sources/{capsule.sourceId}/compatibility-check", theirs)
    assert api.capsule(capsule.id) == capsule and api.events("capsule.working_tree_sent")
    assert api.apply(api.run(reviewed.id)) and api.config(capsule).variableMapping == {"size": [1]}

    (clone / "infra/out.tf").symlink_to("../README")
    assert "symbolic link" in cli("plan", "app", "--local", clone, code=1).err
    assert "not in a Git" in cli("plan", "app", "--local", tmp_path, code=2).err


def test_a_working_tree_counts_as_its_commit_would(api, repository, cli):
    main = echo('[sort(fileset(".", "{README,far}/**")), file("far/a"), file("far/link")]')
    files = {"main.tf": main, "README": "", "far/a": "old", "far/link": Link("a")}
    code = repository({"main.tf": echo(), "README": "", "far/a": "old", "far/run": Script("")})
    api.deploy(code)
    code.commit(files | {"far/a": "new"})
    code.git("sparse-checkout", "set", "near")
    (code.path / "README").unlink()
    (code.path / "README").mkdir()
    (code.path / "README/in").write_text("x")
    assert not (code.path / "far").exists()

    tried = cli("plan", "app", "--local", code.path, "--json")

    assert "differs: README/in, main.tf, far/a, far/link\nDeleted here: README\n" in tried.err
    plan = api.get(f"/runs/{tried.json.run.id}/plan", format="opentofu")
    names = ["README/in", "far/a", "far/link", "far/run"]
    assert plan.resource_changes[0].change.after.input == [names, "new", "new"]


@pytest.mark.slow
def test_a_trial_tells_of_variables_that_its_code_lacks(api, repository, cli):
    code = repository(variable("size") + echo())
    api.deploy(code, variables={"size": "1"})
    (code.path / "main.tf").write_text(echo())

    run = cli("plan", "app", "--local", code.path, "--json").json.run
    refusal = cli("plan", "app", "--local", code.path, "--var", "nope=1", code=1).err

    assert 'Warning: The module no longer declares the variable "size"' in cli("status", run.id).out
    assert 'no variable "nope"' in refusal and "re-adoption" not in refusal


def test_an_archive_that_git_would_not_hold_is_refused(server, api, repository):
    capsule = api.deploy(repository({"main.tf": echo(), "here": Link(".")}))
    base = api.get(f"/capsules/{capsule.id}/trial-base").sourceSnapshotId

    def send(content, who=api):
        return who.http.post(f"/capsules/{capsule.id}/working-trees?base={base}", content=content)

    def holding(name, type=tarfile.REGTYPE, *files):
        member = tarfile.TarInfo(name)
        member.type = type
        with tarfile.open(fileobj=(whole := io.BytesIO()), mode="w") as archive:
            for entry in (member, *map(tarfile.TarInfo, files)):
                archive.addfile(entry)
        return whole.getvalue()

    names = ["../x", "/x", ".git/config", "here/x", "main.tf/x", "x" * 300]
    for content in [*map(holding, names), holding("x", tarfile.LNKTYPE), b"words", b""]:
        assert send(content).status_code == 400
    both = send(holding("x", tarfile.DIRTYPE, "x/in"))
    assert both.status_code == 400 and "as a submodule" in both.text
    assert send(holding("x"), server.member(api, "member")).status_code == 403
    assert send(holding("x")).status_code == 201


def test_configuration_is_generated_for_an_import_block(api, repository, cli, tmp_path):
    providers = block(
        "terraform", block("required_providers", random='{ source = "hashicorp/random" }')
    )
    code = repository(providers + echo())
    api.deploy(code)
    (code.path / "import.tf").write_text(block("import", to="random_integer.it", id='"4,1,9"'))
    arguments = "plan", "app", "--local", code.path, "--generate-config-out", tmp_path / "new.tf"

    assert "1 to import" in cli(*arguments).out

    assert 'resource "random_integer" "it"' in (tmp_path / "new.tf").read_text()
    assert "must be a new file" in cli(*arguments, code=2).err


def test_state_show_takes_marks_from_the_schema(api, repository, cli, mirror):
    code = repository(PASSWORD + thing("copy", '{ a = random_password.it.result, b = "plain" }'))
    programs.by_hand(code.path, mirror, "init")
    programs.by_hand(code.path, mirror, "apply", "-auto-approve")
    state = json.loads((code.path / "terraform.tfstate").read_text())
    for resource in state["resources"]:
        del resource["instances"][0]["sensitive_attributes"]
    made = state["resources"][0]["instances"][0]["attributes"]
    imported = api.post(f"{api.home}/state-imports", state).stateImport
    api.install(code, initialStateId=imported.id)

    shown = [
        cli("state", "show", "app", name).out
        for name in ("random_password.it", "terraform_data.copy")
    ]

    assert "= 20" in shown[0] and shown[0].count("(sensitive)") == 2 and "plain" in shown[1]
    for text in (made["result"], made["bcrypt_hash"]):
        assert json.dumps(text)[1:-1] not in "".join(shown) and text not in "".join(shown)
    assert "state list" in cli("state", "show", "app", "nope.x", code=1).err


@pytest.mark.slow
def test_old_secrets_of_a_state_without_marks_stay_hidden(api, repository, cli, mirror):
    secret = variable("seed", sensitive="true") + variable("pin", sensitive="true")
    net = thing("net", '{ seed = var.seed, pin = var.pin, up = upper(var.seed), zone = "plain" }')
    child = variable("given") + thing("list", '[var.given, "plain"]')
    main = secret + net + module("m", "./m", given="var.pin")
    code = repository({"main.tf": main, "m/main.tf": child})
    programs.by_hand(code.path, mirror, "init")
    old = "-var=seed=zq-old-seed-81723", "-var=pin=zq1"
    programs.by_hand(code.path, mirror, "apply", "-auto-approve", *old)
    state = json.loads((code.path / "terraform.tfstate").read_text())
    for resource in state["resources"]:
        del resource["instances"][0]["sensitive_attributes"]
    imported = api.post(f"{api.home}/state-imports", state).stateImport
    new = {"seed": "another-seed-55102", "pin": "p2"}

    run = api.install(code, initialStateId=imported.id, variables=new)

    addresses = "terraform_data.net", "module.m.terraform_data.list"
    shown = [cli("state", "show", "app", address).out for address in addresses]
    assert all("plain" in text for text in shown)
    shown.append(json.dumps(api.get(f"/runs/{run.id}/plan", format="opentofu")))
    shown.append(json.dumps(api.get(f"/runs/{run.id}/plan")))
    assert not [text for text in shown if "zq" in text.lower()]
    removal = api.wait(api.post(f"/capsules/{run.capsuleId}/destroy-plan", {}, 201).run)
    assert "zq-old-seed" not in json.dumps(api.get(f"/runs/{removal.id}/plan"))
    assert "zq" not in cli("state", "show", "app", addresses[0]).out.lower()

    cli("state", "rm", "app", addresses[1], "--yes")
    assert "takosumi plan" in cli("state", "show", "app", addresses[0], code=1).err


@pytest.mark.slow
def test_opentofus_json_is_its_own_without_the_sensitive_values(api, repository):
    child = variable("pin", sensitive="true") + thing("inner", "var.pin")
    text = variable("given", sensitive="true") + variable("own", sensitive="true", default='"zq1"')
    text += block('module "m"', source='"./m"', pin='"zq2"') + PASSWORD
    text += thing("a", '{ s = var.given, o = var.own, p = "plain" }')
    text += output("out", '"zq3"', sensitive="true")
    code = repository({"main.tf": text, "m/main.tf": child})
    capsule = api.deploy(code, variables={"given": "zq4"})
    code.commit({"main.tf": text.replace("plain", "other")})
    password = api.state(capsule.id).resources[0].instances[0].attributes.result

    plan = api.get(f"/runs/{api.plan(capsule).id}/plan", format="opentofu")

    assert not [
        it for it in ("zq1", "zq2", "zq3", "zq4", json.dumps(password)) if it in json.dumps(plan)
    ]
    (change,) = (it.change for it in plan.resource_changes if it.address == "terraform_data.a")
    assert (change.actions, change.before.input.p) == (["update"], "plain")
    assert change.after.input == {"s": None, "o": None, "p": "other"}
    assert {"format_version", "planned_values", "prior_state", "configuration"} <= plan.keys()
