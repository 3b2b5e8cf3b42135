"""A pull request shows the result of its merge, downstream too, and is reviewed once."""

import pytest

from tests.dashboard.steps import press, says
from tests.pull_requests.forges import GitHub, GitLab
from tests.support.programs import eventually
from tests.support.repository import block, echo, module, output, thing, variable

pytestmark = pytest.mark.slow
both = pytest.mark.parametrize("kind", [GitHub, GitLab])
APP = variable("cidr") + echo("var.cidr")


def network(cidr, value="local.cidr"):
    return block("locals", cidr=f'"{cidr}"') + thing("net", "local.cidr") + output("cidr", value)


def estate(api, repository, new_forge, kind=GitHub, **setup):
    forge = new_forge(repository({"net/main.tf": network("a"), "app/main.tf": APP}), kind)
    auto = {"capsule": {"autoUpdate": True}}
    net = api.deploy(forge.code, name="net", modulePath="net", **auto)
    need = {"producerCapsuleId": net.id, "outputs": {"cidr": {"from": "cidr", "to": "cidr"}}}
    app = api.deploy(forge.code, name="app", modulePath="app", dependencies=[need], **auto)
    forge.turn_on(api, net.sourceId, **setup)
    return forge, net, app


def told(forge, number, text):
    return eventually(
        lambda: text in "".join(forge.ours(number)) and forge.ours(number)[0], text, 60
    )


def test_the_merge_is_planned_and_a_conflict_or_invalid_module_fails(api, repository, new_forge):
    forge = new_forge(repository({"a/main.tf": variable("old", default=1) + echo()}))
    capsule = api.deploy(forge.code, modulePath="a", variables={"old": 2})
    forge.turn_on(api, capsule.sourceId)
    forge.commit(1, {"a/main.tf": echo() + thing("mine")})
    forge.commit(2, {"a/theirs.tf": thing("other")})
    forge.code.commit({"a/theirs.tf": thing("theirs")})
    api.apply(api.plan(capsule))

    (plan,) = forge.until(forge.push(1, {}), "planned", "1 Capsule: 1 to create").plans
    assert plan.run.changes.destroy == 0
    assert (
        'no longer declares the variable "old"'
        in api.get(f"/runs/{plan.run.id}/logs").diagnostics[0].message
    )
    assert forge.until(forge.push(2, {}), "failed", "conflicts").conflicts == ["a/theirs.tf"]
    told(forge, 2, "`a/theirs.tf`")
    forge.until(forge.push(3, {"new/main.tf": "\nresource {"}), "failed", "not valid")
    assert "Error" not in told(forge, 3, "`new/main.tf:2`")

    merged = forge.merge(1)
    told(forge, 1, "Not planned yet")
    api.apply(api.plan(capsule))
    assert "**Applied**, 1 created" in told(forge, 1, "1 of 1 Capsule up to date")
    assert forge.status(merged)["state"] == "success"


def test_a_consumer_is_planned_on_planned_outputs_and_details_are_masked(
    api, repository, new_forge
):
    forge, _, _ = estate(api, repository, new_forge, details=True)
    secret = thing("key", 'sensitive("marker-secret-value")') + thing("sly", '"```\\n/close"')

    id = forge.push(1, {"net/main.tf": network("b") + secret})
    app, _ = forge.until(id, "planned", "2 Capsules").plans
    assert app.onPlannedOutputs and '"a" -> "b"' in forge.ours(1)[0].partition("`app`")[2]
    assert "marker-secret" not in forge.ours(1)[0] and "\n/close" not in forge.ours(1)[0]

    forge.push(1, {"net/main.tf": network("b", "terraform_data.net.output")})
    assert forge.until(id, "planned", "2 Capsules").plans[0].unknownInputs == ["cidr"]
    assert "`cidr` is known only after apply" in forge.ours(1)[0]

    forge.push(1, {"net/main.tf": network("a") + thing("more")})
    assert [plan.name for plan in forge.until(id, "planned", "1 Capsule").plans] == ["net"]

    forge.push(1, {"net/main.tf": thing("net", '"a"')})
    forge.until(id, "failed", "1 of 2")
    assert 'whose Output "cidr" is missing' in forge.ours(1)[0]

    forge.push(1, {"net/main.tf": network("a", "local.nope")})
    forge.until(id, "failed", "1 of 1")
    assert "Error: net/main.tf:" in forge.ours(1)[0]


