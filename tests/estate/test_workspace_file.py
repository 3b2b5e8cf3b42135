"""The Workspace as one file."""

import json
import tomllib

import jsonschema
import pytest

from tests.support.in_process import run_here
from tests.support.repository import DICE, echo, variable

FILE = """\
[sources.code]
url = "URL"

[environments.prod]
variables = { region = "eu", unused = 1 }
connections.random = "dice"

[[capsules]]
name = "app"
environment = "prod"
source = "code"
module = "app"
secretVariables.key = "dice:KEY"
dependencies = [{ producer = "net", outputs.net = "it" }]

[[capsules]]
name = "net"
environment = "prod"
source = "code"
module = "net"
jsonVariables.extra = '{"a": null}'

[capsules.variables]
sizes = [
  0.10000000000000000001,
]

[policy]
quota.capsules = 5
"""


@pytest.fixture
def file(api, repository, tmp_path):
    api.connect({"KEY": "marker-0a9b8c7d"}, displayName="dice")
    net = variable("region") + variable("sizes") + variable("extra", default=1)
    app = variable("region") + variable("net") + variable("key", sensitive="true") + DICE
    code = repository(
        {
            "net/main.tf": net + echo("jsonencode([var.region, var.sizes, var.extra])"),
            "app/main.tf": app + echo("var.net"),
        }
    )
    (path := tmp_path / "workspace.toml").write_text(FILE.replace("URL", code.url))
    return path


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


@pytest.mark.slow
def test_a_file_is_brought_about_once_exported_and_changed(api, cli, env, capsys, file, tmp_path):
    shown = cli("workspace", "apply", file, code=3).out
    assert (
        "+ Capsule app@prod" in shown
        and not api.get("/sources", workspaceId=api.workspace.id).sources
    )

    done = cli("workspace", "apply", file, "--yes", "--json").json

    group = api.get(f"/run-groups/{done.runGroupId}")
    assert [(run.type, run.status) for run in group.runs] == [("apply", "succeeded")] * 2
    assert cli("outputs", "app", "it").out == '["eu",[0.10000000000000000001],{"a":null}]\n'
    exported, events = tmp_path / "exported.toml", api.get(f"{api.home}/activity")
    cli("workspace", "export", "--output", exported)
    for each in (file, exported):
        assert "is as the file says" in cli("workspace", "apply", each, "--yes").out
    assert api.get(f"{api.home}/activity") == events and "marker" not in exported.read_text()
    document = tomllib.loads(exported.read_text())
    jsonschema.validate(document, json.loads(run_here(env, capsys, "workspace", "schema").out))
    assert document["environments"] == {"prod": {"variables": {"region": "eu"}}}

    edit(file, 'region = "eu"', 'region = "us"')
    edit(file, """jsonVariables.extra = '{"a": null}'""", 'tofuWorkspace = "blue"')
    edit(file, "secretVariables", "autoUpdate = false\nsecretVariables")
    changed = cli("workspace", "apply", file, "--yes", "--no-apply", "--json").json
    assert changed.differences["~ Capsule app@prod"] == ['variables.region: "eu" -> "us"']
    assert "is as the file says" in cli("workspace", "apply", file).out
    for place in range(2):
        api.apply(api.wait(api.get(f"/run-groups/{changed.runGroupId}").runs[place]))
    assert cli("outputs", "app", "it").out == '["us",[0.10000000000000000001],1]\n'

    edit(
        file, 'dependencies = [{ producer = "net", outputs.net = "it" }]', 'variables.net = "none"'
    )
    text = file.read_text()
    file.write_text(text[: text.index('[[capsules]]\nname = "net"')])
    said = cli("workspace", "apply", file, "--yes")
    assert "left as they are: net@prod" in said.err and cli("outputs", "app", "it").out == "none\n"
    assert {it.status for it in api.get(f"{api.home}/capsules").capsules} == {"active"}


@pytest.mark.slow
def test_without_applying_a_new_consumer_waits_for_its_producer(cli, file):
    assert (
        "waits until net is applied"
        in cli("workspace", "apply", file, "--yes", "--no-apply", code=3).err
    )
    cli("apply", "net", "--yes")

    assert list(cli("workspace", "apply", file, "--yes", "--json").json.differences) == [
        "+ Capsule app@prod"
    ]


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ('name = "net"', "name = net", 17, "not TOML"),
        ('name = "net"', 'nmae = "net"', 17, "nmae: is no key here"),
        ('name = "net"', 'name = "app"', 17, "twice"),
        ('source = "code"', 'source = "other"', 11, 'no source "other"'),
        ('producer = "net"', 'producer = "nat"', 14, 'in the file is "nat"'),
        ('producer = "net"', 'producer = "app"', 14, "cycle"),
        ('random = "dice"', 'random = "dyce"', 6, 'no Connection "dyce"'),
        ("0.10000000000000000001", "2026-01-01", 24, "in quotes"),
        ("0.10000000000000000001", '"postgres://me:hunter2hunter2@db/x"', 24, "looks secret"),
        ("sizes = [", "sises = [", 24, 'has no "sises"'),
        ('secretVariables.key = "dice:KEY"', 'variables.key = "hunter2"', 13, "secretVariables"),
        ("capsules = 5", 'capsules = "five"', 29, "policy.quota.capsules"),
    ],
)
@pytest.mark.slow
def test_an_error_names_its_line_and_installs_nothing(api, cli, file, old, new, line, cause):
    edit(file, old, new)
    file.write_bytes(file.read_text().replace("\n", "\r\n").encode("utf-8-sig"))

    said = cli("workspace", "apply", file, "--yes", code=2).err

    assert f"workspace.toml:{line}: " in said and cause in said and "hunter2" not in said
    assert not api.get(f"{api.home}/capsules").capsules
