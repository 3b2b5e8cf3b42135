import json
import re
import signal
from decimal import Decimal

import pytest
import sqlalchemy as sa

from takosumi.base.errors import Failure
from takosumi.ledger.state import outputs
from takosumi.ledger.tables.notifications import NotificationRow
from takosumi.schemas.builds import COMMAND_CAPABILITY, PublicOutput
from takosumi.schemas.state import WithheldReason
from tests.dashboard.steps import signed_in
from tests.support.api import binding, key, unique
from tests.support.programs import eventually
from tests.support.repository import DICE, Link, echo, module, output, shell, variable

ALLOWED = {"allowedExecutors": ["runner"], "allowedRunnerCapabilities": [COMMAND_CAPABILITY]}


def action(id, phase, script, **rest):
    fixed = {"apiVersion": "takosumi.dev/v1alpha1", "kind": "command", "executor": "runner"}
    fixed["runnerCapability"] = COMMAND_CAPABILITY
    return fixed | {"id": id, "phase": phase, "command": ["sh", "-c", script]} | rest


def build(script, *made):
    return {"commands": [{"argv": ["sh", "-c", script]}], "outputs": list(made)}


@pytest.mark.slow
def test_actions_are_pinned_by_the_plan_and_get_credentials_only_on_request(
    server, api, repository
):
    trace, gate = server.world / unique(), server.world / unique()
    search = "$(grep -rls of-the-key /takosumi/work)"
    look = f'echo "$TAKOSUMI_OUTPUTS_JSON [$DICE_KEY] {search}" >> {trace}'
    show = 'echo "$DICE_KEY" $(wc -c < $KEY_FILE)'
    actions = [
        action("plain", "post_apply", look),
        action("trusted", "post_apply", f"{look}; {show}", useProviderCredentials=True),
        action("last", "pre_destroy", f"{look}; test -e {gate}", cleanupFor="plain"),
    ]
    key_file = {"path": "key", "content": "nine long", "envName": "KEY_FILE"}
    bound = [binding(api.connect({"DICE_KEY": "value-of-the-key"}, files=[key_file]), "random")]
    wanted = {"lifecycleActions": actions, "providerBindings": bound}
    swap = shell("cd /takosumi/work/run; rm -r files; ln -s /usr files")
    code = repository(DICE + echo('"one"', swap))
    assert 'action "plain"' in api.refusal_to_install(code, **wanted)
    api.set_policy(lifecycleActions=ALLOWED)
    assert "provider credentials" in api.refusal_to_install(code, **wanted)
    api.set_policy(lifecycleActions=ALLOWED | {"allowProviderCredentials": True})

    run = api.install(code, **wanted)
    assert run.lifecycleActions == actions[:2] and not trace.exists()
    capsule = api.capsule(api.apply(run).capsuleId)

    assert trace.read_text().splitlines() == [
        '{"it":"one"} [] ',
        '{"it":"one"} [value-of-the-key] ',
    ]
    assert "trusted: [REDACTED] 9" in api.log(run)
    refused = api.apply(api.wait(api.call("DELETE", f"/capsules/{capsule.id}").run), "failed")
    assert (
        refused.errorCode == "capsule_lifecycle_action_failed"
        and len(api.addresses(capsule.id)) == 2
    )
    gate.touch()
    api.apply(api.wait(api.call("DELETE", f"/capsules/{capsule.id}").run))
    assert trace.read_text().splitlines()[2:] == ['{"it":"one"} [] '] * 2


@pytest.mark.slow
def test_an_action_outlives_the_server_runs_once_and_its_failure_keeps_the_state(
    new_server, repository
):
    server = new_server().start()
    api, trace, gate = server.api(), server.world / "trace", server.world / "gate"
    api.set_policy(lifecycleActions=ALLOWED)
    script = f"echo ran >> {trace}; until [ -e {gate} ]; do sleep 0.05; done; echo no luck; exit 7"
    run = api.install(
        repository(echo()), lifecycleActions=[action("migrate", "post_apply", script)]
    )
    api.start_apply(run)
    eventually(trace.exists)

    server.restart(signal.SIGKILL)
    gate.touch()

    run = api.wait(run)
    assert (run.status, trace.read_text()) == ("failed", "ran\n") and "exited with 7" in run.error
    assert api.log(run).count("migrate: no luck") == 1
    assert api.addresses(run.capsuleId) == {"terraform_data.it"}


