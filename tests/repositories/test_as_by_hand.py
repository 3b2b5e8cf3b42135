"""Repositories that work with `git clone` and OpenTofu give the same result here."""

import json
import subprocess
from decimal import Decimal

import pytest

from tests.support.api import parse
from tests.support.programs import by_hand
from tests.support.repository import (
    DICE,
    Link,
    Script,
    block,
    echo,
    module,
    output,
    shell,
    thing,
    variable,
)


def settings(*body):
    return block("terraform", *body)


def deploy_and_compare(api, code, mirror, variables, path=".", module_path="."):
    """Returns the Outputs and the first plan's log."""
    clone, given = code.path.parent / "by-hand" / code.path.name, code.path.parent / "given.json"
    subprocess.run(["git", "clone", "-q", code.path, clone], check=True)
    given.write_text(json.dumps(variables))
    folder = (clone / path / module_path).resolve()
    by_hand(folder, mirror, "init", f"-var-file={given}")
    by_hand(folder, mirror, "apply", "-auto-approve", f"-var-file={given}")
    shown = parse(by_hand(folder, mirror, "output", "-json"))
    addresses = by_hand(folder, mirror, "state", "list").splitlines()

    run = api.install(code, path=path, modulePath=module_path, variables=variables)
    log = api.log(run)
    capsule = api.capsule(api.apply(run).capsuleId)

    outputs = api.outputs(capsule)
    assert outputs == {name: item.value for name, item in shown.items() if not item.sensitive}
    assert api.addresses(capsule.id) == {a for a in addresses if not a.startswith("data.")}
    assert api.plan(capsule, sync=False).hasChanges is False
    return outputs, log


@pytest.mark.slow
def test_files_links_and_modules_are_those_of_a_clone(api, repository, mirror):
    root = "ops/stacks/eu west"
    main = (
        module("linked", "${path.module}/lib/outer")
        + variable("flavour", type="string")
        + block('module "chosen"', source='"../../library/${var.flavour}"')
        + module("replaced", "acme/gone/any")
        + thing("hook", "1", shell("./prepare.sh #"))
        + output("heredoc", "<<-EOT\n  one\n  two\nEOT")
        + output("folders", "[basename(path.cwd), module.linked.where]")
        + output("listed", 'fileset(path.module, "{*.json,assets/**}")')
        + output("texts", '[for f in ["start.cmd", "stamp", "naïve \\"x\\".txt"] : file(f)]')
        + output("bytes", 'filebase64("assets/.raw")')
    )
    outer = module("inner", "../inner", count=2) + output("where", "path.module")
    test = block('run "it"', block("module", source='"../../library/inner"'))
    in_root = {
        "main.tofu": "\ufeff" + main.replace("\n", "\r\n"),
        "main.tf": "hidden by main.tofu {{",
        ".draft.tf": "{{",
        "common.tf": Link("../../shared/dice.tf"),
        "lib": Link("../../library"),
        "notes": Link("/nowhere"),
        "override.tf.json": json.dumps({"module": {"replaced": {"source": "./lib/inner"}}}),
        "zzz_override.tofu": settings(block('backend "local"', path='"elsewhere.tfstate"')),
        "terraform.tfvars": 'flavour = "inner"\n',
        "a.tftest.hcl": test,
        "tests/b.tftest.hcl": test,
        "prepare.sh": Script("#!/bin/sh\ntouch ready\n"),
        "start.cmd": "go\n",
        "stamp": "$Format:%h$",
        'naïve "x".txt': "odd",
        "assets/.raw": b"\0\r\n\xfe",
        ".terraform/README": "committed by mistake",
    }
    code = repository(
        {f"{root}/{name}": content for name, content in in_root.items()}
        | {
            ".gitattributes": "*.cmd text eol=crlf\nstamp export-subst\n*.tofu export-ignore\n",
            "ops/live": Link("stacks/eu west"),
            "ops/shared/dice.tf": DICE,
            "ops/library/outer/main.tf": outer,
            "ops/library/inner/main.tf": echo(),
            "ops/stacks/broken/main.tf": "<<<<<<< ours",
            "ops/old/caf\udce9/main.tf": "",
        }
    )
    code.add_submodule("ops/unrelated")

    outputs, log = deploy_and_compare(api, code, mirror, {}, "ops", "live")

    assert outputs.texts == ["go\r\n", "$Format:%h$", "odd"]
    assert '"local" backend is not used' in log and "notes is a symbolic link" in log


