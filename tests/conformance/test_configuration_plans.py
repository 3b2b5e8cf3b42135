import pytest

from tests.support.api import binding, key
from tests.support.interfaces import literal, spec
from tests.support.repository import echo, variable

WORD = variable("word", type="string", default='"one"')
HIDDEN = spec(literal("[REDACTED]"))


def route(capsule):
    return f"/capsules/{capsule.id}/configuration-plans"


def test_it_seals_a_successor_plans_it_and_never_applies(api, repository):
    code = repository(WORD + variable("n", type="number") + echo('"${var.word}${var.n}"'))
    allowlist = {"shown": {"from": "it", "type": "string"}}
    capsule = api.deploy(code, variables={"word": "a", "n": 1}, outputAllowlist=allowlist)
    before, older = api.config(capsule), api.plan(capsule, sync=False)
    code.commit({"main.tf": "not even HCL"})
    api.sync(capsule.sourceId)
    body, once = api.change_body(capsule, {"n": 2}, ["word"]), key()

    made = api.post(route(capsule), body, 201, headers=once)

    run, after = api.wait(api.run(made.planRunId)), api.config(capsule)
    assert made.replayed is False and made.target == {
        "capsuleId": capsule.id,
        "installConfigId": after.id,
    }
    assert (run.type, run.status) == ("plan", "succeeded") and api.outputs(capsule) == {"it": "a1"}
    assert run.sourceSnapshotId == capsule.adoptedSourceRevision.sourceSnapshotId
    assert api.get(f"/capsule-configs/{before.id}").installConfig == before
    changed = {name for name in after if after[name] != before.get(name)}
    assert changed == {"id", "variableMapping", "createdAt", "updatedAt"}
    api.refused(409, "POST", f"/runs/{older.id}/apply")

    api.apply(run)
    runs = api.runs(capsule)
    assert api.outputs(capsule) == {"it": "one2"}
    assert api.post(route(capsule), body, 200, headers=once) == made | {"replayed": True}
    assert api.runs(capsule) == runs
    other = api.change_body(capsule, {"n": 3})
    assert (
        api.refused(409, "POST", route(capsule), other, headers=once).code == "idempotency_conflict"
    )
    assert (
        api.refused(409, "POST", route(capsule), body, headers=key()).code == "failed_precondition"
    )


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"modulePath": "."}, "modulePath"),
        ({"variablePatch": {"replace": {}}}, "replace"),
        ({"variable_patch": {"set": {"word": "a"}}}, "variable_patch"),
        ({"interfaceBlueprints": [{"key": "a", "name": "a", "spec": HIDDEN}]}, "REDACTED"),
        ({"expected": None}, "expected"),
        ({"set": {"word": "[REDACTED]"}}, "REDACTED"),
        ({"set": {"word": ["a"]}}, "word"),
        ({"set": {"wrod": "a"}}, "wrod"),
        ({"remove": ["wrod"]}, "wrod"),
        ({"set": {"word": "a"}, "remove": ["word"]}, "word"),
    ],
)
def test_the_body_is_closed_and_an_invalid_patch_changes_nothing(deployed, change, named):
    api, capsule = deployed

    error = api.refused(
        400, "POST", route(capsule), api.change_body(capsule, **change), headers=key()
    )

    assert named in error.message and api.capsule(capsule.id) == capsule


def test_it_requires_an_idempotency_key_and_a_current_guard(deployed):
    api, capsule = deployed
    stale = api.change_body(capsule, expected={"authorityGuard": "sha256:0"})

    api.refused(400, "POST", route(capsule), api.change_body(capsule))
    api.refused(409, "POST", route(capsule), stale, headers=key())


def test_bindings_are_references_that_must_match_the_module(deployed):
    api, capsule = deployed
    body = api.change_body(
        capsule, providerBindings=[binding(api.connect({"A": "value"}), "random")]
    )

    api.refused(400, "POST", route(capsule), body, headers=key())


def test_it_is_refused_during_revision_work_and_for_a_destroyed_capsule(api, repository):
    capsule = api.capsule(api.install(repository()).capsuleId)
    revision = api.post(
        f"/capsules/{capsule.id}/revision-plans", {"ref": "main"}, 201, headers=key()
    )

    refusal = api.refused(409, "POST", route(capsule), api.change_body(capsule), headers=key())
    assert revision.revisionPlan.id in refusal.message

    api.call("DELETE", f"/capsules/{capsule.id}", status=202)
    refusal = api.refused(409, "POST", route(capsule), api.change_body(capsule), headers=key())
    assert "destroyed" in refusal.message
    api.refused(409, "POST", f"/capsules/{capsule.id}/revision-plans", {"ref": "a"}, headers=key())


def test_the_retired_mutations_answer_405_only_after_authorization(deployed, anybody, api):
    owner, capsule = deployed
    for method, path in (
        ("PATCH", f"/capsule-configs/{capsule.installConfigId}"),
        ("PUT", f"/capsules/{capsule.id}/provider-bindings"),
    ):
        anybody.refused(401, method, path, {})
        api.refused(403, method, path, {})
        response = owner.request(method, path, {})
        assert (response.status_code, response.headers["allow"]) == (405, "GET")
    owner.refused(405, "PATCH", "/capsule-configs/cfg-default-opentofu-capsule", {})


def test_re_adoption_takes_a_commit_that_no_longer_fits_and_rollback_points_to_it(api, repository):
    code = repository()
    capsule = api.deploy(code, variables={"word": "a"})
    first = capsule.currentStateVersionId
    code.commit({"main.tf": variable("size", type="number") + echo("var.size")})

    assert "re-adoption" in api.plan(capsule).error
    assert "re-adoption" in api.revise(capsule, "main").diagnostic.message
    snapshot_id = api.sync(capsule.sourceId).sourceSnapshotId
    api.configure(capsule, {"size": 2}, ["word"], sourceSnapshotId=snapshot_id)
    api.apply(api.configure(capsule, {"size": 3}))

    assert api.outputs(capsule) == {"it": 3}
    assert api.capsule(capsule.id).adoptedSourceRevision.sourceSnapshotId == snapshot_id
    assert (
        "re-adoption" in api.refused(409, "POST", f"/state-versions/{first}/rollback-plan").message
    )