@pytest.mark.slow
def test_a_destroy_takes_a_mended_script_only_when_asked_and_says_so(api, cli, repository):
    api.set_policy(lifecycleActions=ALLOWED)
    code = repository({"main.tf": echo(), "drain.sh": "exit 4"})
    capsule = api.deploy(code, lifecycleActions=[action("drain", "pre_destroy", "sh drain.sh")])
    deployed, route = (
        capsule.adoptedSourceRevision.resolvedCommit,
        f"/capsules/{capsule.id}/destroy-plan",
    )
    mended = code.commit({"drain.sh": "true"})
    newer = {"sourceSnapshotId": api.sync(capsule.sourceId).sourceSnapshotId}

    failed = cli("destroy", "app", "--yes", code=1)

    assert "not the deployed" not in failed.out
    advised = re.search(r"`takosumi (destroy [^`]*)`", " ".join(failed.err.split()))[1].split()
    foreign = api.install(repository(echo()), name="other", source={"name": "other"})
    api.refused(404, "POST", route, {"sourceSnapshotId": foreign.sourceSnapshotId})
    api.refused(400, "POST", route, newer | {"target": ["terraform_data.it"]})
    chosen = api.wait(api.post(route, newer).run)
    assert (chosen.resolvedCommit, chosen.deployedCommit) == (mended, deployed)
    assert chosen.status == "waiting_approval"
    default = api.wait(api.post(route).run)
    assert default.resolvedCommit == deployed and "deployedCommit" not in default

    newest = code.commit({"drain.sh": "echo drained"})
    shown = " ".join(cli(*advised, "--yes").out.split())

    assert f"uses commit {newest[:10]}, not the deployed commit {deployed[:10]}" in shown
    assert api.capsule(capsule.id).status == "destroyed"


@pytest.mark.slow
def test_pages_offer_a_destroy_another_commit(server, owner, repository):
    owner.set_policy(lifecycleActions=ALLOWED)
    code, pages = repository(echo()), signed_in(server, owner)
    capsule = owner.deploy(code, lifecycleActions=[action("drain", "pre_destroy", "sh drain.sh")])
    failed = owner.apply(owner.wait(owner.call("DELETE", f"/capsules/{capsule.id}").run), "failed")
    mended = code.commit({"drain.sh": "true"})
    code.git("tag", "mended")

    def planned(url, **form):
        run = owner.wait(owner.run(pages.post(url, data=form).headers["location"].split("/")[-1]))
        is_marked = "not the deployed commit" in pages.get(f"/runs/{run.id}").text
        return run.type, run.resolvedCommit, is_marked

    page = pages.get(f"/runs/{failed.id}").text
    assert "Plan to destroy with the newest commit" in page and "--newest" not in page
    again, form = f"/runs/{failed.id}/again", f"/capsules/{capsule.id}/destroy"
    assert planned(again, newest="yes") == ("destroy_plan", mended, True)
    assert planned(again) == ("destroy_plan", failed.resolvedCommit, False)
    assert planned(form, name="app", other_ref="mended") == ("destroy_plan", mended, True)
    for ref, status in ("absent", 409), ("a..b", 400):
        assert pages.post(form, data={"name": "app", "other_ref": ref}).status_code == status


@pytest.mark.slow
@pytest.mark.parametrize(
    ("phase", "end"),
    [("post_apply", "cancelled"), ("pre_destroy", "cancelled"), ("post_apply", "failed")],
)
def test_an_action_that_is_cut_short_needs_attention_though_no_resource_changed(
    server, owner, repository, phase, end
):
    api, hang, began = owner, server.world / unique(), server.world / unique()
    api.set_policy(lifecycleActions=ALLOWED)
    script = f"if [ -e {hang} ]; then touch {began}; sleep 600; fi"
    limit = {"timeoutSeconds": 5} if end == "failed" else {}
    actions = [action("first", phase, "true"), action("migrate", phase, script, **limit)]
    capsule = api.deploy(repository(echo()), lifecycleActions=actions)
    channel = {"kind": "webhook", "name": "all", "url": f"{server.url}/no-such-page"}
    api.post(f"{api.home}/notification-channels", channel)
    hang.touch()
    route = f"/capsules/{capsule.id}/{'plan' if phase == 'post_apply' else 'destroy-plan'}"
    run = api.wait(api.post(route).run)
    api.start_apply(run)
    eventually(began.exists)

    if end == "cancelled":
        api.post(f"/runs/{run.id}/cancel")

    run, capsule = api.wait(run), api.capsule(capsule.id)
    assert (run.status, run.errorCode) == (end, "capsule_lifecycle_action_failed")
    assert '"migrate"' in run.error and "part of its work" in run.error
    assert (capsule.status, capsule.condition.reason) == ("error", "action_unfinished")
    pages = signed_in(server, api)
    home = pages.get(f"/w/{api.workspace.handle}").text
    assert "migrate" in home.partition('id="need-failure"')[2]
    assert "part of its work" in pages.get(f"/runs/{run.id}").text
    with server.database.read() as db:
        sent = db.all(sa.select(NotificationRow).filter_by(workspace_id=capsule.workspaceId))
    told = [row.event.type for row in sent if row.event.type != "plan.needs_review"]
    assert told == ["capsule.waiting" if end == "cancelled" else "run.failed"]
    if phase == "post_apply":
        api.apply(api.plan(capsule, sync=False, operation="refresh"))
        assert api.capsule(capsule.id).status == "error"
    hang.unlink()
    api.apply(api.wait(api.post(route).run))
    assert "condition" not in api.capsule(capsule.id)


