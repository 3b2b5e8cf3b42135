"""Two corpora through a whole life cycle: secrets that never show, and values that always do."""

import html
import json

import pytest

from tests.dashboard.steps import signed_in
from tests.support.api import binding
from tests.support.leaks import leaks_in, read_everything, stored
from tests.support.repository import block, output, shell, thing, variable

pytestmark = pytest.mark.slow
TOKEN = "ghp_" + "a1B2c3" * 6
SECRETS = {
    "rotated": "first-Of-two-7c1e",
    "successor": "second-Of-two-9d4f",
    "named": "only-its-name-tells",
    "word": "swordfish",
    "digits": "73914628",
    "in_object": "inside-an-object",
    "in_url": "url-p4ss%2Fword",
    "in_plain_map": "under-a-telling-key",
    "connection": "of-a-connection",
    "proxy": "of-the-proxy",
    "profile": "of-the-profile",
    "committed": "in-the-tfvars-only",
}
USES = """{ rotated = var.rotated, named = var.db_password, word = var.word, pin = var.pin,
  login = var.login, links = var.links, mail = var.mail, key = var.api_key }"""
PRINT = """set -x
echo "$HTTPS_PROXY $DEPLOY_TOKEN $API_TOKEN $ALL" | tee /tmp/said | base64
cat /tmp/said made.txt"""


def secretive(*more):
    kept = block("lifecycle", ignore_changes="all")
    made = {"filename": '"made.txt"', "content": "random_password.made.result"}
    return "".join(
        [
            *map(variable, ("rotated", "db_password", "word", "pin", "api_key", "release")),
            variable("login", type="object({ user = string, note = string })", sensitive="true"),
            variable("links", type="map(string)") + variable("mail", type="map(string)"),
            block('resource "random_password" "made"', length=20, keepers="{ v = var.release }"),
            block('resource "local_file" "made"', **made),
            thing("copy", USES) + thing("kept", "var.rotated", kept),
            thing("passed_on", "random_password.made.result"),
            thing(
                "loud",
                1,
                shell(PRINT, environment="{ ALL = jsonencode(terraform_data.copy.output) }"),
                triggers_replace="[var.release, local_file.made.id]",
            ),
            output("kept", "terraform_data.kept.output"),
            output("passed_on", "terraform_data.passed_on.output"),
            output("named", '"is ${var.db_password}"'),
            output("forge", f'join("_", {json.dumps(TOKEN.split("_"))})'),
            output("admin_password", 'substr(sha256("a"), 0, 12)'),
            *more,
        ]
    )


def pages(server, viewer, capsule, runs):
    routes = [f"/capsules/{capsule.id}{tab}" for tab in ("", "/resources", "/history")]
    routes += [f"/capsules/{capsule.id}/compare?first={n}&second=2" for n in (0, 1)]
    routes += [f"/runs/{run.id}{part}" for run in runs for part in ("", "/log")]
    browser = signed_in(server, viewer)
    return {route: html.unescape(browser.get(route).raise_for_status().text) for route in routes}


def test_no_secret_ever_shows(new_server, repository):
    profile = {"env": {"DEPLOY_TOKEN": SECRETS["profile"]}}
    server = new_server(
        config={"runner_profiles": {"opentofu-default": profile}},
        env={"HTTPS_PROXY": f"http://me:{SECRETS['proxy']}@127.0.0.1:1"},
    )
    api = server.start().api()
    viewer = server.member(api, "viewer", session=True)
    held = {
        "ROTATED": SECRETS["rotated"],
        "WORD": SECRETS["word"],
        "PIN": SECRETS["digits"],
        "LINKS": json.dumps({"db": f"postgres://app:{SECRETS['in_url']}@db/app"}),
    }
    first, second = api.connect(held), api.connect(held | {"ROTATED": SECRETS["successor"]})

    def references(connection):
        return {key.lower(): {"connectionId": connection.id, "key": key} for key in held}

    committed = f'api_key = "{SECRETS["committed"]}"\n'
    code = repository({"main.tf": secretive(), "terraform.tfvars": committed})
    capsule = api.deploy(
        code,
        variables={
            "release": 1,
            "db_password": SECRETS["named"],
            "login": {"user": "admin", "note": SECRETS["in_object"]},
            "mail": {"host": "smtp", "password": SECRETS["in_plain_map"]},
        },
        secretVariables=references(first),
        providerBindings=[binding(api.connect({"API_TOKEN": SECRETS["connection"]}), "random")],
        sourceBuild={
            "commands": [{"argv": ["sh", "-c", "echo $HTTPS_PROXY $DEPLOY_TOKEN | tee out"]}],
            "outputs": ["out"],
        },
    )
    snapshot = capsule.adoptedSourceRevision.sourceSnapshotId
    options = {"secretVariables": references(second)}
    rotation = api.configure(capsule, {"release": 2}, sourceSnapshotId=snapshot, options=options)
    api.post(f"/connections/{first.id}/revoke")
    api.apply(rotation)
    (change,) = (
        a for r in api.diff(rotation).resources for a in r.attributes if a.path == "input.rotated"
    )
    assert change.secretDiffers

    # The first value is now only in the state, which an edit and another apply pass on.
    api.post(
        f"/capsules/{capsule.id}/state-edits", {"generation": 2, "remove": ["terraform_data.loud"]}
    )
    api.apply(api.plan(capsule))
    why = viewer.get(f"/capsules/{capsule.id}/outputs").output.withheldReasons
    assert why.pop("passed_on").name in ("random_password.made.result", "local_file.made.content")
    assert {name: (item.cause, item.get("name")) for name, item in why.items()} == {
        "kept": ("variable", "rotated"),
        "named": ("variable", "db_password"),
        "forge": ("credential", None),
        "admin_password": ("output", "admin_password"),
    }
    api.wait(api.post(f"/capsules/{capsule.id}/drift-check").run)
    twice = "{ for n in [1, 2] : terraform_data.kept.output => n }"
    code.commit({"main.tf": secretive(output("twice", twice))})
    assert "[REDACTED]" in api.plan(capsule).error
    states = [
        api.http.get(f"/state-versions/{v.id}/state").json() for v in api.state_versions(capsule.id)
    ]
    made = {state["outputs"]["passed_on"]["value"] for state in states}
    api.apply(api.wait(api.post(f"/capsules/{capsule.id}/destroy-plan", {}).run))

    viewer.seen.append(json.dumps({"id": api.workspace.id}, separators=",:"))
    assert {"/runs/{runId}/plan", "/runs/{runId}/logs"} <= read_everything(viewer)
    said = "".join(viewer.seen)
    assert "http://me:[REDACTED]@127.0.0.1:1" in said and len(made) == 2
    shown = pages(server, viewer, capsule, api.runs(capsule)) | {"API": said}
    places = {name: text.encode() for name, text in shown.items()}
    markers = [
        *SECRETS.values(),
        "url-p4ss/word",
        TOKEN,
        *made,
        states[0]["outputs"]["admin_password"]["value"],
    ]
    assert not leaks_in(places, markers)
    in_git = (SECRETS["committed"], SECRETS["profile"])
    assert not leaks_in(stored(server), [marker for marker in markers if marker not in in_git])


