"""Programs that judge a plan: the real conftest and tflint, and any command."""

import pytest

from tests.support.repository import Script, echo, thing, variable

pytestmark = pytest.mark.slow
REGO = """package main
deny contains sprintf("%s is open", [it.address]) if {
  some it in input.resource_changes
  it.change.after.input == "open"
}
warn contains "Mind this" if input.output_changes.it
"""


def rules(api, repository, files):
    body = {"workspaceId": api.workspace.id, "name": "rules", "url": repository(files).url}
    return api.post("/sources", body).source


def test_conftest_judges_by_the_owners_rules_and_not_the_commits(api, repository, cli):
    capsule = api.deploy(code := repository(echo()))
    older = api.plan(capsule)
    rules(api, repository, {"rego/main.rego": REGO, "bad/main.rego": "package main\ndeny {{"})
    assert "needs rules" in cli("policy", "check", "conftest", code=1).err
    cli("policy", "check", "conftest", "--rules", "rules", "--rules-path", "rego")
    assert api.refused(409, "POST", f"/runs/{older.id}/apply").details.reason == "policy_changed"

    own = {"conftest.toml": "no-fail = true\nignore = '.*'", "policy/main.rego": "package main"}
    code.commit({"main.tf": echo('"open"')} | own)
    run = api.plan(capsule)
    assert (run.status, run.errorCode) == ("failed", "policy_denied")
    assert [(it.effect, it.message) for it in run.policyFindings] == [
        ("deny", "terraform_data.it is open [main/deny]"),
        ("warn", "Mind this [main/warn]"),
    ]
    code.commit({"main.tf": echo('"shut"')})
    api.apply(api.plan(capsule))

    cli(
        "policy", "check", "conftest", "--rules", "rules", "--rules-path", "bad", "--effect", "warn"
    )
    (finding,) = api.plan(capsule).policyFindings
    assert finding.effect == "deny" and "rego_parse_error" in finding.error
    cli("policy", "remove", "conftest")
    assert api.plan(capsule).policyStatus == "pass"


def test_rules_come_from_a_url_and_their_folder_must_be_there(api, repository, cli):
    capsule = api.deploy(repository(echo()))
    own = repository({"sh/judge": Script("#!/bin/sh\necho one; echo two; exit 1")})
    arguments = "policy", "check", "own", "--effect", "warn", "--rules", own.url, "--rules-path"

    for path in ("nope", "sh/judge"):
        assert f"no folder {path}" in cli(*arguments, path, "--", "true", code=1).err
    cli(*arguments, "sh", "--", "{rules}/judge")

    run = api.plan(capsule)
    assert "own: one\n    two\n" in cli("status", run.id).out
    assert "does not run checks (own)" in cli("policy", "test", run.id).err
    assert len(cli("source", "list", "--json").json) == 2


def test_tflint_gives_files_and_lines(server, api, repository, cli):
    text = 'terraform { required_version = ">= 1.6" }\n' + variable(
        "unused", type="string", default='""'
    )
    off = 'plugin "terraform" { enabled = false }'
    code = repository({"infra/app/main.tf": text + echo(), "infra/app/.tflint.hcl": off})
    cli("policy", "check", "tflint", "--effect", "require_approval")

    run = api.run(api.install(code, path="infra", modulePath="app").planRunId)

    (finding,) = run.policyFindings
    assert (run.status, finding.path, finding.line) == ("waiting_approval", "infra/app/main.tf", 2)
    assert "infra/app/main.tf:2" in cli("status", run.id).out
    server.member(api, "admin").refused(403, "PATCH", api.home, {"policy": {}})


def test_a_command_gets_no_secret_and_no_network_and_denies_if_it_cannot_run(api, repository):
    code = repository(variable("word", sensitive="true") + thing("a", "var.word"))
    connection = api.connect({"CLOUD_TOKEN": "marker-token"})
    capsule = api.deploy(
        code, variables={"word": "marker-word"}, environmentConnections=[connection.id]
    )
    look = """#!/bin/sh
    test -f main.tf && grep -q terraform_data.a "$1" || exit 0
    echo "secrets: $( (env; grep -rh mark''er- /takosumi/work) | grep -c mark''er-)"
    echo "networks: $(grep : /proc/net/dev | grep -vc lo:)"
    exit 3"""
    snapshot = api.sync(rules(api, repository, {"look": Script(look)}).id).sourceSnapshotId
    checks = [
        {
            "name": "look",
            "command": ["{rules}/look", "{plan}"],
            "rules": {"sourceSnapshotId": snapshot},
        },
        {"name": "cut", "command": ["echo", '{"runs": [{"results": [']},
        {"name": "quiet", "command": ["true"]},
        {"name": "elsewhere", "command": ["false"], "environments": ["other"]},
        {"name": "absent", "command": ["no-such-program"]},
    ]
    api.set_policy(checks=[check | {"effect": "warn"} for check in checks])

    looked, cut, absent = api.plan(capsule).policyFindings

    assert (looked.effect, looked.message) == ("warn", "secrets: 0\nnetworks: 0")
    assert cut.effect == "deny" and "not valid SARIF" in cut.error
    assert (absent.rule, absent.effect) == ("absent", "deny") and "no-such-program" in absent.error
