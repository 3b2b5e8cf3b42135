"""A real Gitea, with its own webhooks."""

import base64
import shutil

import pytest

from tests.support.cli import run
from tests.support.gitea import Gitea
from tests.support.leaks import leaks_in, stored
from tests.support.programs import eventually
from tests.support.repository import block, echo, output, thing, variable

HOME = "/repos/team/infra"


@pytest.fixture
def gitea(tmp_path_factory):
    with Gitea(tmp_path_factory.mktemp("gitea")).running() as gitea:
        yield gitea


@pytest.mark.slow
def test_a_branch_is_planned_and_a_fork_waits(gitea, new_server):
    def write(path, text, home=HOME, by=None, **where):
        content = base64.b64encode(text.encode()).decode()
        made = gitea.call("POST", f"{home}/contents/{path}", by, content=content, **where)
        return made["commit"]["sha"]

    def status_says(commit, text):
        def look():
            found = gitea.call("GET", f"{HOME}/commits/{commit}/status")["statuses"] or []
            return any(text in status["description"] for status in found) and found

        (status,) = eventually(look, text, 60)
        return status["status"]

    def comment_says(number, text):
        def look():
            found = gitea.call("GET", f"{HOME}/issues/{number}/comments")
            ours = [comment["body"] for comment in found if comment["user"]["login"] == "team"]
            return any(text in body for body in ours) and ours

        (body,) = eventually(look, text, 60)
        return body

    gitea.promote()
    gitea.post("/user/repos", name="infra", private=True, auto_init=True, default_branch="main")
    write("main.tf", echo())
    for name, permission in (("writer", "write"), ("reader", "read")):
        gitea.add_user(name, f"{name}@example.test")
        gitea.call("PUT", f"{HOME}/collaborators/{name}", permission=permission)
    trust = dict.fromkeys(("GIT_SSL_CAINFO", "SSL_CERT_FILE"), str(gitea.authority))
    server = new_server(git_allowed_hosts=f"127.0.0.1:{gitea.port}", env=trust).start()
    api, url = server.sign_up().new_workspace(), f"{gitea.url}/team/infra.git"
    token = api.connect(
        {"GIT_HTTPS_TOKEN": gitea.token},
        kind="source_git_https_token",
        scopeHints={"providerSettings": {"repositoryUrl": url}},
    )
    source = api.deploy(url, source={"authConnectionId": token.id}).sourceId
    setup = {"forge": "gitea", "connectionId": token.id}
    api.call("PUT", f"/sources/{source}/pull-request-settings", setup)
    secret = api.post(f"/sources/{source}/hook-secret").hookSecret
    config = {"url": f"{api.url}/hooks/sources/{source}", "content_type": "json", "secret": secret}
    gitea.post(f"{HOME}/hooks", type="gitea", active=True, events=["pull_request"], config=config)

    first = write("a.tf", thing("a"), by="writer", new_branch="change")
    gitea.call("POST", f"{HOME}/pulls", "writer", title="More", head="change", base="main")
    assert status_says(first, "1 to create") == "success"
    marker = comment_says(1, "1 to create").partition("\n")[0]

    # An address that would mention someone, and a copy of our marker.
    gitea.call("POST", f"{HOME}/issues/1/comments", "reader", body=marker)
    rule = {"name": "look", "effect": "warn", "when": "true", "message": "[a](b) @reader"}
    api.set_policy(rules=[rule])
    sly = thing("b", for_each='toset(["` @reader <b>x</b>"])')
    second = write("b.tf", sly, by="writer", branch="change")
    assert status_says(second, "2 to create") == "success"
    html = gitea.post("/markdown", text=comment_says(1, "2 to create"), mode="comment")
    assert (
        "@reader" in html
        and '/reader"' not in html
        and "<b>" not in html
        and "takosumi src" not in html
    )

    gitea.call("POST", f"{HOME}/forks", "reader")
    third = write("c.tf", thing("c"), "/repos/reader/infra", "reader", new_branch="mine")
    gitea.call("POST", f"{HOME}/pulls", "reader", title="Mine", head="reader:mine", base="main")
    assert status_says(third, "go-ahead") == "pending"
    assert "from a fork" in comment_says(2, "go-ahead")
    pull = api.get(f"{api.home}/pull-requests").pullRequests[0]
    assert (pull.number, pull.author, pull.plans) == (2, "reader", [])
    api.post(f"/pull-requests/{pull.id}/go-ahead", {"commit": third}, 202)
    assert status_says(third, "1 to create") == "success"

    # Someone who may only read opens a pull request for a branch of the repository itself.
    fourth = write("d.tf", thing("d"), by="writer", new_branch="idle")
    gitea.call("POST", f"{HOME}/pulls", "reader", title="Theirs", head="idle", base="main")
    comment_says(3, "author has no write access")
    gitea.call("PATCH", f"{HOME}/pulls/3", state="closed")
    assert status_says(fourth, "No longer planned") == "error"
    comment_says(3, "Closed")
    assert leaks_in(stored(server), [gitea.token]) == set()
    assert "Traceback" not in server.log.read_text()


