"""A team's day with 30 Capsules in three environments: by command, and again in a browser."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from takosumi.diffs.folds import fold
from takosumi.schemas.diff import PlanDiff
from tests.dashboard.steps import follow, press, says
from tests.day_two.test_rotation import NEW, OLD
from tests.support.repository import output, thing, variable

NAMES, ENVIRONMENTS = ["db", *(f"web-{n}" for n in range(9))], ["dev", "staging", "prod"]
CODE = (
    variable("name")
    + variable("team", default='"red"')
    + thing("server", "{ name = var.name, team = var.team }")
    + thing("disk", "var.name", triggers_replace='var.name == "db-prod" ? var.team : ""')
    + output("password", '"made-" ', sensitive="true")
)


@pytest.fixture
def api(owner):
    return owner


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_day_with_thirty_capsules(cli, api, repository, visit, check):
    cloud, code = api.connect({"TOKEN": OLD}, displayName="cloud"), repository(CODE)
    for name, place in ((name, place) for name in NAMES for place in ENVIRONMENTS):
        given = {"variables": {"name": f"{name}-{place}"}, "environmentConnections": [cloud.id]}
        api.start_apply(api.install(code, name=name, capsule={"environment": place}, **given))
    capsules = {
        f"{it.name}@{it.environment}": it for it in api.get(f"{api.home}/capsules").capsules
    }
    for capsule in capsules.values():
        api.wait(api.runs(capsule)[0])

    assert "dev, prod, staging" in cli("plan", "-e", "production", code=1).err
    assert "Nothing was changed" in cli("configure", "db@*", "--var", "taem=x", code=2).err
    changed = cli("configure", "*", "--var", "team=blue")
    assert (
        changed.out.count('"red" -> "blue"') == 2 and "In 1 of 30, unlike the rest" in changed.out
    )
    assert len(re.findall(r"^\S+@\w+ +plan ", changed.out, re.M)) == 30
    group_id = changed.suggestion()[1]

    page = visit(api, f"/run-groups/{group_id}")
    expect(page.locator(".run-change").first).to_contain_text("Only in db@prod")
    expect(page.locator(".run-change")).to_have_count(2)
    says(page, "In all 30")
    check(page)

    cli("freeze", "-e", "prod", "--reason", "Year end", "--until", "2d")
    stopped = cli("apply", group_id, "--yes", "--approve", code=1)
    assert stopped.err.count("Year end") == 10 and len(re.findall(" applied ", stopped.out)) == 20
    assert "takosumi apply run_" in cli("status", "db@prod").out
    cli("unfreeze", "*@prod")
    cli("apply", group_id, "--yes", "--approve")
    assert {it.status for it in cli("capsules", "--json").json} == {"active"}

    planned = cli("plan", "db@*", "--json").json
    assert "have expired: 3" in cli("connection", "rotate", "cloud", "--env", f"TOKEN={NEW}").out
    assert api.run(planned.runs[0].id).status == "expired"
    assert cli("drift", "db", "-e", "dev", "-e", "staging").out.count("drift_check") == 2
    assert cli("update", "db@*", "--upgrade", "--yes").out.count(" applied ") == 3
    assert cli("auto-update", "web-1@*").out.count(" on") == 3
    assert len(cli("resources", "--type", "terraform_data", "disk", "--json").json) == 30
    moved = cli(
        "state", "mv", "db@dev", "terraform_data.disk", "terraform_data.old", "--to", "web-0@dev"
    )
    assert "takosumi plan db@dev web-0@dev" in moved.out
    assert "db@dev" in cli("state", "history", "web-0@dev", "terraform_data.old").out
    cli("rename", "web-8@dev", "cache")

    page.goto(f"/w/{api.workspace.handle}")
    follow(page, "Work on many Capsules")
    page.get_by_label("Names or patterns").fill("web-2@*, db@prod")
    press(page, "Select")
    says(page, "4 Capsules are selected")
    page.get_by_label("Why").fill("Audit <b>week</b>")
    press(page, "Freeze 4 Capsules")
    says(page, "Audit <b>week</b>")
    check(page)
    page.get_by_label("Variable", exact=True).fill("team")
    page.get_by_label("Value", exact=True).fill("green")
    press(page, "Set and plan")
    says(page, "Only in db@prod")
    says(page, "frozen by")
    group_url = page.url
    page.goto(f"/w/{api.workspace.handle}/capsules")
    assert page.get_by_role("button", name="Turn on").count() == 0  # nothing is selected yet
    press(page, "Select")
    press(page, "Lift this freeze")
    page.goto(group_url)
    press(page, "Approve 1 plan")
    press(page, "Apply 4 plans")
    says(page, "Nothing on this page waits for a decision")

    follow(page, "Resources")
    page.get_by_label("Part of an address").fill("old")
    press(page, "Search")
    check(page)
    follow(page, "terraform_data.old")
    says(page, "Moved from terraform_data.disk")
    check(page)
    page.get_by_label("New address").fill("terraform_data.disk")
    page.get_by_label("To another Capsule").fill("db@dev")
    press(page, "Move it")
    says(page, "These resources move to another Capsule")
    assert "terraform_data.disk" in api.addresses(capsules["db@dev"].id)

    follow(page, "Connections")
    follow(page, "cloud")
    says(page, "cache@dev")
    page.get_by_label("TOKEN", exact=True).fill(OLD)
    press(page, "Test and replace")
    says(page, "The new values are in use")
    check(page)

    page.goto(f"/capsules/{capsules['db@dev'].id}")
    press(page, "Reveal")
    says(page, "made-")
    page.goto(f"/capsules/{capsules['db@dev'].id}/settings")
    page.get_by_label("New name").fill("store")
    press(page, "Rename")
    press(page, "Disable")
    says(page, "This Capsule is disabled")
    press(page, "Enable")
    follow(page, "Connections")
    press(page, "Revoke")
    expect(page.get_by_role("dialog")).to_contain_text("store@dev")
    page.get_by_role("dialog").get_by_role("button", name="Revoke").click()
    follow(page, "Overview")
    says(page, "The Connection cloud was revoked. Choose another for the environment.")
    follow(page, "Activity")
    says(page, "revoked the Connection cloud")


CHANGES = st.dictionaries(
    st.sampled_from("abc"), st.tuples(st.sampled_from(["update", "delete"]), st.integers(0, 1))
)


@given(st.dictionaries(st.sampled_from("123456"), CHANGES))
def test_folding_loses_no_change_and_adds_none(estate):
    def diff(changes):
        resources = [
            {
                "address": at,
                "type": "t",
                "action": action,
                "actions": [action],
                "attributes": [{"path": "x", "action": "update", "after": value}],
            }
            for at, (action, value) in changes.items()
        ]
        return PlanDiff(
            summary={"add": 0, "change": 0, "destroy": 0}, resources=resources, outputs=[], drift=[]
        )

    folds = fold({id: diff(changes) for id, changes in estate.items()})
    unfolded = [
        (id, at, (it.change.action, it.change.attributes[0].after))
        for it in folds
        for place in it.places
        for id in place.capsule_ids
        for at in place.addresses
    ]
    assert sorted(unfolded) == sorted(
        (id, *item) for id, changes in estate.items() for item in changes.items()
    )
    assert len(folds) == len({change for _, _, change in unfolded})
