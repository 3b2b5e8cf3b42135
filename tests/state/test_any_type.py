"""A variable with `type = any` takes an expression, and one without a type takes text."""

import json
import re

import pytest

from tests.dashboard.steps import signed_in
from tests.support import programs
from tests.support.in_process import run_here
from tests.support.repository import echo, output, variable

TEXTS = ['{team="ops"}', '["a", 1]', '"5"', "5", "true", '{"a": {"b": null}}']


@pytest.mark.slow
def test_each_way_of_giving_a_value_gives_what_opentofu_makes_of_it(
    api, env, repository, mirror, capsys
):
    ways = ("given", "secret", "held", "untyped")
    texts = {f"{way}{n}": text for way in ways for n, text in enumerate(TEXTS)}
    declared = {n: {} if n.startswith("untyped") else {"type": "any"} for n in texts}
    module = "".join(variable(n, **declared[n]) for n in texts if n != "given0")
    module += output("all", "{" + ", ".join(f"{n} = var.{n}" for n in texts) + "}")
    in_json = json.dumps({"variable": {"given0": declared["given0"]}})
    code = repository({"main.tf": module, "more.tf.json": in_json})
    held = api.connect({n.upper(): text for n, text in texts.items() if n.startswith("held")})
    options = {"secret": "--secret-var={0}", "held": f"--secret-var={{0}}={held.id}:{{2}}"}
    arguments = [
        options.get(n[:-1], "--var={0}={1}").format(n, t, n.upper()) for n, t in texts.items()
    ]
    secrets = {f"TF_VAR_{n}": text for n, text in texts.items()}

    run_here(env | secrets, capsys, "install", code.url, "--yes", *arguments).expect(0)

    by_hand = [f"-var={name}={text}" for name, text in texts.items()]
    programs.by_hand(code.path, mirror, "apply", "-auto-approve", *by_hand)
    theirs = json.loads(programs.by_hand(code.path, mirror, "output", "-json", "all"))
    (capsule,) = api.get(f"{api.home}/capsules").capsules
    assert api.state(capsule.id).outputs.all.value == theirs
    assert theirs["given0"] == {"team": "ops"} and theirs["untyped0"] == TEXTS[0]


def test_the_form_reads_an_expression_and_refuses_half_of_one(server, repository):
    api = server.sign_up(operator=True, session=True).new_workspace()
    code = repository(variable("tags", type="any") + echo("var.tags"))
    capsule = api.deploy(code, variables={"tags": "5"})
    browser, url = signed_in(server, api), f"/capsules/{capsule.id}/edit"
    page = browser.get(url).text
    assert 'value="&#34;5&#34;"' in page
    hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page))

    def submit(text):
        return browser.post(url, data=hidden | {"var.tags": text})

    assert "Enter a list or an object" in submit('{team = "ops"').text
    assert submit('{team = "ops"}').status_code == 303
    assert api.config(capsule).variableMapping == {"tags": {"team": "ops"}}