@pytest.mark.slow
def test_from_an_edit_to_two_applies_with_one_review(gitea, new_server, repository, env, tmp_path):
    def network(cidr):
        return (
            block("locals", cidr=f'"{cidr}"')
            + thing("net", "local.cidr")
            + output("cidr", "local.cidr")
        )

    def push(ref):
        header = f"http.extraHeader=Authorization: token {gitea.token}"
        code.git("-c", header, "push", "-q", url, f"HEAD:refs/heads/{ref}", **trust)

    def says(number, text):
        def look():
            return [
                c["body"]
                for c in gitea.call("GET", f"{HOME}/issues/{number}/comments")
                if text in c["body"]
            ]

        return eventually(look, text, 60)[0]

    def approve_and_merge(number, meanwhile=lambda: None):
        for plan in api.get(f"{api.home}/pull-requests").pullRequests[0].plans:
            cli("approve", plan.run.id)
        meanwhile()
        eventually(lambda: gitea.call("GET", f"{HOME}/pulls/{number}")["mergeable"])
        gitea.call("POST", f"{HOME}/pulls/{number}/merge", Do="squash")

    gitea.promote()
    gitea.post("/user/repos", name="infra", default_branch="main")
    trust = dict.fromkeys(("GIT_SSL_CAINFO", "SSL_CERT_FILE"), str(gitea.authority))
    server = new_server(git_allowed_hosts=f"127.0.0.1:{gitea.port}", env=trust).start()
    api, url = server.sign_up().new_workspace(), f"{gitea.url}/team/infra.git"
    mine = {
        "TAKOSUMI_DEPLOY_CONTROL_URL": api.url,
        "TAKOSUMI_DEPLOY_CONTROL_TOKEN": api.token,
        "TAKOSUMI_WORKSPACE": api.workspace.id,
    }

    def cli(*arguments, code=0):
        return run(env | mine, *arguments, code=code)

    rego = 'package main\ndeny contains "Too wide" if input.output_changes.cidr.after == "all"'
    files = {"net/main.tf": network("a"), "app/main.tf": variable("cidr") + echo("var.cidr")}
    code = repository(files | {"rules/main.rego": rego})
    push("main")
    code.git("branch", "change")
    code.commit({"net/later.tf": thing("later")})
    push("main")
    auto = {"capsule": {"autoUpdate": True}}
    net = api.deploy(url, name="net", modulePath="net", **auto)
    need = {"producerCapsuleId": net.id, "outputs": {"cidr": {"from": "cidr", "to": "cidr"}}}
    app = api.deploy(url, name="app", modulePath="app", dependencies=[need], **auto)
    token = api.connect({"GIT_HTTPS_TOKEN": gitea.token}, kind="source_git_https_token")
    cli("pr", "enable", net.sourceId, "--forge", "gitea", "--connection", token.id, "--details")
    cli("policy", "approvals", "--always")
    cli("policy", "check", "conftest", "--rules", net.sourceId, "--rules-path", "rules")
    secret = api.post(f"/sources/{net.sourceId}/hook-secret").hookSecret
    config = {
        "url": f"{api.url}/hooks/sources/{net.sourceId}",
        "content_type": "json",
        "secret": secret,
    }
    gitea.post(
        f"{HOME}/hooks", type="gitea", active=True, events=["push", "pull_request"], config=config
    )

    edited = shutil.copytree(code.path, tmp_path / "edited")
    (edited / "net/main.tf").write_text(network("b"))
    assert '"a" -> "b"' in cli("plan", "net", "--local", edited).out
    code.git("checkout", "-q", "change")
    code.commit({"net/main.tf": network("all"), "rules/main.rego": "package main"})
    push("change")
    gitea.call("POST", f"{HOME}/pulls", title="Widen", head="change", base="main")
    assert "destroy" not in says(1, "Too wide")
    code.commit({"net/main.tf": network("b")})
    push("change")
    says(1, "2 Capsules: 2 to update")
    approve_and_merge(1)
    says(1, "2 of 2 Capsules up to date")
    assert api.outputs(app).it == "b" and len(api.events("run.approval_carried")) == 2

    code.git("fetch", "-q", url, "main", **trust)
    code.git("checkout", "-q", "FETCH_HEAD")
    code.commit({"net/main.tf": network("c")})
    push("again")
    gitea.call("POST", f"{HOME}/pulls", title="Again", head="again", base="main")
    says(2, "2 Capsules: 2 to update")
    first = api.runs(net)[0].id
    gitea.call("POST", f"{HOME}/issues/2/comments", body="takosumi plan")
    eventually(lambda: first not in says(2, "2 Capsules: 2 to update"), "new plans", 60)
    approve_and_merge(
        2,
        lambda: cli(
            "apply", api.plan(net, sync=False, operation="refresh").id, "--yes", "--approve"
        ),
    )
    says(2, "differs from the approved plan in the state")
    assert api.outputs(net).cidr == "b" and "Traceback" not in server.log.read_text()
