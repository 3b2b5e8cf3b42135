"""A real Gitea, with its own webhooks."""

import base64

import pytest

from tests.support.gitea import Gitea
from tests.support.leaks import leaks_in, stored
from tests.support.programs import eventually
from tests.support.repository import echo, thing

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