def test_a_reader_of_a_new_unknown_output_waits_without_failing(api, repository, new_forge):
    config = '{ bucket = "b", key = "net" }'
    reads = block('data "terraform_remote_state" "net"', backend='"s3"', config=config)
    forge = new_forge(repository({"net/main.tf": network("a"), "app/main.tf": reads + echo()}))
    net = api.deploy(forge.code, name="net", modulePath="net", formerState="s3://b/net")
    api.deploy(forge.code, name="app", modulePath="app")
    forge.turn_on(api, net.sourceId)
    uses = reads + echo("data.terraform_remote_state.net.outputs.new")

    id = forge.push(1, {"net/new.tf": output("new", '"known"'), "app/main.tf": uses})
    changed = api.diff(forge.until(id, "planned", "2 Capsules").plans[0].run).resources[0]
    assert changed.attributes[0].after == "known"
    forge.push(1, {"net/new.tf": thing("x") + output("new", "terraform_data.x.id")})
    forge.until(id, "planned", "1 known only after apply")


@pytest.mark.parametrize("between", [None, "state", "files", "secret", "approver"])
def test_an_approval_counts_after_the_merge_only_for_the_same_plan(
    between, server, api, repository, new_forge
):
    forge, net, app = estate(api, repository, new_forge, GitLab if between else GitHub)
    api.set_policy(approvalRules=[{"alwaysRequire": True, "notByRequester": True}])
    outside, ada = server.world / net.id, server.member(api, "admin")
    outside.write_text("marker-first")
    hidden = thing("key", f'sensitive(file("{outside}"))')
    id = forge.push(1, {"net/main.tf": network("b") + hidden})
    plans = forge.until(id, "planned", "2 Capsules").plans
    for plan in plans:
        (api if between == "approver" else ada).post(f"/runs/{plan.run.id}/approve")
    told(forge, 1, "Approved")
    forge.code.commit({"other/main.tf": echo()})  # another stack's, so it is the same plan

    if between == "state":
        refresh = api.plan(net, sync=False, operation="refresh")
        ada.post(f"/runs/{refresh.id}/approve")
        api.apply(api.run(refresh.id))
    elif between == "files":
        forge.code.commit({"net/later.tf": "# nothing"})
    elif between == "secret":
        outside.write_text("marker-second")
    merged = forge.merge(1)

    if between is None:
        told(forge, 1, "2 of 2 Capsules up to date")
        assert api.outputs(app).it == "b" and forge.status(merged)["state"] == "success"
        applied = api.get(f"/pull-requests/{id}").pullRequest.applies[1].run
        assert applied.approvals[0].carriedFrom == plans[1].run.id
        for run in (applied, plans[1].run):
            events = api.get(f"/runs/{run.id}/events").auditEvents
            assert [e.data.toRunId for e in events if e.type == "plan.approval_carried"] == [
                applied.id
            ]
        return
    told(forge, 1, "Waiting for approval")
    waiting = api.get(f"/pull-requests/{id}").pullRequest.applies[1].run
    differs = {"state": ["the state"], "files": ["the files"], "secret": ["terraform_data.key"]}
    assert waiting.earlierReview.inputs + waiting.earlierReview.changes == differs.get(between, [])
    assert "approvals" not in waiting
    assert api.outputs(net).cidr == "a" and forge.status(merged)["state"] != "success"
    ada.refused(409, "POST", f"/runs/{plans[1].run.id}/approve")


def test_it_is_approved_and_compared_in_the_dashboard(owner, repository, new_forge, visit, check):
    forge, _, _ = estate(owner, repository, new_forge)
    owner.set_policy(approvalRules=[{"alwaysRequire": True}])
    id = forge.push(1, {"net/more.tf": thing("more")})
    page = visit(owner, f"/runs/{forge.until(id, 'planned', '1 Capsule').plans[0].run.id}")
    press(page, "Approve")
    says(page, "1 of 1 given")
    check(page)
    forge.code.commit({"net/later.tf": thing("later")})
    forge.merge(1)
    told(forge, 1, "differs from the approved plan in the files, its changes")

    page.goto(f"/pull-requests/{id}")
    check(page)
    page.get_by_role("link", name="After the merge: net").click()
    says(page, "differs from this one in")
    check(page)


@both
def test_comments_bots_and_a_rename(kind, api, repository, new_forge):
    forge = new_forge(repository(echo()), kind)
    source = api.deploy(forge.code).sourceId
    forge.turn_on(api, source, trustedBots=["Renovate"])
    id = forge.push(1, {"a.tf": thing("a")}, author="renovate")
    (first,) = forge.until(id, "planned", "1 to create").plans

    forge.say(1, "Please run takosumi plan", "writer")
    forge.say(1, "takosumi plan", "reader")
    forge.until(
        forge.push(2, {"b.tf": thing("b")}, author="renovate", fork=True), "waiting", "go-ahead"
    )
    assert forge.until(id, "planned").plans[0].run.id == first.run.id

    forge.repository, forge.home = forge.repository + "2", forge.home + "2"
    forge.say(1, " Takosumi plan\r\n", "writer")
    eventually(lambda: [p for p in forge.until(id, "planned").plans if p.run.id != first.run.id])
    assert (
        api.get(f"/sources/{source}/pull-request-settings").settings.repository == forge.repository
    )