@pytest.mark.slow
def test_a_failed_build_names_its_log_and_quotes_its_end_masked(api, repository):
    secret = "value-of-the-secret"
    code = repository({"main.tf": variable("key", sensitive="true") + echo(), "half": secret[:9]})
    leak = f"echo $(cat half){secret[9:]} $(seq 3000)"
    noisy = build(f"seq 100 130; {leak}; echo; echo the cause; exit 3", "made")
    capsule = api.deploy(code, variables={"key": secret})
    snapshot = {"sourceSnapshotId": capsule.adoptedSourceRevision.sourceSnapshotId}

    run = api.configure(capsule, sourceBuild=noisy, **snapshot)

    pointer, *quoted = run.error.splitlines()
    assert f"`takosumi logs {run.id}`" in pointer and "101" in api.log(run)
    assert (len(quoted), quoted[-1]) == (10, "the cause") and quoted[-2].startswith("[REDACTED]")


@pytest.mark.parametrize(
    ("wrong", "named"),
    [
        ({"executor": "operator"}, "cannot run"),
        ({"runnerCapability": "other"}, "cannot run"),
        ({"env": {"API_TOKEN": "x"}}, "credential"),
        ({"env": {"LD_PRELOAD": "x"}}, "reserved"),
        ({"cleanupFor": "a"}, "cleanupFor"),
    ],
)
def test_an_action_that_cannot_run_safely_is_refused_at_once(api, tmp_path, wrong, named):
    body = api.install_body(
        tmp_path.as_uri(), lifecycleActions=[action("a", "post_apply", "true", **wrong)]
    )

    assert (
        named in api.refused(400, "POST", f"{api.home}/install-plans", body, headers=key()).message
    )


@pytest.mark.slow
def test_a_build_sees_nothing_private_and_changes_only_its_outputs(server, api, repository):
    main = echo('[file("note"), file("made")]') + module("m", "./lib/m")
    linked = {"lib/m/main.tf": Link("../text"), "lib/text": ""}
    code = repository({"main.tf": main, "note": "tracked"} | linked)
    look = f"ls {server.data} /takosumi/work/run 2>/dev/null; env | grep TF_HTTP"
    sneaky = f"echo changed > note; ({look}) > made; true"

    capsule = api.deploy(code, sourceBuild=build(sneaky, "made"))

    assert api.outputs(capsule) == {"it": ["tracked", ""]}
    snapshot = {"sourceSnapshotId": capsule.adoptedSourceRevision.sourceSnapshotId}
    peek = build(f"ln -s {server.data}/absent out", "made")
    peek["commands"].append({"argv": ["true"], "workingDirectory": "out"})
    for broken, said in (
        (peek, "Can't chdir"),  # the sandbox's answer, which tells nothing of the machine
        (build("echo out of luck; exit 3", "made"), "It ends with:\nout of luck"),
        (build("true", "made"), "did not make made"),
        (build("ln -s /etc/passwd made", "made"), "behind a link"),
        (build("touch extra.tf", "extra.tf"), "is configuration"),
        (build("true", "lib/text"), "lib/text is configuration"),
        (build("rm -r lib/*; ln -s /usr lib/m", "lib"), "lib/m is configuration"),
        (
            {"commands": [{"argv": ["no-such-program"]}], "outputs": ["made"]},
            "program that the runner has",
        ),
    ):
        assert said in api.configure(capsule, sourceBuild=broken, **snapshot).error
    api.configure(capsule, sourceBuild=None, **snapshot)
    assert "sourceBuild" not in api.config(capsule)


@pytest.mark.slow
def test_only_allowlisted_outputs_are_public_and_a_wrong_type_loses_no_state(api, repository):
    code = repository(echo('"https://app.test/"') + output("other", 1))
    allowlist = {"link": {"from": "it", "type": "url"}, "gone": {"from": "nothing", "type": "json"}}
    assert "nothing" in api.refusal_to_install(
        code, outputAllowlist={"a": allowlist["gone"] | {"required": True}}
    )
    capsule = api.deploy(code, outputAllowlist=allowlist)
    public = api.get(f"/capsules/{capsule.id}/outputs").output.publicOutputs
    code.commit({"main.tf": echo('"no address"')})

    run = api.apply(api.plan(capsule), "failed")

    assert public == {"link": "https://app.test/"} and run.errorCode == "output_allowlist_mismatch"
    assert "no address" in json.dumps(api.state(capsule.id))


@pytest.mark.parametrize(
    ("kind", "fits", "misfit"),
    [
        ("string", "", 1),
        ("url", "http://a.test:8/x", "javascript:alert(1)"),
        ("hostname", "a-b.example.test", "a b"),
        ("number", Decimal("0.1"), True),
        ("boolean", False, 0),
    ],
)
def test_an_allowlist_holds_each_output_to_its_type(kind, fits, misfit):
    allowlist = {"shown": PublicOutput.model_validate({"from": "it", "type": kind})}

    assert outputs.select({"it": fits}, set(), allowlist).public_outputs == {"shown": fits}
    assert (
        outputs.select(
            {"it": fits}, {"it": WithheldReason(cause="sensitive")}, allowlist
        ).public_outputs
        == {}
    )
    with pytest.raises(Failure, match=f"is not a {kind}"):
        outputs.select({"it": misfit}, set(), allowlist)
