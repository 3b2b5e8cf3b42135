"""A first diff while a slow refresh goes on, and where a Run's time went."""

import json
import re
import signal

import pytest
from playwright.sync_api import expect

from tests.dashboard.steps import PHONE, is_headed
from tests.support import programs
from tests.support.api import key, parse
from tests.support.cli import on_terminal, plain
from tests.support.markup import MARKUP
from tests.support.programs import eventually
from tests.support.repository import block, echo, shell, thing
from tests.support.slow_refresh import HIDDEN, SlowRefresh


def addresses(diff):
    return [item.address for item in diff.resources]


@pytest.mark.slow
def test_a_preview_comes_first_decides_nothing_and_gives_way_to_the_plan(
    server, api, repository, mirror, tmp_path
):
    stack = SlowRefresh(server, api, repository)
    assert "preview" not in stack.first and stack.first.timings.refresh > 5
    assert stack.first.timings.slowest[0].address == "local_file.slow"
    stack.push(1)
    stack.other.write_text("edited by hand")
    state = api.state(stack.capsule.id)

    with stack.held():
        run = stack.previewed(stack.start())
        route = f"/runs/{run.id}"
        first = api.get(f"{route}/plan", preview="true")
        assert (first.preview, first.planDigest, run.status) == (True, "preview", "running")
        assert not {"planDigest", "changes", "summary", "applyExpected"} & run.keys()
        assert HIDDEN not in str(first) and "[REDACTED]" in str(first)
        for refused in ("/plan", "/plan?format=opentofu&preview=true"):
            assert api.refused(409, "GET", route + refused).details.reason == "plan_not_ready"
        for verb in ("approve", "apply"):
            assert api.refused(409, "POST", f"{route}/{verb}").details.reason == "plan_not_ready"
        server.api().refused(403, "GET", f"{route}/plan?preview=true")
        eventually(lambda: api.run(run.id).get("refreshProgress") == {"done": 3, "total": 4})
    run = api.wait(run)

    (hand := tmp_path / "by-hand").mkdir()
    (hand / "main.tf").write_text(stack.module(1))
    (hand / "terraform.tfstate").write_text(json.dumps(state))
    programs.by_hand(hand, mirror, "init")
    said = programs.by_hand(hand, mirror, "plan", "-refresh=false", "-json").splitlines()
    planned = [it["change"] for it in map(json.loads, said) if it["type"] == "planned_change"]
    assert addresses(first.plan) == sorted(it["resource"]["addr"] for it in planned)

    assert run.preview.differences == ["local_file.other"] and "refreshProgress" not in run
    assert api.get(f"{route}/plan", preview="true") == api.get(f"{route}/plan")
    assert "local_file.other" in addresses(api.diff(run))
    refusal = api.refused(409, "POST", f"{route}/apply", {"planDigest": first.planDigest})
    assert refusal.details.reason == "plan_digest_mismatch"
    assert api.apply(run).timings.apply > 0 and stack.other.read_text() == "text"

    # That plan was quick, unless the machine is slow.
    if run.timings.refresh <= 5:
        assert "preview" not in api.plan(stack.capsule)


@pytest.mark.slow
def test_a_preview_ends_with_its_run_and_leaves_nothing_for_an_apply(new_server, repository):
    server = new_server().start()
    stack = SlowRefresh(server, api := server.api(), repository)
    archive = {"type": '"zip"', "output_path": '"${path.module}/made-${md5(plantimestamp())}.zip"'}
    made = block('data "archive_file" "it"', block("source", content=1, filename=1), **archive)
    listed = thing("list", 1, shell(f"ls *.zip > {stack.folder}/listed"))
    stack.push(1, made + listed)

    with stack.held():
        cancelled = stack.previewed(stack.start())
        api.post(f"/runs/{cancelled.id}/cancel")
    assert not {"preview", "refreshProgress"} & api.wait(cancelled).keys()
    api.refused(409, "GET", f"/runs/{cancelled.id}/plan?preview=true")

    with stack.held():
        run = stack.previewed(stack.start())
        check = api.post(f"/capsules/{stack.capsule.id}/drift-check", status=201).run
        eventually(lambda: "refreshProgress" in api.run(check.id))
        assert not (server.job(check) / "previews").exists()
        api.post(f"/runs/{check.id}/cancel")
        api.wait(check)
        server.restart(signal.SIGKILL)
        eventually(lambda: api.log(run).count("local_file.slow: Refreshing") == 2)
        stack.previewed(run)
    run = api.wait(run)
    assert run.preview.differences == []
    api.apply(run)
    assert len((stack.folder / "listed").read_text().split()) == 1
    eventually(lambda: not list(server.data.glob("jobs/run_*")))


@pytest.mark.slow
def test_a_terminal_and_a_page_show_the_preview_and_then_the_plan(
    server, owner, repository, env, visit, check, cli
):
    stack = SlowRefresh(server, owner, repository)
    stack.push(1, thing("odd", for_each=f"toset([{json.dumps(MARKUP)}])"))
    who = {"TAKOSUMI_DEPLOY_CONTROL_TOKEN": owner.with_token().token}
    who["TAKOSUMI_WORKSPACE"] = owner.workspace.handle

    with on_terminal(env | who, "plan", stack.capsule.name) as terminal:
        with stack.held():
            terminal.expect("Preview, without refreshing")
            terminal.expect("End of the preview")
            assert "terraform_data.it" in (shown := plain(terminal.before)) and HIDDEN not in shown
            terminal.expect("Refreshed 3 of 4")
            run = owner.get(f"{owner.home}/runs", capsuleId=stack.capsule.id).runs[0]
            page = visit(owner, f"/runs/{run.id}", **PHONE)
            is_headed(page, "Preview of resource changes")
            expect(page.get_by_role("progressbar", name="Refreshed 3 of 4")).to_be_visible()
            expect(page.get_by_role("button", name=re.compile("Appl|Approve"))).to_have_count(0)
            assert HIDDEN not in page.content()
            check(page)
        terminal.expect("Refreshing changed nothing")

    is_headed(page, "Ready to apply")
    expect(page.get_by_text("Refreshing changed nothing")).to_be_visible()
    expect(page.get_by_text("This is a preview")).to_have_count(0)
    expect(page.locator(".run-timings").last).to_contain_text("local_file.slow")
    check(page)
    status = cli("status", run.id, deploy_control_token=owner.with_token().token).out
    assert re.search(r"queue [\d.]+ s, scan .* refresh", status) and "s local_file.slow" in status


@pytest.mark.slow
def test_parallelism_is_the_capsules_or_else_its_runner_profiles(new_server, repository):
    server = new_server(config={"runner_profiles": {"opentofu-default": {"parallelism": 3}}})
    api, said = server.start().api(), server.world / "said"
    code = repository(
        echo(1, shell(f"cat /proc/$PPID/cmdline > {said}"), triggers_replace="uuid()")
    )
    capsule = api.deploy(code)
    assert "-parallelism=3\0" in said.read_text()

    for chosen, used in ((40, 40), (0, 3)):
        login = {"TAKOSUMI_DEPLOY_CONTROL_URL": api.url, "TAKOSUMI_DEPLOY_CONTROL_TOKEN": api.token}
        done = server.command("configure", capsule.id, f"--parallelism={chosen}", "--json", **login)
        api.apply(parse(done.stdout).run)
        assert f"-parallelism={used}\0" in said.read_text()
    for bad in (-1, 1001, "40", 1.5):
        body = api.install_body(code, name="other", parallelism=bad)
        api.refused(400, "POST", f"{api.home}/install-plans", body, headers=key())
