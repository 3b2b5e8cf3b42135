"""Which changes can be ruled out for a Capsule."""

import pytest

from takosumi.ledger.tables.sources import ScanRow
from takosumi.runner.git.snapshot import index
from takosumi.runner.scan.graph import ModuleGraph
from takosumi.runner.scan.module import ModuleScan
from takosumi.runner.scan.touched import Reach
from takosumi.runner.tree import Tree
from tests.support.repository import echo, module, output

OTHERS = ["blog", "modules/db-old", "common", "shop/examples", "my stacks/wiki"]
LINKS = {"shop/providers.tf": "../common/hop.tf", "common/hop.tf": "providers.tf"}


def reach(folder, code="", given=(), var_files=(), **more):
    files = {f"{name}/main.tf": "" for name in ["modules/db", *OTHERS]}
    files |= {"shop/main.tf": module("db", "../modules/db") + code, "common/providers.tf": ""}
    for name, text in (files | more | {"vars/prod.tfvars": ""}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    for name, end in LINKS.items():
        (folder / name).symlink_to(end)
    tree = Tree(root=".", modules={}, links=dict(LINKS), obstacles={})
    index(tree, folder)
    scans = {"shop": ModuleScan(calls={"db": "../modules/db"}), "modules/db": ModuleScan()}
    return Reach(ModuleGraph(tree, "shop", scans), folder, "shop", list(var_files), given)


def test_only_another_stacks_configuration_is_ruled_out(tmp_path):
    its = {"shop/gone.tf", "modules/db/main.tf", "common/providers.tf", "common/hop.tf"}
    its |= {"README.md", "blog/policy.json", "vars/prod.tfvars", "shop/dev.tfvars", "blog/a.tfvars"}
    others = {f"{name}/main.tf" for name in OTHERS} | {"new/main.tofu", "removed/terraform.tfvars"}
    others |= {"blog/terraform.tfvars", "blog/.terraform.lock.hcl", "blog/tests/a.tftest.hcl"}
    code = '# As in ../blog and ../ too\nlocals { a = templatefile( "${path.module}/a.tpl", {}) }'
    found = reach(tmp_path, code, var_files=["../blog/a.tfvars"])

    assert {path for path in its | others if found.includes(path)} == its


@pytest.mark.parametrize(
    ("path", "how"),
    [
        ("blog/main.tf", {"code": 'locals { a = file("${path.module}/../blog/main.tf") }'}),
        ("blog/main.tf", {"code": 'locals { a = file("../${var.stack}/main.tf") }'}),
        ("blog/terraform.tfvars", {"code": "locals { a = filesha1(var.anywhere) }"}),
        ("blog/terraform.tfvars", {"code": 'locals { a = file( "${local.top}/blog/x") }'}),
        ("blog/main.tf", {"code": "locals { a = filesha1(var.anywhere) }"}),
        ("blog/main.tf", {"code": 'locals { a = "${dirname(path.cwd)}/blog" }'}),
        ("blog/main.tf", {"code": 'locals { a = "${path.module}/files/../../blog" }'}),
        ("blog/main.tf", {"code": 'locals { a = "${local.deep}/../../blog" }'}),
        ("blog/main.tf", {"code": 'data "archive_file" "a" {\n source_dir = var.dir\n}'}),
        ("blog/main.tf", {"code": 'locals { a = file("a.json") }', "shop/a.json": '["../blog"]'}),
        ("blog/main.tf", {"given": ["../blog"]}),
        ("blog/main.tf", {"shop/terraform.tfvars": 'of = "../blog/main.tf"'}),
        ("my stacks/wiki/main.tf", {"code": 'locals { a = file("../my stacks/wiki/main.tf") }'}),
        ("shop/examples/main.tf", {"code": 'locals { a = file("examples/main.tf") }'}),
        ("shop/examples/main.tf", {"code": "locals { source_dir = path.module }"}),
        ("shop/examples/main.tf", {"code": 'locals { a = fileset(".", "**") }'}),
    ],
)
def test_configuration_that_the_module_reaches_for_is_not_ruled_out(tmp_path, path, how):
    assert reach(tmp_path, **how).includes(path)


@pytest.mark.slow
def test_in_a_monorepo_a_commit_moves_only_the_capsules_that_it_can_affect(team, repository):
    reads = output("it", 'file("../config/prod.yaml")')
    code = repository(
        {
            "a/main.tf": echo(1),
            "b/main.tf": module("m", "../modules/m") + output("it", "module.m.it"),
            "c/main.tf": reads,
            "config/prod.yaml": "one",
            "modules/m/main.tf": echo(1),
        }
    )
    a, b, c = (team.deploy(code, name, name != "b", modulePath=name) for name in "abc")
    code.commit({"config/prod.yaml": "two"})
    team.sync(a)
    team.work()
    assert team.stands(b) == ("stale", "new_commit") and team.api.outputs(c) == {"it": "two"}
    team.apply(team.plan(b))
    before = [len(team.api.runs(capsule)) for capsule in (a, b, c)]

    team.push(code, a, {"a/main.tf": echo(2, triggers_replace=1)})
    team.work()
    waiting = team.newest(a)
    team.push(code, a, {"modules/m/main.tf": echo(2)})
    assert [team.stands(it)[1] for it in (a, b, c)] == ["awaiting_review", "new_commit", None]
    team.push(code, a, {"modules/m/main.tf": echo(1), "new/main.tf": "{"})
    team.apply(waiting)

    assert {team.stands(capsule) for capsule in (a, b, c)} == {("active", None)}
    assert [len(team.api.runs(it)) for it in (a, b, c)] == [before[0] + 1, *before[1:]]
    team.api.refused(409, "POST", f"{team.api.home}/plan-update")


def test_a_sync_for_a_plan_scans_the_one_module_that_is_new_and_survives_a_broken_one(
    team, repository
):
    code = repository({"a/main.tf": echo(1), "b/main.tf": echo(1)})
    a, _ = (team.deploy(code, name, False, modulePath=name) for name in "ab")

    def scans_made(files):
        code.commit(files)
        before = len(team.inside.rows(ScanRow, workspace_id=team.api.workspace.id))
        assert team.sync(a, "manual_plan").status == "succeeded"
        return len(team.inside.rows(ScanRow, workspace_id=team.api.workspace.id)) - before

    assert scans_made({"a/main.tf": echo(2)}) == 1
    assert scans_made({"a/main.tf": echo(3), "b/main.tf": echo(3)}) == 0
    assert scans_made({"a/main.tf": "{", "b/main.tf": echo(1)}) == 0
    assert team.plan(a).errorCode == "opentofu_configuration_invalid"
