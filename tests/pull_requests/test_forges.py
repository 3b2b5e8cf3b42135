"""Who may have a pull request planned, and what the forge is told, however it misbehaves."""

import time
from base64 import b64encode
from datetime import UTC, datetime, timedelta

import httpx2
import pytest
from standardwebhooks import Webhook

from tests.pull_requests.forges import TOKEN, GitHub, GitLab
from tests.support.leaks import leaks_in, stored
from tests.support.programs import eventually
from tests.support.repository import echo, thing

both = pytest.mark.parametrize("kind", [GitHub, GitLab])
WAITING = "Waiting for a Workspace admin"


def test_set_up_refuses_what_would_not_work_or_would_send_the_token_elsewhere(
    server, api, repository, new_forge, cli
):
    forge = new_forge(repository(echo()))
    body = {"workspaceId": api.workspace.id, "name": "code", "url": forge.code.url}
    source = api.post("/sources", body).source
    route = f"/sources/{source.id}/pull-request-settings"
    stale, good = forge.connect(api, source.id, "marker-stale"), forge.connect(api, source.id)
    hints = {"providerSettings": {"repositoryUrl": forge.code.url}}
    tied = api.connect({"GIT_HTTPS_TOKEN": TOKEN}, kind="source_git_https_token", scopeHints=hints)

    for status, change, cause in [
        (409, stale, "token was rejected"),
        (409, {"repository": "team/other"}, "cannot see it"),
        (400, {"repository": "team/../../user"}, "team/infra"),
        (400, {"apiUrl": None}, "Give apiUrl"),
        (400, {"apiUrl": f"{forge.url}?a"}, "apiUrl must be"),
        (400, {"connectionId": api.connect({"A": "b"}).id}, "not a Git token"),
        (400, {"connectionId": tied.id}, f"is for {forge.code.url}, not"),
    ]:
        assert cause in api.refused(status, "PUT", route, good | change).message
    calls = len(forge.calls)
    assert "ALLOWED_HOSTS" in server.member(api, "admin").refused(400, "PUT", route, good).message
    assert len(forge.calls) == calls and "marker-stale" not in "".join(api.seen)
    assert api.get(route) == {} and api.get("/capabilities").features.pull_request_plans
    assert forge.push(1, {"main.tf": echo(2)}) is None and len(forge.calls) == calls

    where = ["--api-url", forge.url, "--repository", "team/infra"]
    cli("pr", "enable", "code", "--forge", "github", "--connection", good["connectionId"], *where)
    assert api.get(route).settings.account == "bot"
    forge.deliver(forge.event(1, "open", "writer"), secret="wrong", status=401)
    forge.deliver({"action": "opened"}, status=400)
    forge.until(forge.deliver(forge.event(1, "open", "writer")), "skipped")
    assert forge.statuses == forge.comments == []
    cli("pr", "disable", "code")
    assert "are off" in cli("pr", "plan", "code", "1", code=1).err


def test_gitlabs_signing_token_takes_the_place_of_the_secret(api):
    def call(token, age=0, body="{}"):
        sent = datetime.now(UTC) - timedelta(seconds=age)
        headers = {"webhook-id": "one", "webhook-timestamp": str(int(sent.timestamp()))}
        headers["webhook-signature"] = "v1,old " + Webhook(token).sign("one", sent, "{}")
        return httpx2.post(
            url, content=body, headers=headers, trust_env=False, timeout=120, verify=False
        )

    made = api.post("/sources", {"workspaceId": api.workspace.id, "name": "a", "url": "file:///no"})
    route, url = (
        f"/sources/{made.source.id}/hook-secret",
        f"{api.url}/hooks/sources/{made.source.id}",
    )
    token, other = (f"whsec_{b64encode(byte * 32).decode()}" for byte in (b"a", b"b"))
    assert "whsec_" in api.refused(400, "POST", route, {"signingToken": token[:-2]}).message
    assert "hookSecret" not in api.post(route, {"signingToken": token})

    wrong = [call(other), call(token, age=900), call(token, age=-900), call(token, body="[]")]
    wrong.append(
        httpx2.post(url, headers={"X-Gitlab-Token": made.hookSecret}, trust_env=False, timeout=120)
    )
    assert [answer.status_code for answer in wrong] == [401] * 5
    assert call(token).json()["runId"] == call(token).json()["runId"]
    assert token[6:-2] not in "".join(api.seen)


