import re

import pytest

from tests.support.cli import on_terminal, plain
from tests.support.repository import echo, output, shell, thing, variable


@pytest.mark.slow
def test_a_script_takes_a_capsule_from_install_to_destroy_by_its_name(cli, api, repository):
    sized = variable("size", type="number") + output("size", "var.size")
    repo = repository(sized + echo('"one"', triggers_replace=1), name="Web_Shop")

    asked = cli("install", repo.path, "--var", "size=2", code=3)
    assert (
        "+ terraform_data.it will be created" in asked.out
        and "Plan: 1 to create, 2 Outputs to change." in asked.out
    )
    assert "has not been applied yet" in cli("outputs", "web-shop", code=1).err
    assert re.search(
        rf"Next +takosumi apply {asked.suggestion()[1]}", cli("status", "web-shop").out
    )
    applied = cli(*asked.suggestion())
    assert "terraform_data.it: Created" in applied.err
    assert applied.out.endswith('changed.\n\nOutputs\nit   = "one"\nsize = 2\n')
    assert cli("outputs", "web-shop", "--json").json == {"it": "one", "size": 2}
    assert cli("outputs", "web-shop", "it").out == "one\n"
    assert "There are: it, size" in cli("outputs", "web-shop", "nope", code=1).err

    commit = repo.commit({"main.tf": sized + echo('"two"', triggers_replace=2)})
    planned = cli("plan", "web-shop@production", "--json").json
    assert (planned.run.status, planned.run.resolvedCommit) == ("waiting_approval", commit)
    assert [change.action for change in planned.plan.resources] == ["replace"]
    refused = cli("apply", "web-shop", "--yes", code=3)
    assert re.search(r"triggers_replace += 1 -> 2  # forces replacement", refused.out)
    assert "It needs approval" in refused.err
    assert cli("approve", "web-shop", "--json").json.run.id == planned.run.id
    result = cli("apply", "web-shop", "--yes", "--json").json
    assert (result.run.id, result.output.workspaceOutputs.it) == (planned.run.id, "two")

    shown = cli("status", planned.run.id).out
    assert (
        re.search(rf"Approved by +{api.email}", shown)
        and "Plan: 1 to replace, 1 Output to change." in shown
    )
    assert cli("status", "web-shop", "--json").json.capsule.status == "active"
    assert re.search(rf"web-shop@production +active +HEAD at {commit[:10]}", cli("capsules").out)
    assert re.search(
        rf"{planned.run.id} +web-shop@production +apply +succeeded +1 replaced", cli("runs").out
    )
    assert [run.id for run in cli("runs", "web-shop", "-n1", "--json").json] == [planned.run.id]
    assert api.workspace.id in cli("workspaces").out
    assert cli("workspaces", "--json").json == [api.workspace]
    assert re.search(
        rf"{api.email} +run.approved +web-shop@production +{planned.run.id}", cli("activity").out
    )
    lines = cli("logs", "web-shop", "--json").json_lines
    assert [line["message"] for line in lines] == api.log(planned.run).splitlines()
    assert cli("logs", "web-shop", "--follow").out == cli("logs", planned.run.id).out != ""

    cli("destroy", "web-shop", code=3)
    assert cli("cancel", "web-shop", "--json").json.run.status == "cancelled"
    cli("destroy", "web-shop", code=3)
    assert cli("apply", "web-shop", "--yes", "--approve", "--json").json.run.type == "apply"
    asked = cli("destroy", "web-shop", code=3)
    assert api.addresses(planned.run.capsuleId) == {"terraform_data.it"}
    assert "Destroyed: 1 destroyed, 2 Outputs changed." in cli(*asked.suggestion()).out
    assert cli("capsules", "--json").json == []
    assert [capsule.status for capsule in cli("capsules", "--all", "--json").json] == ["destroyed"]
    assert "already destroyed" in cli("destroy", "web-shop", "--yes").out


@pytest.mark.slow
def test_a_person_is_asked_for_what_is_missing_and_before_anything_is_applied(env, api, repository):
    repo = repository(variable("word", description='"What to say"') + echo("var.word"))

    with on_terminal(env, "install", repo.url, "--name", "app", code=3) as terminal:
        terminal.expect_exact("word (What to say)")
        terminal.sendline("hi")
        terminal.expect_exact("[y/N]")
        assert "\x1b[1mPlan: 1 to create" in terminal.before and "Apply?" in terminal.before
        terminal.sendline("")
    (capsule,) = api.get(f"{api.home}/capsules").capsules
    assert api.state_versions(capsule.id) == []

    with on_terminal(env, "apply", "app") as terminal:
        terminal.expect_exact("[y/N]")
        terminal.sendline("Yes")
    assert 'it = "hi"' in plain(terminal.before)

    with on_terminal(env, "destroy", "app", code=3) as terminal:
        terminal.expect_exact("This cannot be undone.")
        terminal.expect_exact("[y/N]")
        terminal.sendeof()
    assert api.addresses(capsule.id) == {"terraform_data.it"}


@pytest.mark.slow
def test_ctrl_c_leaves_an_apply_running_and_cancel_stops_it(cli, env, api, repository):
    run = api.install(repository(thing("slow", "1", shell("echo under way; sleep 600"))))

    with on_terminal(env, "apply", "app", "--yes", code=130) as terminal:
        terminal.expect("under way\\s*\r\n")
        terminal.sendintr()

    assert f"takosumi cancel {run.id}" in terminal.before
    assert api.run(run.id).status == "running"
    assert f"Run {run.id} is cancelled." in cli("cancel", "app").out
    assert "ended as cancelled" in cli("logs", "-f", "app", code=1).err


def test_a_failed_apply_says_why_and_what_was_kept(cli, repository):
    repo = repository(thing("good") + thing("bad", "terraform_data.good.id", shell("exit 7")))

    failed = cli("install", repo.url, "--yes", "--json", code=1)

    assert failed.json.run.status == "failed"
    assert "exit status 7" in failed.err and failed.json.run.stateVersionId in failed.err


def test_a_name_that_could_mean_two_capsules_is_never_guessed(cli, api, repository):
    repo = repository(echo())
    api.install(repo)
    staging = api.install(repo, capsule={"environment": "staging"})

    assert "app@staging" in cli("destroy", "app", "--yes", code=2).err
    assert cli("status", "app@staging", "--json").json.run.id == staging.id
    assert 'Did you mean "app"?' in cli("status", "apps", code=1).err
    assert 'no Workspace "nope"' in cli("capsules", "-w", "nope", code=1).err
    api.new_workspace()
    assert "Which Workspace" in cli("install", repo.url, workspace="", code=2).err
