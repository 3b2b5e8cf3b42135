"""A value is held to its variable's whole type, with OpenTofu as the judge of what fits."""

import json
import random
import re
import subprocess

import pytest

from takosumi.schemas.variable_types import misfits, skeleton, written
from tests.support import programs
from tests.support.api import key
from tests.support.repository import echo, output, variable

SCALARS = ["a", "", "3", "1e3", " 3", "Inf", "true", "True", "1", 0, 1, 7, True, None]


def some_type(dice, depth=3):
    name = dice.choice(["scalar", "list", "set", "map", "tuple", "object", "object"])
    if name == "scalar" or not depth:
        return dice.choice(["string", "number", "bool"])
    if name == "tuple":
        return [name, [some_type(dice, depth - 1) for _ in range(dice.randrange(3))]]
    if name == "object":
        inner = {k: some_type(dice, depth - 1) for k in dice.sample("abc", dice.randrange(4))}
        return [name, inner, [k for k in inner if dice.random() < 0.5]]
    return [name, some_type(dice, depth - 1)]


def some_value(dice, kind):
    """Nearly of that type."""
    if dice.random() < 0.08:
        kind = some_type(dice, 1)
    if isinstance(kind, str):
        return dice.choice(SCALARS)
    name, inner = kind[:2]
    if name == "object":
        return {k: some_value(dice, t) for k, t in inner.items() if dice.random() < 0.8}
    items = [
        some_value(dice, t) for t in (inner if name == "tuple" else [inner] * dice.randrange(3))
    ]
    return {f"k{n}": item for n, item in enumerate(items)} if name == "map" else items


@pytest.mark.slow
def test_what_is_refused_is_what_opentofu_refuses_and_every_skeleton_fits(tmp_path):
    dice = random.Random(19)
    kinds = {f"v{n}": some_type(dice) for n in range(400)}
    values = {name: some_value(dice, kind) for name, kind in kinds.items()}
    (tmp_path / "main.tf").write_text(
        "".join(variable(p + n, type=written(kind)) for n, kind in kinds.items() for p in ("", "s"))
    )
    (tmp_path / "a.auto.tfvars.json").write_text(json.dumps(values))
    (tmp_path / "b.auto.tfvars").write_text(
        "".join(f"s{n} = {skeleton(k)}\n" for n, k in kinds.items())
    )

    argv = [programs.tofu().path, "plan", "-json", "-input=false"]
    log = subprocess.run(argv, cwd=tmp_path, env={}, capture_output=True, text=True).stdout

    theirs = set(re.findall(r"not suitable for var\.(\w+)", log))
    found = {n: {m.problem for m in misfits(values[n], k, n)} for n, k in kinds.items()}
    assert {name for name in kinds if found[name] - {"unknown"}} == theirs
    assert 50 < len(theirs) < 350


@pytest.mark.slow
def test_a_misspelt_attribute_is_refused_when_given_and_only_warned_of_once_stored(api, repository):
    def code(attributes):
        kind = f"list(object({{{attributes}}}))"
        return (
            variable("jobs", type=kind) + variable("n", default=1) + echo() + output("n", "var.n")
        )

    def warnings(run):
        return [item.message for item in api.get(f"/runs/{run.id}/logs").diagnostics]

    repo = repository(code("retention_days = optional(number, 7)"))
    refusal = api.refusal_to_install(repo, variables={"jobs": [{"retention_dayz": 30}]})
    assert "jobs[0].retention_dayz is not an attribute" in refusal
    assert 'Did you mean "retention_days"?' in refusal

    stored = {"jobs": [{"retention_days": 30}]}
    capsule = api.deploy(repo, variables=stored)
    body = api.change_body(capsule, {"jobs": [{"retention_days": "long"}]})
    refused = api.refused(
        400, "POST", f"/capsules/{capsule.id}/configuration-plans", body, headers=key()
    )
    assert refused.message == "jobs[0].retention_days must be a number."

    repo.commit({"main.tf": code("other = optional(string)")})
    run = api.plan(capsule)
    assert any("jobs[0].retention_days is not an attribute" in text for text in warnings(run))
    api.apply(run)
    assert api.configure(capsule, stored | {"n": 2}).status == "succeeded"


def test_no_key_of_a_secret_value_is_repeated():
    kind, value = ["map", ["object", {"user": "string"}]], {"private": {"hidden": 1}}
    places = [item.place for item in misfits(value, kind, "logins", is_secret=True)]
    assert places == ['logins["*"].*', 'logins["*"].user']
