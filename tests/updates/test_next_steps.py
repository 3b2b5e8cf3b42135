"""What pages and commands say of a Capsule that waits, and which commit their actions plan."""

import pytest

from tests.dashboard.steps import PHONE, press, run_shown, says, signed_in
from tests.support.markup import MARKUP
from tests.support.programs import eventually
from tests.support.repository import echo, output, variable

WORD = variable("word", default='"a"')
BROKEN = WORD + echo('file("missing")')


def failed_plan(api, code, capsule):
    code.commit({"main.tf": BROKEN})
    run = api.plan(capsule)
    assert run.status == "failed"
    return run


@pytest.mark.slow
def test_after_a_pushed_fix_the_main_action_takes_it_and_the_other_names_its_commit(
    server, owner, repository
):
    code, person = repository(WORD + echo()), signed_in(server, owner)
    run = failed_plan(owner, code, owner.deploy(code))
    fix = code.commit({"main.tf": WORD + echo(2)})
    page = person.get(f"/runs/{run.id}").text
    assert (
        f"Repeat with commit {run.resolvedCommit[:8]}" in page and "newest commit of main" in page
    )

    def again(**form):
        made = person.post(f"/runs/{run.id}/again", data=form).headers["location"]
        return owner.wait(owner.run(made.rpartition("/")[2])).resolvedCommit

    assert (again(), again(same="yes")) == (fix, run.resolvedCommit)


def test_a_cancelled_plan_of_the_deployed_commit_is_repeated_as_it_was(server, owner, repository):
    code, person = repository(WORD + echo("var.word")), signed_in(server, owner)
    capsule = owner.deploy(code)
    run = owner.configure(capsule, {"word": "b"})
    owner.post(f"/runs/{run.id}/cancel")
    code.commit({"main.tf": BROKEN})
    owner.sync(capsule.sourceId)

    assert f"Plan again with commit {run.resolvedCommit[:8]}" in person.get(f"/runs/{run.id}").text
    person.post(f"/runs/{run.id}/again")

    again = owner.runs(capsule)[0]
    assert again.id != run.id and again.resolvedCommit == run.resolvedCommit


@pytest.mark.slow
def test_a_withdrawn_readoption_comes_back_with_its_values_for_the_fix(server, owner, repository):
    code = repository(echo())
    capsule = owner.deploy(code)
    code.commit({"main.tf": variable("new") + BROKEN})
    run = owner.configure(
        capsule, {"new": "typed"}, sourceSnapshotId=owner.sync(capsule.sourceId).sourceSnapshotId
    )
    assert owner.config(capsule).variableMapping == {}
    code.commit({"main.tf": variable("new") + echo("var.new")})

    signed_in(server, owner).post(f"/runs/{run.id}/again")
    owner.apply(owner.wait(owner.runs(capsule)[0]))

    assert owner.outputs(capsule) == {"it": "typed"}


@pytest.mark.slow
def test_the_pages_offer_the_way_back_the_way_on_and_the_fix(owner, repository, visit, check):
    code = repository(WORD + echo("var.word"))
    capsule = owner.deploy(code, capsule={"autoUpdate": True})
    owner.post(f"/runs/{owner.configure(capsule, {'word': MARKUP}).id}/cancel")
    page = visit(owner, f"/w/{owner.workspace.handle}", **PHONE)
    says(page, "changes that nobody has applied")
    page.goto(f"/capsules/{capsule.id}")
    check(page)
    press(page, "Go back to the applied configuration")
    eventually(lambda: owner.capsule(capsule.id).installConfigId == capsule.installConfigId)

    code.commit({"main.tf": WORD + echo(2)})
    code.git("tag", "v2")
    owner.apply(owner.run(owner.revise(capsule, "v2").planRunId))
    back = owner.wait(
        owner.post(f"/state-versions/{capsule.currentStateVersionId}/rollback-plan").run
    )
    page.goto(f"/runs/{back.id}")
    says(page, "changes the ref that the Capsule follows, from v2 to main")
    check(page)
    owner.apply(back)
    code.commit({"main.tf": BROKEN})
    owner.sync(capsule.sourceId)
    page.goto(f"/capsules/{capsule.id}")
    says(page, "has paused auto-update")
    press(page, "Resume auto-update")

    failed = eventually(lambda: (run := owner.runs(capsule)[0]).status == "failed" and run)
    fix = code.commit({"main.tf": variable("new") + echo("var.new")})
    page.goto(f"/runs/{failed.id}")
    check(page)
    press(page, "Edit configuration")
    says(page, "This commit needs a value for")
    page.get_by_label("new").first.fill("given")
    page.locator("form[data-setup] button.primary").click()
    assert run_shown(page, owner).resolvedCommit == fix


@pytest.mark.slow
def test_status_says_what_is_in_force_and_how_to_go_back(api, cli, repository):
    api.deploy(repository(WORD + echo("var.word")))
    cli("configure", "app", "--var", "word=b")

    assert "configure app --discard" in cli("cancel", "app").out
    shown = cli("status", "app").out
    assert "in force, but not applied" in shown and "takosumi plan app" in shown
    assert "configuration not applied" in cli("capsules").out
    cli("configure", "app", "--discard")

    assert "not applied" not in cli("status", "app").out
    assert "is the one that was applied" in cli("configure", "app", "--discard", code=1).err


@pytest.mark.slow
def test_install_takes_a_sensitive_output_into_a_sensitive_variable(api, cli, repository):
    api.deploy(repository(output("key", 'strrev("terces-a-si-siht")', sensitive="true")), name="db")
    size = output("size", "nonsensitive(length(var.key))")
    hides, shows = (repository(variable("key", sensitive=it) + size) for it in ("true", "false"))

    assert "sensitive = true" in cli("install", shows.url, "--input", "key=db.key", code=1).err
    done = cli("install", hides.url, "--input", "key=db.key", "--yes", "--json").json

    assert done.output.workspaceOutputs == {"size": 16}


@pytest.mark.slow
def test_update_names_a_pool_without_a_worker_and_ends(new_server, repository, cli):
    config = {"runner_profiles": {"far": {"pool": "far"}}}
    server = new_server(config=config, pools="default,far").start()
    api, code = server.api(), repository(echo())
    capsule = api.deploy(code, runnerId="far")
    server.env["TAKOSUMI_POOLS"] = "default"
    server.restart()
    code.commit({"main.tf": echo(2)})
    there = {"deploy_control_url": api.url, "deploy_control_token": api.token}

    ended = cli("update", "--yes", code=1, workspace=api.workspace.handle, **there)

    assert 'No worker serves the pool "far"' in ended.err and "stays queued" in ended.err
    assert api.capsule(capsule.id).condition.reason == "no_worker"
