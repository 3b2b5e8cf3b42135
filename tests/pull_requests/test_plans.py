"""Which Capsules a pull request plans, and that those plans change nothing."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.steps import PHONE, follow, press, says
from tests.support.api import key
from tests.support.markup import MARKUP
from tests.support.programs import eventually
from tests.support.repository import echo, module, thing, variable
from tests.support.slow_refresh import HIDDEN, SlowRefresh

pytestmark = pytest.mark.slow


def test_it_plans_the_capsules_that_it_touches_and_nothing_can_deploy_its_code(
    api, repository, new_forge, cli
):
    secret = variable("word", sensitive="true", default='"marker-sensitive"')
    code = repository(
        {
            "shop/main.tf": module("db", "../modules/db"),
            "blog/main.tf": echo(),
            "modules/db/main.tf": thing("old"),
        }
    )
    forge, shop = new_forge(code), api.deploy(code, name="shop", modulePath="shop")
    api.install(code, name="blog", modulePath="blog")
    code.git("branch", "next")
    other = api.capsule(api.install(code, name="later", modulePath="shop").capsuleId)
    api.apply(api.run(api.revise(other, "next").planRunId))
    rule = {"name": "mind", "effect": "warn", "when": "true", "message": "Tell @everyone"}
    api.set_policy(rules=[rule])
    forge.turn_on(api, shop.sourceId)
    open_plan, shop = api.plan(shop), api.capsule(shop.id)
    snapshots = api.get(f"/sources/{shop.sourceId}/snapshots")

    forge.until(
        forge.push(1, {"wiki/main.tf": echo()}), "planned", "No Capsule's files are touched"
    )
    assert forge.comments == []
    forge.commit(2, {"modules/db/main.tf": secret + thing("new", "var.word")})
    code.commit({"blog/main.tf": echo(2)})  # on the base branch, so not the pull request's doing
    id = forge.deliver(forge.event(2, "open", "writer"))
    (plan,) = forge.until(id, "planned", "1 to create, 1 to destroy").plans

    run, (comment,) = api.run(plan.run.id), forge.ours(2)
    assert (run.capsuleId, run.type, run.pullRequest) == (shop.id, "plan", {"id": id, "number": 2})
    assert "**Destroys** `module.db.terraform_data.old`" in comment and "merged with" in comment
    assert "`mind`: `Tell @everyone`" in comment and f"({api.url}/runs/{run.id})" in comment
    assert "marker-sensitive" not in comment + str(forge.statuses)

    assert not {"applyExpected", "compatibilityReportId"} & run.keys()
    api.post(f"/runs/{run.id}/approve")
    assert api.refused(409, "POST", f"/runs/{run.id}/apply").details.reason == "not_a_plan"
    cli("apply", run.id, "--yes", "--approve", code=1)
    assert "for pull request 2" in cli("status", run.id).out
    theirs = {"sourceSnapshotId": run.sourceSnapshotId}
    preflight = theirs | {
        "sourceId": shop.sourceId,
        "compatibilityReportId": shop.compatibilityReportId,
        "compatibilityCheckRunId": run.id,
        "installConfigId": shop.installConfigId,
    }
    for route, body in [
        (f"/sources/{shop.sourceId}/compatibility-check", theirs),
        (f"/capsules/{shop.id}/re-adoption-plans", api.change_body(shop, **theirs)),
        (f"{api.home}/install-plans", api.install_body(code, name="new", preflight=preflight)),
    ]:
        refusal = api.refused(409, "POST", route, body, headers=key())
        assert refusal.details.reason == "pull_request_snapshot"
    assert api.get(f"/sources/{shop.sourceId}/snapshots") == snapshots

    api.set_policy(rules=[rule | {"effect": "deny"}])
    cli("pr", "plan", "code", "2")
    forge.until(id, "failed", "Failed or denied")
    assert "**Denied by** `mind`" in forge.ours(2)[0]
    assert api.capsule(shop.id) == shop and api.run(open_plan.id).status == "succeeded"
    assert cli("status", "shop", "--json").json.run.id == open_plan.id


def test_a_file_that_no_code_names_is_planned_all_the_same(api, repository, new_forge):
    files = {"shop/main.tf": variable("path") + echo("file(var.path)"), "my config/prod.yaml": "a"}
    forge = new_forge(repository(files))
    shop = api.deploy(forge.code, modulePath="shop", variables={"path": "../my config/prod.yaml"})
    forge.turn_on(api, shop.sourceId)

    forge.until(forge.push(1, {"my config/prod.yaml": "b"}), "planned", "1 to update")


def test_a_newer_push_or_closing_cancels_it_and_meanwhile_it_blocks_nothing(
    api, repository, new_forge
):
    forge = new_forge(repository(echo()))
    waits = {"argv": ["sh", "-c", "while [ -e hold ]; do sleep 1; done; touch built"]}
    build = {"commands": [waits], "outputs": ["built"]}
    capsule = api.deploy(forge.code, sourceBuild=build, capsule={"autoUpdate": True})
    forge.turn_on(api, capsule.sourceId)

    def building(id):
        (plan,) = eventually(lambda: forge.until(id, "planning").plans)
        eventually(lambda: "Building" in api.log(plan.run))
        return plan.run

    id = forge.push(1, {"hold": ""})
    first = building(id)
    api.apply(api.plan(capsule))
    assert api.run(first.id).status == "running"
    forge.code.commit({"main.tf": echo('"merged"')})
    api.sync(capsule.sourceId, intent="observe")
    eventually(lambda: api.outputs(capsule).it == "merged")
    assert api.wait(first).status == "cancelled"
    rebased = building(id)

    forge.push(1, {"other": ""})
    assert api.wait(rebased).status == "cancelled"
    second = building(id)
    assert forge.status(first.resolvedCommit)["state"] == "error"
    forge.close(1)
    assert api.wait(second).status == "cancelled"
    eventually(lambda: "Closed" in forge.ours(1)[0])
    eventually(lambda: forge.status(forge.pulls[1]["sha"])["state"] == "error")
    assert len(forge.ours(1)) == 1 and api.capsule(capsule.id).status == "active"


def test_an_admin_sets_it_up_and_gives_the_go_ahead_in_the_dashboard(
    owner, viewer, repository, new_forge, visit, check
):
    forge = new_forge(repository(echo()))
    capsule, home = owner.deploy(forge.code), f"/w/{owner.workspace.handle}"
    forge.connect(owner, capsule.sourceId)
    page = visit(owner, f"/sources/{capsule.sourceId}")
    page.get_by_label("API address").fill(forge.url)
    page.get_by_label("Owner and repository").fill("team/other")
    press(page, "Plan pull requests")
    expect(page.get_by_role("alert")).to_contain_text("cannot see it")
    page.get_by_label("Owner and repository").fill("team/infra")
    press(page, "Plan pull requests")
    says(page, "bot comments")
    check(page)

    forge.commit(7, {"main.tf": echo() + thing("new")}, fork=True, title=MARKUP)
    page.get_by_label("Number of a pull request").fill("7")
    press(page, "Plan this pull request")
    says(page, "It comes from a fork.")
    check(page)
    theirs = visit(viewer, f"{home}/pull-requests", locale="ja", **PHONE)
    says(theirs, MARKUP)
    expect(theirs.get_by_role("main").get_by_role("button")).to_have_count(0)
    check(theirs)

    page.goto(f"{home}/pull-requests")
    id = forge.push(7, {"more.tf": thing("more")})
    forge.until(id, "waiting")
    press(page, "Give the go-ahead")
    expect(page.get_by_role("alert")).to_contain_text("another commit")
    press(page, f"Give the go-ahead for {forge.pulls[7]['sha'][:8]}")
    forge.until(id, "planned")
    says(page, "Never applied")
    for path in (f"/capsules/{capsule.id}/runs", f"{home}/runs?kind=pull_request"):
        page.goto(path)
        says(page, "Plan for pull request #7")
        says(page, "Never applied")
    follow(page, "Plan for pull request #7 · app")
    says(page, "can never be applied")
    expect(page.locator("main form[method=post]")).to_have_count(0)
    check(page)
    page.goto(f"{home}/activity")
    says(page, "gave the go-ahead for a pull request of code")


def test_the_comment_has_a_preview_until_a_slow_refresh_ends(server, api, repository, new_forge):
    stack = SlowRefresh(server, api, repository)
    forge = new_forge(stack.code)
    forge.turn_on(api, stack.capsule.sourceId, details=True)
    stack.other.unlink()

    with stack.held():
        id = forge.push(1, {"main.tf": stack.module(1)})
        comment = eventually(lambda: next((c for c in forge.ours(1) if "Preview" in c), None))
        assert "**Preview, without refreshing:** 2 to update, 1 Output to change" in comment
        assert "<summary>Preview, without refreshing" in comment and HIDDEN not in comment
        forge.until(id, "planning")
    forge.until(id, "planned", "1 to create, 2 to update")
    (comment,) = forge.ours(1)
    assert "Refreshing changed the plan" in comment and "Preview" not in comment
