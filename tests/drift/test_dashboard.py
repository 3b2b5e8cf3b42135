"""Drift in the dashboard: its schedule, its notification and its correction."""

import re

import pytest
from playwright.sync_api import expect
from standardwebhooks import Webhook

from tests.dashboard.steps import SECRET, follow, is_headed, press, run_shown, says, signed_in
from tests.support.markup import MARKUP
from tests.support.receivers import http_receiver
from tests.support.repository import block, echo, shell, thing, variable


@pytest.mark.slow
def test_an_admin_schedules_checks_adds_a_channel_and_follows_drift_to_its_correction(
    server, owner, repository, visit, check
):
    path, settings = server.world / owner.workspace.id, f"/w/{owner.workspace.handle}/settings"
    capsule = owner.deploy(
        repository(block('resource "local_file" "f"', filename=f'"{path}"', content='"x"'))
    )
    theirs = visit(server.member(owner, "admin", session=True), f"{settings}/drift")
    theirs.get_by_text("Add a schedule").click()
    theirs.get_by_label("Hours between checks").fill("720")
    press(theirs, "Add this rule")
    expect(theirs.locator("#timetable")).to_contain_text("every 720 hours")
    check(theirs)

    page = visit(owner, f"{settings}/notifications")
    with http_receiver() as receiver:
        form = page.locator("#new")
        form.get_by_text("Add a channel").click()
        form.get_by_label("Name", exact=True).fill(MARKUP)
        form.get_by_label("Send as").select_option("webhook")
        form.get_by_label("A plan needs review").uncheck()
        form.get_by_label("Address").fill(SECRET)
        press(form, "Add this channel")
        expect(page.get_by_role("alert")).to_contain_text("must be like https://")
        check(page)
        form.get_by_label("Address").fill(f"http://{receiver.host}/{SECRET}")
        press(form, "Add this channel")
        secret = page.get_by_label("Signing secret").input_value()
        page.locator("summary", has_text="Webhook").click()
        receiver.answers.append((500, {}))
        press(page, "Send a test")
        says(page, "The test was not delivered. The receiver answered 500.")
        press(page, "Send again")
        says(page, "The test was delivered.")
        Webhook(secret).verify(receiver.received[0].body, receiver.received[0].headers)
        assert secret not in page.content()

        path.unlink()
        owner.wait(owner.post(f"/capsules/{capsule.id}/drift-check").run)
        page.reload()
        page.locator("summary", has_text="Webhook").click()
        check(page)
        page.get_by_label("This channel is on").uncheck()
        press(page, "Save")
        says(page, "Disabled")

    follow(page.locator("#log"), "app")
    is_headed(page, "Drift found")
    drift_url = page.url
    check(page)
    for button, operation in (("Plan a refresh", "refresh"), ("Plan the correction", "plan")):
        page.goto(drift_url)
        press(page, button)
        page.wait_for_url(lambda url: url != drift_url)
        run = run_shown(page, owner)
        assert (run.operation, run.hasChanges) == (operation, True) and not path.exists()
    page.goto(f"/w/{owner.workspace.handle}/activity")
    says(page, f"added the notification channel {MARKUP}")


@pytest.mark.slow
def test_a_failure_and_drift_need_attention_until_a_later_run_settles_them(
    server, owner, repository
):
    file = server.world / f"{owner.workspace.handle}.txt"
    file.write_text("one")
    code = repository(variable("word", default='""') + echo(f'[file("{file}"), var.word]'))
    mine = signed_in(server, owner)
    capsule = owner.deploy(code)

    def needs():
        return re.findall(r'section id="need-(\w+)"', mine.get("/", follow_redirects=True).text)

    def act(form, **data):
        answer = mine.post(f"/capsules/{capsule.id}/{form}", data=data)
        return owner.wait(owner.run(answer.headers["location"].removeprefix("/runs/")))

    assert not act("plan").hasChanges and needs() == []
    file.write_text("two")
    assert act("drift-check").hasChanges and needs() == ["drift"]
    assert act("plan", operation="refresh").operation == "refresh"
    code.commit({"more.tf": thing("more", "var.undeclared")})
    assert act("fetch-and-plan").status == "failed"
    assert needs() == ["failure", "drift"]

    code.commit({"more.tf": thing("more", '"x"', shell("exit 1"))})
    run = act("fetch-and-plan")
    assert needs() == ["review", "drift"]
    owner.apply(run, "failed")
    assert needs() == ["failure", "drift"]

    code.commit({"more.tf": None})
    owner.apply(owner.run(owner.revise(capsule, "main").planRunId))
    assert needs() == []

    owner.post(f"/runs/{owner.configure(capsule, {'word': 'new'}).id}/cancel")
    check = act("drift-check")
    assert check.hasChanges and needs() == ["waiting"]
    assert "Nothing changed outside" in mine.get(f"/runs/{check.id}").text

    code.git("branch", "-m", "renamed")
    assert "could not be fetched" in mine.post(f"/capsules/{capsule.id}/fetch-and-plan").text


def test_planning_a_correction_again_plans_the_deployed_commit_again(server, owner, repository):
    code = repository(echo())
    capsule = owner.deploy(code)
    code.commit({"main.tf": echo('"newer"')})
    owner.sync(capsule.sourceId)
    first = owner.wait(owner.post(f"/capsules/{capsule.id}/plan", {"deployed": True}).run)
    owner.post(f"/runs/{first.id}/cancel")
    code.commit({"main.tf": echo('"newest"')})
    owner.sync(capsule.sourceId)

    made = signed_in(server, owner).post(f"/runs/{first.id}/again").headers["location"]

    again = owner.wait(owner.run(made.removeprefix("/runs/")))
    assert again.resolvedCommit == capsule.adoptedSourceRevision.resolvedCommit