@pytest.mark.slow
@both
def test_outsiders_wait_for_a_go_ahead_that_holds_for_one_commit(
    kind, server, api, repository, new_forge, cli
):
    forge = new_forge(repository(echo()), kind)
    capsule = api.deploy(forge.code, ref="HEAD")
    forge.turn_on(api, capsule.sourceId)
    before, change = api.get(f"{api.home}/runs").runs, {"main.tf": echo() + thing("new")}

    waiting = {
        "fork": forge.push(1, change, fork=True),
        "author": forge.push(2, change, author="stranger", by="writer"),
        "pusher": forge.push(3, change, by="reader"),
    }
    forge.commit(4, change)
    waiting["pusher_unknown"] = forge.deliver(forge.event(4, "edit", "writer"))
    for hold, id in waiting.items():
        assert forge.until(id, "waiting", WAITING).hold == hold
    assert api.get(f"{api.home}/runs").runs == before
    assert not (server.data / "cache/git" / f"{capsule.sourceId}-pulls").exists()

    # The webhook of the push arrives after that of the edit.
    forge.until(forge.deliver(forge.event(4, "push", "writer")), "planned", "1 to create")

    id, first = waiting["fork"], forge.pulls[1]["sha"]
    route = f"/pull-requests/{id}/go-ahead"
    server.member(api, "member").refused(403, "POST", route, {"commit": first})
    api.refused(409, "POST", route, {"commit": first, "baseRef": "other"})
    second = forge.commit(1, {"main.tf": echo() + thing("new") + thing("sly")})
    api.post(route, {"commit": first}, 202)  # that push has not been heard of
    assert forge.until(id, "waiting", WAITING).plans == []
    assert forge.status(first)["state"] == forge.cancelled
    assert api.refused(409, "POST", route, {"commit": first}).details.reason == "pull_request_moved"

    cli("pr", "go-ahead", "code", "1", "--commit", second[:10], code=2)
    cli(*cli("pr", "show", "code", "1").suggestion())
    (plan,) = forge.until(id, "planned", "2 to create").plans
    assert (plan.run.resolvedCommit, plan.run.createdBy) == (second, api.workspace.ownerUserId)
    assert api.events("source.pull_request_go_ahead")[0].metadata.commit == second
    assert plan.run.id in cli("pr", "show", "code", "1").out

    forge.until(forge.push(1, change), "waiting", WAITING)
    assert len(forge.ours(1)) == 1 and cli("pr", "list").out.count("waiting") == 3
    forge.until(forge.close(1), "closed")
    eventually(lambda: forge.status(forge.pulls[1]["sha"])["state"] == forge.cancelled)
    assert len(api.get(f"{api.home}/pull-requests").pullRequests) == 3
    assert {run.resolvedCommit for run in api.runs(capsule) if "pullRequest" in run} == {
        second,
        forge.pulls[4]["sha"],
    }


@pytest.mark.slow
def test_a_push_that_the_api_has_not_caught_up_with_is_read_again(api, repository, new_forge):
    forge = new_forge(repository({"shop/main.tf": echo()}), GitLab)
    forge.turn_on(api, api.install(forge.code, ref="HEAD", path="shop").sourceId)
    id = forge.push(1, {"README.md": "Hello"})
    forge.until(id, "planned", "No Capsule's files")
    before = forge.merge_request(1)
    forge.faults = {"GET .*/1$": lambda answer: (200, before, {})}
    forge.calls.clear()

    forge.push(1, {"README.md": "Again"})

    forge.until(id, "planned", "No Capsule's files")
    reads = [line.removeprefix(f"GET {forge.home}") for line, _ in forge.calls if "GET" in line]
    # Later reads look for the pipeline to which a status belongs.
    assert reads[:4] == ["/merge_requests/1", "/merge_requests/1", "/members/all/2", ""]


@pytest.mark.slow
@both
def test_one_comment_survives_paging_rate_limits_lost_answers_and_repeated_webhooks(
    kind, server, api, repository, new_forge
):
    forge = new_forge(repository(echo()), kind)
    capsule = api.deploy(forge.code)
    settings = forge.turn_on(api, capsule.sourceId)
    copy = f"<!-- takosumi {capsule.sourceId} -->\nMine"
    for _ in range(150):
        forge.add_comment(1, copy, "stranger")
    first = forge.commit(1, {"main.tf": echo() + thing("new")})
    until, opened = int(time.time()) + 4, forge.event(1, "open", "writer")
    forge.faults = {
        "GET .*/1$": lambda answer: forge.limited(until),
        "POST .*/(comments|notes)": lambda answer: (502, answer()[1], {}),
    }
    forge.calls.clear()

    id = forge.deliver(opened, "once")
    assert [forge.deliver(opened, "once"), forge.deliver(opened)] == [id, id]
    forge.until(id, "planned", "1 to create")

    assert forge.faults == {} and all(moment >= until for _, moment in forge.calls[1:])
    assert [c["body"] for c in forge.comments[:150]] == [copy] * 150 and len(forge.ours(1)) == 1
    assert len([run for run in api.runs(capsule) if "pullRequest" in run]) == 1
    assert forge.status(first).items() >= {"state": "success", "name": settings.statusName}.items()
    assert forge.status(first)["url"] == f"{api.url}/pull-requests/{id}"

    # The comment is deleted, the forge's ref lags behind, and a stale webhook is all that follows.
    forge.comments[-1]["number"] = None
    second = forge.commit(1, {"main.tf": echo("var.marker_missing")})
    forge.code.git("update-ref", forge.ref.format(1), first)
    forge.deliver(forge.event(1, "push", "writer"))
    forge.until(id, "checking")
    forge.code.git("update-ref", forge.ref.format(1), second)
    forge.deliver(opened)
    (plan,) = forge.until(id, "failed", "Failed or denied: 1 of 1").plans
    (comment,) = forge.ours(1)
    assert "marker_missing" in plan.run.error and "marker_missing" not in comment
    assert (forge.status(first)["state"], forge.status(second)["state"]) == (
        "success",
        forge.failed,
    )

    forge.faults = {"GET .*/1$": lambda answer: (401, {"message": TOKEN}, {})}
    forge.deliver(opened)
    told = eventually(lambda: api.get(f"/pull-requests/{id}").pullRequest.get("forgeError"))
    assert "token was rejected" in told and leaks_in(stored(server), [TOKEN]) == set()