ORDINARY = {
    "host": '"postgres.internal.example.com"',
    "family": "var.family",
    "engine": '"postgres"',
    "port": "5432",
    "computed_port": "5000 + 432",
    "stage": 'lower("PRODUCTION")',
    "region": 'join("-", ["eu", "west", 1])',
    "team": "var.links.team",
    "site": "var.links.site",
    "auth_domain": "var.auth_domain",
    "password_length": "var.password_length",
    "secret_name": '"prod/db/${var.family}"',
    "token_type": 'title("bearer")',
    "token_url": '"https://${var.auth_domain}/oauth/token"',
    "bucket": '"acme-shop-assets"',
    "pet": "random_pet.it.id",
    "access_key_id": 'upper("akiaiosfodnn7example")',
    "digest": 'sha256("a")',
}


def test_no_ordinary_value_is_ever_hidden(api, cli, repository):
    secret = {"password": "correct-horse-1", "port": 5432, "env": "production"}
    secret |= {"where": "eu-west-1", "assets": "acme-shop-assets"}
    outputs = "".join(output(name, value) for name, value in ORDINARY.items())
    code = repository(
        variable("db_username", sensitive="true")
        + variable("db", type="any", sensitive="true")
        + variable("links", type="map(string)")
        + variable("password_length", type="number")
        + "".join(map(variable, ("family", "auth_domain")))
        + block('resource "random_pet" "it"', length=3)
        + thing("private", "[var.db_username, var.db.env, var.db, sensitive(random_pet.it.id)]")
        + thing("public", "{" + ", ".join(f"{n} = {v}" for n, v in ORDINARY.items()) + "}")
        + output("bundle", "{ made = random_pet.it.id, db = var.db }", sensitive="true")
        + outputs
    )
    links = 'links={db="postgres://app:hunter2-x@db/app", team="platform-team", site="https://a.test/b"}'
    given = ["db_username=postgres", f"db={json.dumps(secret)}", links, "family=postgres14"]
    given += ["auth_domain=login.example.test", "password_length=20"]
    cli("install", code.url, "--name", "db", "--yes", *(a for v in given for a in ("--var", v)))
    (capsule,) = api.get(f"{api.home}/capsules").capsules

    changed = cli("configure", "db", "--var", "family=postgres16").out
    cli("apply", "db", "--yes")

    assert '"postgres14" -> "postgres16"' in changed
    found = api.get(f"/capsules/{capsule.id}/outputs").output
    assert (
        found.withheld == {"bundle": "sensitive"}
        and found.workspaceOutputs.keys() == ORDINARY.keys()
    )
    mapping = api.config(capsule).variableMapping
    assert (mapping.auth_domain, mapping.password_length) == ("login.example.test", 20)
    needs = {name: {"from": name, "to": name} for name in ORDINARY}
    consumer = api.install(
        repository(
            "".join(map(variable, ORDINARY)) + "".join(output(n, f"var.{n}") for n in ORDINARY)
        ),
        source={"name": "consumer"},
        dependencies=[{"producerCapsuleId": capsule.id, "outputs": needs}],
        outputAllowlist={
            n: {"from": n, "type": "json", "required": True}
            for n in ORDINARY
            if n != "access_key_id"
        },
    )
    assert api.outputs(api.capsule(api.apply(consumer).capsuleId)) == found.workspaceOutputs
    api.wait(api.post(f"/capsules/{capsule.id}/destroy-plan", {}).run)
    for run in api.runs(capsule):
        diff = api.diff(run)
        public = [item for item in diff.resources if item.address != "terraform_data.private"]
        text = json.dumps(
            [public, [it for it in diff.outputs if it.path != "bundle"], api.log(run)]
        )
        assert "REDACTED" not in text and "sensitive" not in text, text
