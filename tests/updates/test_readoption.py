"""A configuration that is in force, and was never applied."""

import pytest

from tests.support.repository import echo, shell, thing, variable

OLD = variable("old") + echo("var.old")
NEW = variable("new") + echo("var.new")


def readopted(team, repository, text):
    code = repository(OLD)
    capsule = team.deploy(code, auto=False, variables={"old": "kept"})
    code.git("checkout", "-qb", "next")
    code.commit({"main.tf": text})
    snapshot = team.sync(capsule, "manual_plan", ref="next").sourceSnapshotId
    return capsule, team.configure(capsule, {"new": "x"}, ["old"], sourceSnapshotId=snapshot)


def is_as_before(team, capsule):
    after = team.api.capsule(capsule.id)
    assert after.authorityGuard != capsule.authorityGuard
    assert after.compatibilityReportId == capsule.compatibilityReportId
    assert team.api.config(capsule).variableMapping == {"old": "kept"} and "condition" not in after
    destroy = team.api.call("DELETE", f"/capsules/{capsule.id}").run
    return destroy.resolvedCommit == capsule.adoptedSourceRevision.resolvedCommit


@pytest.mark.slow
def test_discarding_a_readoption_restores_what_was_there(team, repository):
    capsule, run = readopted(team, repository, NEW)
    assert team.api.capsule(capsule.id).condition.differs == ["configuration"]
    on_top = team.configure(capsule, {"new": "y"})
    assert on_top.resolvedCommit == run.resolvedCommit

    team.api.post(f"/runs/{on_top.id}/cancel")

    assert is_as_before(team, capsule) and team.api.events("capsule.configuration_restored")


def test_a_readoption_whose_plan_fails_is_withdrawn(team, repository):
    capsule, run = readopted(team, repository, variable("new") + echo('file("missing")'))

    assert run.status == "failed" and "re-adoption is withdrawn" in team.api.log(run)
    assert is_as_before(team, capsule)


def test_a_configuration_plan_stays_in_force_and_says_so_until_it_is_discarded(team, repository):
    capsule = team.deploy(repository(OLD), variables={"old": "kept"})
    team.api.post(f"/runs/{team.configure(capsule, {'old': 'other'}).id}/cancel")
    assert team.stands(capsule) == ("active", "configuration_not_applied")
    route = f"/capsules/{capsule.id}/discard-configuration"

    def seen(found):
        return {"expected": {"authorityGuard": found.authorityGuard}}

    assert (
        team.api.refused(409, "POST", route, seen(capsule)).details.reason
        == "authority_guard_stale"
    )
    restored = team.api.post(route, seen(team.api.capsule(capsule.id))).capsule

    assert (
        team.api.refused(409, "POST", route, seen(restored)).details.reason == "nothing_to_discard"
    )
    assert is_as_before(team, capsule)


def test_a_readoption_whose_apply_fails_stays_with_the_code_that_it_was_made_for(team, repository):
    capsule, run = readopted(team, repository, NEW + thing("bad", "1", shell("false")))
    assert team.apply(run).status == "failed"
    now = team.api.capsule(capsule.id)
    seen = {"expected": {"authorityGuard": now.authorityGuard}}

    team.api.refused(409, "POST", f"/capsules/{capsule.id}/discard-configuration", seen)

    assert now.condition.reason == "apply_failed" and "configuration" not in now.condition.differs
    destroy = team.step(team.api.call("DELETE", f"/capsules/{capsule.id}").run)
    assert destroy.status == "waiting_approval"