def test_on_gitlab_the_status_joins_the_merge_requests_pipeline(api, repository, new_forge):
    forge = new_forge(repository(echo()), GitLab)
    forge.turn_on(api, api.deploy(forge.code).sourceId)
    head = forge.commit(1, {"a.tf": thing("a")})
    result = forge.code.git(
        "commit-tree", f"{head}^{{tree}}", "-p", "main", "-p", head, "-m", "Merge"
    )
    forge.pulls[1]["pipeline"] = {"id": 7, "sha": result, "ref": "refs/merge-requests/1/merge"}
    theirs = forge.commit(2, {"b.tf": thing("b")})
    forge.pulls[2]["pipeline"] = {"id": 8, "sha": theirs, "ref": "change", "project_id": 11}

    for number in (1, 2):
        forge.deliver(forge.event(number, "open", "writer"))
        told(forge, number, "1 to create")

    assert {(s["sha"], s["pipeline"]) for s in forge.statuses} == {(result, 7)}
    assert forge.status(result)["state"] == "success"


def test_a_merge_queues_commit_is_planned_and_gets_the_status(api, repository, new_forge):
    forge = new_forge(repository(echo()))
    forge.turn_on(api, api.deploy(forge.code).sourceId)
    id = forge.push(1, {"a.tf": thing("a")})
    forge.until(id, "planned", "1 to create")
    queued = forge.commit(9, {"a.tf": thing("a"), "ahead.tf": thing("ahead")})
    group = {"head_sha": queued, "head_ref": f"refs/heads/gh-readonly-queue/main/pr-1-{'0' * 40}"}
    forge.code.git("update-ref", group["head_ref"], queued)
    event = {"merge_group": group, "repository": forge.repo(), "sender": forge.user("writer")}

    forge.deliver(event | {"action": "checks_requested"})
    told(forge, 1, "2 to create")
    assert forge.status(queued)["state"] == "success"

    forge.deliver(event | {"action": "destroyed"})
    assert "queued as" not in told(forge, 1, "1 to create")


def test_the_comment_follows_approvals_the_base_branch_and_the_state(
    server, api, repository, new_forge
):
    files = {"a/main.tf": echo(), "b/main.tf": echo(), "m/main.tf": thing("m")}
    forge = new_forge(repository(files))
    a, b = (api.deploy(forge.code, name=name, modulePath=name) for name in "ab")
    forge.turn_on(api, a.sourceId)
    api.set_policy(approvalRules=[{"alwaysRequire": True}])
    ada = server.member(api, "admin")
    id = forge.push(1, {"a/mine.tf": thing("mine"), "m/more.tf": thing("more")})
    (first,) = forge.until(id, "planned", "1 Capsule: 1 to create").plans

    def move_base(files):
        commit = forge.code.commit(files)
        api.sync(a.sourceId)
        return commit

    ada.post(f"/runs/{first.run.id}/approve")
    told(forge, 1, "Approved")
    api.call("DELETE", f"{api.home}/members/{ada.member.accountId}")
    told(forge, 1, "Approvals: 0 of 1")
    api.set_policy(approvalRules=[{"approvals": 2, "alwaysRequire": True}])
    told(forge, 1, "Approvals: 0 of 2")
    api.set_policy(approvalRules=[])

    unrelated = move_base({"b/more.tf": "# nothing"})
    eventually(lambda: forge.until(id, "planned").baseCommit == unrelated)
    assert forge.until(id, "planned").plans[0].run.id == first.run.id

    move_base({"a/theirs.tf": thing("theirs")})
    forge.until(id, "planned", "1 Capsule: 2 to create")
    api.apply(api.plan(a))
    forge.until(id, "planned", "1 Capsule: 1 to create")
    move_base({"b/more.tf": module("m", "../m")})
    forge.until(id, "planned", "2 Capsules: 3 to create")

    # The push is heard of before the merge is.
    forge.code.git("merge", "-q", "--squash", forge.pulls[1]["sha"])
    forge.pulls[1] |= {"merged": forge.code.commit(), "open": False}
    api.sync(b.sourceId)
    told(forge, 1, "Merged: 0 of 2 Capsules up to date")
