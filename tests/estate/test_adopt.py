"""An estate that was deployed by hand moves in with one command."""

import json
import subprocess
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

from takosumi.runner.estate import stacks
from takosumi.runner.estate.roots import Clone
from tests.support import programs
from tests.support.aws import moto
from tests.support.in_process import run_here
from tests.support.programs import by_hand
from tests.support.repository import Link, block, echo, module, output, shell, thing, variable

__all__ = ["moto"]
ENVIRONMENTS = "dev", "staging", "prod"


def clone_of(code, tmp_path):
    subprocess.run(["git", "clone", "-q", code.path, tmp_path / "clone"], check=True)
    return tmp_path / "clone"


def changed_in(clone):
    return subprocess.check_output(
        ["git", "status", "--porcelain", "--ignored"], cwd=clone, text=True
    )


def estate(url):
    there = {"bucket": '"states"', "region": '"us-east-1"', "endpoints": f'{{ s3 = "{url}" }}'}
    skips = ("credentials_validation", "requesting_account_id", "metadata_api_check")
    there |= {"use_path_style": "true", "max_retries": 1} | {f"skip_{it}": "true" for it in skips}

    def backend(key=None):
        return block(
            "terraform", block('backend "s3"', **there, **({"key": f'"{key}"'} if key else {}))
        )

    config = block("", **there, key='"${var.env}/${each.key}.tfstate"')
    reads = block(
        'data "terraform_remote_state" "it"',
        for_each="toset(var.names)",
        backend='"s3"',
        config=config,
    )
    found = output("of", "{ for name, it in data.terraform_remote_state.it : name => it.outputs }")
    files = {
        "modules/reads/main.tf": variable("env") + variable("names") + reads + found,
        "modules/named/main.tf": variable("of") + echo("var.of"),
        "modules/unused/main.tf": echo(),
        "stacks/network/main.tf": backend()
        + variable("cidr")
        + module("vpc", "../../modules/named", of="var.cidr")
        + output("cidr", "module.vpc.it"),
        "stacks/edge/main.tf": backend("edge.tfstate") + echo("terraform.workspace"),
        ".gitignore": ".terraform\nsecret.auto.tfvars\n",
    }
    for number, env in enumerate(ENVIRONMENTS):
        files[f"stacks/network/{env}.tfvars"] = f'cidr = "10.{number}.0.0/16"'
        files[f"stacks/network/{env}.s3.tfbackend"] = f'key = "{env}/network.tfstate"'

        def stack(name, names, env=env):
            return backend(f"{env}/{name}.tfstate") + module(
                "reads", "../../../modules/reads", env=f'"{env}"', names=json.dumps(names)
            )

        files[f"envs/{env}/db/main.tf"] = (
            stack("db", ["network"])
            + variable("seed", sensitive="true")
            + echo('"db in ${module.reads.of.network.cidr}"')
            + output("password", "sha1(var.seed)", sensitive="true")
        )
        files[f"envs/{env}/app/main.tf"] = (
            stack("app", ["network", "db"])
            + thing("login", "sha1(module.reads.of.db.password)")
            + echo('"${module.reads.of.db.it}, app in ${module.reads.of.network.cidr}"')
        )
    return files