@pytest.mark.slow
def test_values_and_providers_behave_as_by_hand(api, repository, mirror):
    text = 'a "b"\n${c} %{d} \\n\tü'
    given = {"text": text, "huge": 10**24 + 1, "third": "given", "unset": None, "zones": ["a"]}
    given |= {"shape": {"${k}": {}}, "once": "only-for-this-run"}
    dice = json.dumps({"source": "hashicorp/random"})
    main = (
        "".join(variable(name, type="string") for name in ("text", "first", "second", "third"))
        + variable("huge", type="number")
        + variable("unset", default=1)
        + variable("zones", type="set(string)")
        + variable("shape", type="map(object({ size = optional(number, 0.5) }))")
        + variable("once", type="string", ephemeral="true")
        + block('provider "random"', alias='"zone"', for_each="var.zones")
        + module("m", "./m", for_each='toset(["a"])', providers="{ die = random.zone[each.key] }")
        + block(
            'data "archive_file" "code"',
            type='"zip"',
            source_dir='"${path.module}/m"',
            output_path='"${path.cwd}/build/code.zip"',
        )
        + thing(
            "upload",
            "data.archive_file.code.output_path",
            shell('test -s "${self.input}" && test ${var.once} = only-for-this-run'),
        )
        + block("import", to="random_integer.dice", id='"4,4,4"')
        + DICE
        + block('check "never"', block("assert", condition="var.huge < 0", error_message='"Big."'))
        + output("given", "[var.text, var.huge + 1, var.unset, var.shape, 1e3]")
        + output("order", "[var.first, var.second, var.third]")
        + output("rolled", "module.m")
        + output("hidden", "1", sensitive="true")
    )
    child = settings(block("required_providers", die=dice)) + output("n", "random_integer.n.result")
    by_terraform = block('provider "registry.terraform.io/hashicorp/random"', version='"3.9.0"')
    code = repository(
        {
            "main.tf": main,
            "m/main.tf": child
            + block('resource "random_integer" "n"', provider="die", min=2, max=2),
            "terraform.tfvars": 'first = "plain"\nsecond = "plain"\nthird = "plain"\n',
            "b.auto.tfvars.json": '{"second": "auto", "third": "auto"}',
            ".terraform.lock.hcl": by_terraform,
        }
    )

    outputs, _ = deploy_and_compare(api, code, mirror, given)

    assert outputs.given == [text, 10**24 + 2, None, {"${k}": {"size": Decimal("0.5")}}, 1000]
    assert (outputs.order, outputs.rolled) == (["plain", "auto", "given"], {"a": {"n": 2}})


def test_our_state_replaces_the_modules_backend_state_file_and_encryption(api, repository):
    encryption = block(
        "encryption",
        block('key_provider "pbkdf2" "k"', passphrase="var.phrase"),
        block('method "aes_gcm" "m"', keys="key_provider.pbkdf2.k"),
        block("state", method="method.aes_gcm.m"),
        block("plan", method="method.aes_gcm.m"),
    )
    cloud = block("cloud", hostname='"127.0.0.1:1"', organization='"acme"')
    code = repository(
        {
            "main.tf": settings(cloud, encryption)
            + variable("phrase")
            + echo("terraform.workspace"),
            "terraform.tfstate": '{"version": 4, "serial": 9, "lineage": "a-laptop"}',
            ".terraform/environment": "staging",
        }
    )

    run = api.install(code, variables={"phrase": "long enough for pbkdf2"})
    log = api.log(run)
    state = api.state(api.apply(run).capsuleId)

    assert state.outputs.it.value == "default" and state.lineage != "a-laptop"
    for note in ('"cloud" backend', "terraform.tfstate is ignored", "own state encryption"):
        assert note in log


def test_an_old_snapshot_still_plans_after_a_force_push(api, repository, server):
    code = repository(echo('"old"'))
    run = api.install(code)
    capsule = api.capsule(run.capsuleId)
    (code.path / "main.tf").write_text(echo('"new"'))
    code.git("commit", "-qa", "--amend", "-m", "Rewritten")
    code.git("reflog", "expire", "--expire=now", "--all")
    code.git("gc", "-q", "--prune=now")

    assert api.sync(capsule.sourceId).resolvedCommit == code.git("rev-parse", "HEAD")
    subprocess.run(["rm", "-r", server.data / "cache/git" / capsule.sourceId], check=True)
    api.apply(api.plan(capsule, sync=False, compatibilityReportId=run.compatibilityReportId))

    assert api.outputs(capsule) == {"it": "old"}
