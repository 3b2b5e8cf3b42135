"""Ways in which code or values that nobody applied could come into effect."""

import pytest

from tests.support.repository import echo, shell, thing, variable

WORD = variable("word", default='"mine"')


def stopped_for(api, capsule):
    api.sync(capsule.sourceId, intent="observe")
    return api.events("capsule.auto_update_failed")[0].metadata.reason


@pytest.mark.slow
def test_neither_a_destroy_nor_auto_update_takes_up_what_was_only_planned(api, repository):
    producer = api.deploy(repository(echo('"theirs"')), name="producer")
    code = repository(WORD + echo("var.word") + thing("spare"))
    capsule = api.deploy(code, capsule={"autoUpdate": True})
    need = {"producerCapsuleId": producer.id, "outputs": {"w": {"from": "it", "to": "word"}}}
    dependency = api.post(f"/capsules/{capsule.id}/dependencies", need).dependency
    code.commit({"README": "new"})
    assert stopped_for(api, capsule) == "configuration_not_applied"
    api.call("DELETE", f"/dependencies/{dependency.id}")

    code.git("branch", "trial")
    trial = api.sync(capsule.sourceId, ref="trial").sourceSnapshotId
    api.configure(capsule, {"word": "unreviewed"}, sourceSnapshotId=trial)
    narrow = {"target": ["terraform_data.spare"]}
    api.apply(api.wait(api.post(f"/capsules/{capsule.id}/destroy-plan", narrow).run))

    assert api.capsule(capsule.id).adoptedSourceRevision == capsule.adoptedSourceRevision
    code.commit({"README": "newer"})
    assert stopped_for(api, capsule) == "configuration_not_applied"
    assert api.capsule(capsule.id).condition.reason == "configuration_not_applied"


@pytest.mark.slow
def test_a_refresh_does_not_finish_a_failed_apply_and_its_remains_can_be_destroyed(api, repository):
    producer = api.deploy(repository(echo()), name="producer")
    need = {"producerCapsuleId": producer.id, "outputs": {"w": {"from": "it", "to": "given"}}}
    code = repository(variable("given") + echo("var.given") + thing("bad", "1", shell("false")))
    capsule = api.capsule(api.apply(api.install(code, dependencies=[need]), "failed").capsuleId)

    api.apply(api.plan(capsule, sync=False, operation="refresh"))

    after = api.capsule(capsule.id)
    assert after.status == "error" and "adoptedSourceRevision" not in after
    assert api.get(f"/capsules/{capsule.id}/outputs").output is None
    for doomed in (producer, capsule):
        api.apply(api.wait(api.call("DELETE", f"/capsules/{doomed.id}").run))
    assert api.capsule(capsule.id).status == "destroyed"