def deploy_by_hand(clone, mirror):
    def up(path, *init, values=()):
        by_hand(clone / path, mirror, "init", "-reconfigure", *init)
        by_hand(clone / path, mirror, "apply", "-auto-approve", *values)

    for env in ENVIRONMENTS:
        up(
            "stacks/network",
            f"-backend-config={env}.s3.tfbackend",
            values=[f"-var-file={env}.tfvars"],
        )
        (clone / f"envs/{env}/db/secret.auto.tfvars").write_text(f'seed = "marker-seed-{env}"')
    with ThreadPoolExecutor() as pool:
        for name in ("db", "app"):
            list(pool.map(up, [f"envs/{env}/{name}" for env in ENVIRONMENTS]))
    by_hand(clone / "stacks/edge", mirror, "init")
    for name in ("blue", "green"):
        by_hand(clone / "stacks/edge", mirror, "workspace", "new", name)
        by_hand(clone / "stacks/edge", mirror, "apply", "-auto-approve")


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_an_estate_moves_in_whole_and_follows_a_change_with_its_bucket_gone(
    api, env, capsys, cli, repository, moto, mirror, tmp_path, monkeypatch
):
    import boto3

    login = {"AWS_ACCESS_KEY_ID": "id-me", "AWS_SECRET_ACCESS_KEY": "marker-me"}
    s3 = boto3.client(
        "s3", "us-east-1", endpoint_url=moto.url, **{k.lower(): v for k, v in login.items()}
    )
    s3.create_bucket(Bucket="states")
    code = repository(estate(moto.url))
    clone = clone_of(code, tmp_path)
    monkeypatch.setattr(programs, "BY_HAND_ENV", login)
    deploy_by_hand(clone, mirror)

    def stored():
        return s3.list_objects_v2(Bucket="states")["Contents"]

    before = changed_in(clone), stored()

    done = run_here(env | login, capsys, "adopt", clone, "--yes", "--json").expect(0)

    labels = {f"{name}@{it}" for name in ("network", "db", "app") for it in ENVIRONMENTS}
    assert {it.capsule for it in done.json if it.adopted} == labels | {"edge@blue", "edge@green"}
    assert not any(api.diff(api.run(it.run_id)).resources for it in done.json)
    assert (changed_in(clone).replace("?? takosumi.workspace.toml\n", ""), stored()) == before
    file = clone / "takosumi.workspace.toml"
    assert "marker" not in file.read_text() + done.out + done.err
    assert "is as the file says" in cli("workspace", "apply", file).out

    for item in stored():
        s3.delete_object(Bucket="states", Key=item["Key"])
    s3.delete_bucket(Bucket="states")
    runs = len(api.get(f"{api.home}/runs").runs)
    cli("adopt", clone, "--yes")
    assert len(api.get(f"{api.home}/runs").runs) == runs
    code.commit({"stacks/network/prod.tfvars": 'cidr = "10.9.0.0/16"'})
    cli("update", "--yes")

    def app(name):
        return cli("outputs", f"app@{name}", "it").out.strip()

    assert app("prod") == "db in 10.9.0.0/16, app in 10.9.0.0/16"
    assert app("dev") == "db in 10.0.0.0/16, app in 10.0.0.0/16"
    assert cli("outputs", "edge@green", "it").out == "green\n"


@pytest.mark.slow
def test_what_differs_is_not_applied_and_the_next_try_goes_on(
    api, cli, repository, mirror, tmp_path
):
    fatal = shell("exit 1", when="destroy")
    code = repository(
        {
            "a/main.tf": echo(),
            "b/main.tf": variable("size", default=1) + echo("var.size", fatal),
            "c/main.tf": echo(),
        }
    )
    clone = clone_of(code, tmp_path)
    by_hand(clone / "a", mirror, "apply", "-auto-approve")
    by_hand(clone / "b", mirror, "apply", "-auto-approve", "-var=size=2")
    file = clone / "takosumi.workspace.toml"
    assert (
        "no state" in cli("adopt", clone, code=3).out
        and not api.get(f"{api.home}/capsules").capsules
    )

    a, b = cli("adopt", clone, "--yes", "--json", code=3).json
    assert a.adopted and not b.adopted and "1 to update" in b.detail and "another value" in b.detail
    cli("release", "b", "--yes", "--output", tmp_path / "b.tfstate")
    assert json.loads((tmp_path / "b.tfstate").read_text())["outputs"]["it"]["value"] == "2"
    assert "takosumi adopt" in cli("workspace", "apply", file, "--yes", code=2).err
    cli("adopt", clone, "--yes", code=3)

    by_hand(clone / "b", mirror, "apply", "-auto-approve", "-var=size=3")
    file.write_text(file.read_text().replace('module = "b"', 'module = "b"\nvariables.size = "3"'))
    cli("adopt", clone, "--yes")

    assert cli("outputs", "b", "it").out == "3\n"
    assert [it["name"] for it in tomllib.loads(file.read_text())["capsules"]] == ["a", "b"]


@pytest.mark.slow
def test_a_release_waits_for_approval_as_a_state_edit_does(server, api, cli, repository, tmp_path):
    capsule = api.deploy(repository(echo("1", shell("exit 1", when="destroy"))))
    ada, route = server.member(api, "admin"), f"/capsules/{capsule.id}/release"
    ada.refused(403, "POST", route, {"generation": 1})
    api.refused(409, "POST", route, {"generation": 0})
    api.set_policy(approvalRules=[{"notByRequester": True}])

    held = cli("release", "app", "--yes", "--output", tmp_path / "state", code=3)

    assert "ends the Capsule" in held.out and api.capsule(capsule.id).status == "active"
    ada.post(f"/runs/{(run := api.runs(capsule)[0]).id}/approve")
    assert "released" in cli("apply", run.id, "--yes").out
    assert api.capsule(capsule.id).status == "destroyed" and api.events("capsule.released")
    assert cli("state", "pull", "app").out == (tmp_path / "state").read_text()


def test_discovery_tells_stacks_from_modules_and_reads_atlantis(repository):
    held = block("terraform", block('backend "s3"')) + variable("size")
    projects = """
projects:
  - {name: web-eu, dir: ./web, workflow: eu}
  - {name: web-us, dir: web, workflow: us}
  - {dir: jobs, workspace: qa}
workflows:
  eu:
    plan:
      steps:
        - init: {extra_args: [-backend-config=key=eu]}
        - plan: {extra_args: [-var-file, eu.tfvars]}
  us:
    plan: {steps: [run: tofu plan -var-file=$PROJECT_NAME.tfvars]}
"""
    files = {
        f"{name}/main.tf": held
        for name in ("web", "jobs", "live/prod/dns", "examples/one", "mail-qa")
    }
    files |= dict.fromkeys(
        ("jobs/env/qa.tfvars", "live/common.tfvars", "vars/dev.tfvars", "vars/prod.tfvars"),
        "size = 1",
    )
    files |= {
        "shared/providers.tf": "",
        "live/prod/dns/providers.tf": Link("../../../shared/providers.tf"),
    }
    clone = Clone(repository(files | {"atlantis.yaml": projects, "modules/spare/main.tf": ""}).path)

    stacks.give_names(found := stacks.find(clone, "."), "repo")

    assert {
        it.label: [*it.backend_config, *stacks.likely_var_files(clone, it)] for it in found
    } == {
        "web@eu": ["key=eu", "eu.tfvars"],
        "web@us": ["web-us.tfvars"],
        "mail@qa": [],
        "jobs@qa": ["env/qa.tfvars"],
        "dns@prod": ["../../common.tfvars", "../../../vars/prod.tfvars"],
    }


@pytest.mark.slow
def test_running_it_again_reads_the_secrets_again(api, cli, repository, mirror):
    main = variable("login", sensitive="true") + thing("a", "[var.login, 1]")
    code = repository({"main.tf": main, ".gitignore": "*.tfvars\n*.tfstate*\n"})
    (values := code.path / "terraform.tfvars").write_text('login = { password = "marker-first" }')
    programs.by_hand(code.path, mirror, "apply", "-auto-approve")
    values.write_text('login = { password = "marker-second" }')
    assert f"takosumi adopt {code.path} -w" in cli("adopt", code.path, code=3).err
    cli("adopt", code.path, "--yes", code=3)
    file = code.path / "takosumi.workspace.toml"
    assert "not adopted yet" in cli("workspace", "apply", file, "--yes", code=2).err

    programs.by_hand(code.path, mirror, "apply", "-auto-approve")

    assert "marker-" not in cli("adopt", code.path, "--yes").out
